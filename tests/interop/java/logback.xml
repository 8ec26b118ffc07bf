<!-- Stands in for the programs' own logging, which is slow to set up and says too much. -->
<configuration>
  <appender name="file" class="ch.qos.logback.core.FileAppender">
    <file>warnings.log</file>
    <encoder>
      <pattern>%d %level %logger %message%n</pattern>
    </encoder>
  </appender>
  <root level="${log.level:-WARN}">
    <appender-ref ref="file"/>
  </root>
</configuration>

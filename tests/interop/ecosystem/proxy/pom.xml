<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds nothing: it only names the jars that the harness fetches. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>waypost</groupId>
  <artifactId>ecosystem</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-proxy</artifactId>
      <version>5.5.1</version>
    </dependency>
  </dependencies>
</project>

import org.apache.rocketmq.tools.command.MQAdminStartup;

/** The official mqadmin, less the three seconds that its network threads linger after a command. */
public final class MqAdmin {
    private MqAdmin() {}

    public static void main(String[] args) {
        MQAdminStartup.main(args);
        System.exit(0);
    }
}

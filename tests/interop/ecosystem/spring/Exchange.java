import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.autoconfigure.RocketMQAutoConfiguration;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;

/** {@code Exchange NAMESERVER TOPIC COUNT}: sends with the starter, and prints what it receives until it is killed. */
@ImportAutoConfiguration(RocketMQAutoConfiguration.class)
public class Exchange {
    @RocketMQMessageListener(topic = "${topic}", consumerGroup = "${topic}")
    public static class Listener implements RocketMQListener<String> {
        @Override
        public void onMessage(String body) {
            System.out.println("received " + body);
        }
    }

    public static void main(String[] args) {
        String[] flags = {"--rocketmq.name-server=" + args[0], "--rocketmq.producer.group=spring", "--topic=" + args[1]};
        Class<?>[] parts = {Exchange.class, Listener.class};
        RocketMQTemplate template = SpringApplication.run(parts, flags).getBean(RocketMQTemplate.class);
        for (int number = 0; number < Integer.parseInt(args[2]); number++) {
            template.syncSend(args[1], args[1] + "-" + number, 30_000);
        }
    }
}

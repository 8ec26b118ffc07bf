import org.apache.rocketmq.spring.autoconfigure.RocketMQAutoConfiguration;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.messaging.MessagingException;

/** {@code Sender NAMESERVER TOPIC}: sends with the starter until it is killed, and prints as {@code Survivor} does. */
@ImportAutoConfiguration(RocketMQAutoConfiguration.class)
public class Sender {
    public static void main(String[] args) throws InterruptedException {
        String[] flags = {"--rocketmq.name-server=" + args[0], "--rocketmq.producer.group=spring"};
        RocketMQTemplate template = SpringApplication.run(Sender.class, flags).getBean(RocketMQTemplate.class);
        for (int number = 0; ; number++) {
            long began = System.currentTimeMillis();
            try {
                template.syncSend(args[1], "spring-" + number);
                System.out.println("sent spring-" + number + " " + began + " " + System.currentTimeMillis());
            } catch (MessagingException e) {
                System.err.println("spring-" + number + ": " + e.getClass().getSimpleName());
            }
            Thread.sleep(50);
        }
    }
}

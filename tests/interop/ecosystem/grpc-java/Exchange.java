import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.Map;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.producer.Producer;

/** {@code Exchange ENDPOINT TOPIC COUNT}: sends through a Proxy, and prints what it receives until it is killed. */
public final class Exchange {
    private Exchange() {}

    public static void main(String[] args) throws Exception {
        String topic = args[1];
        ClientServiceProvider provider = ClientServiceProvider.loadService();
        ClientConfiguration configuration = ClientConfiguration.newBuilder()
                .setEndpoints(args[0])
                .enableSsl(false)
                .setRequestTimeout(Duration.ofSeconds(15))
                .build();
        provider.newPushConsumerBuilder()
                .setClientConfiguration(configuration)
                .setConsumerGroup(topic)
                .setSubscriptionExpressions(Map.of(topic, FilterExpression.SUB_ALL))
                .setMessageListener(message -> {
                    System.out.println("received " + UTF_8.decode(message.getBody()));
                    return ConsumeResult.SUCCESS;
                })
                .build();
        Producer producer = provider.newProducerBuilder().setClientConfiguration(configuration).build();
        for (int number = 0; number < Integer.parseInt(args[2]); number++) {
            byte[] body = (topic + "-" + number).getBytes(UTF_8);
            producer.send(provider.newMessageBuilder().setTopic(topic).setBody(body).build());
        }
        Thread.currentThread().join();
    }
}

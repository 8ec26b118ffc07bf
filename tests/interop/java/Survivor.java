import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/**
 * Produces or consumes until it is killed, whatever happens to the brokers.
 *
 * <pre>
 * Survivor NAMESERVERS TOPIC         prints each acknowledged body, and when its send began and ended
 * Survivor NAMESERVERS TOPIC GROUP   reads from the start, and prints each body, when it was born and when it came
 * </pre>
 */
public final class Survivor {
    private static final int PAUSE_MILLIS = Integer.getInteger("pause.millis", 20);

    private Survivor() {}

    public static void main(String[] args) throws Exception {
        if (args.length == 2) {
            produce(args[0], args[1]);
        } else {
            consume(args[0], args[1], args[2]);
        }
    }

    private static void consume(String nameServers, String topic, String group) throws Exception {
        MessageListenerConcurrently listener = (batch, context) -> {
            batch.forEach(message -> System.out.println("received " + new String(message.getBody(), UTF_8) + " "
                    + message.getBornTimestamp() + " " + System.currentTimeMillis()));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        };
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(group);
        consumer.setNamesrvAddr(nameServers);
        consumer.setPollNameServerInterval(Integer.getInteger("poll.millis"));
        consumer.setHeartbeatBrokerInterval(Integer.getInteger("heartbeat.millis", 1000));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, "*");
        consumer.registerMessageListener(listener);
        try {
            consumer.start();
        } catch (IllegalStateException e) {
            // On a busy machine, a new JVM needs more than the 3 s that its first look-up has.
            e.printStackTrace();
            consumer.shutdown();
            consume(nameServers, topic, group);
        }
    }

    private static void produce(String nameServers, String topic) throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer("survivors");
        producer.setNamesrvAddr(nameServers);
        // With the default of 30 s, a fail-over would be timed by this client's polling alone.
        producer.setPollNameServerInterval(Integer.getInteger("poll.millis"));
        producer.setRetryTimesWhenSendFailed(0);
        producer.start();
        for (int number = 0; ; number++) {
            String body = topic + "-" + number;
            long began = System.currentTimeMillis();
            try {
                if (producer.send(new Message(topic, body.getBytes(UTF_8))).getSendStatus() == SendStatus.SEND_OK) {
                    System.out.println("sent " + body + " " + began + " " + System.currentTimeMillis());
                }
            } catch (Exception e) {
                System.err.println(body + ": " + e.getClass().getSimpleName() + " " + System.currentTimeMillis());
            }
            Thread.sleep(PAUSE_MILLIS);
        }
    }
}

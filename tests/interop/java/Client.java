import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.IntPredicate;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/**
 * Drives the official producer and push consumer, and prints each message acknowledged or received.
 *
 * <pre>
 * Client produce NAMESERVERS TOPIC COUNT
 * Client stream  NAMESERVERS TOPIC         produces slowly until standard input ends
 * Client consume NAMESERVERS TOPIC COUNT   reads from the start until COUNT different messages came
 * </pre>
 *
 * <p>With empty NAMESERVERS, the client asks the address server.
 */
public final class Client {
    private static final int TIMEOUT_MILLIS = 30_000;
    private static final int STREAM_PAUSE_MILLIS = 20;

    private final String nameServers;
    private final String topic;

    private Client(String nameServers, String topic) {
        this.nameServers = nameServers;
        this.topic = topic;
    }

    public static void main(String[] args) {
        Client client = new Client(args[1], args[2]);
        // Exit outright either way: the client's threads would keep the JVM alive.
        try {
            switch (args[0]) {
                case "produce" -> client.produce(sent -> sent < Integer.parseInt(args[3]), 0);
                case "stream" -> client.stream();
                case "consume" -> client.consume(Integer.parseInt(args[3]));
                default -> throw new IllegalArgumentException(args[0]);
            }
            System.exit(0);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    private void stream() throws Exception {
        Callable<byte[]> readToEnd = System.in::readAllBytes;
        FutureTask<byte[]> input = new FutureTask<>(readToEnd);
        new Thread(input).start();
        produce(sent -> !input.isDone(), STREAM_PAUSE_MILLIS);
    }

    private void produce(IntPredicate wantsMore, int pauseMillis) throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer("producers");
        configure(producer);
        producer.setSendMsgTimeout(TIMEOUT_MILLIS);
        producer.start();
        for (int number = 0; wantsMore.test(number); number++) {
            String body = topic + "-" + number;
            SendResult result = producer.send(new Message(topic, body.getBytes(UTF_8)));
            if (result.getSendStatus() != SendStatus.SEND_OK) {
                throw new IllegalStateException(body + " was not acknowledged: " + result);
            }
            System.out.println("sent " + body);
            Thread.sleep(pauseMillis);
        }
    }

    private void consume(int count) throws Exception {
        BlockingQueue<String> bodies = new LinkedBlockingQueue<>();
        MessageListenerConcurrently listener = (batch, context) -> {
            for (MessageExt message : batch) {
                String body = new String(message.getBody(), UTF_8);
                System.out.println("details " + body + " id=" + message.getMsgId() + " tags=" + message.getTags()
                        + " keys=" + message.getKeys() + " number=" + message.getUserProperty("number"));
                bodies.add(body);
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        };
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer("java-" + topic);
        configure(consumer);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, "*");
        consumer.registerMessageListener(listener);
        consumer.start();
        for (Set<String> seen = new HashSet<>(); seen.size() < count; ) {
            String body = bodies.take();
            seen.add(body);
            System.out.println("received " + body);
        }
    }

    private void configure(ClientConfig client) {
        client.setNamesrvAddr(nameServers.isEmpty() ? null : nameServers);
        client.setMqClientApiTimeout(TIMEOUT_MILLIS);
        // The default of 30 s would let a whole scenario pass on one cached route.
        client.setPollNameServerInterval(250);
        client.setHeartbeatBrokerInterval(1000);
    }
}

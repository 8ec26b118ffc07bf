import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.producer.TopicPublishInfo;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.remoting.exception.RemotingException;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/**
 * {@code Queues NAMESERVERS COUNT}: a producer of the topics t0, t1 and so on. Whenever all have come to be on the same
 * other groups, it prints the microsecond and those groups.
 *
 * <p>On its input, {@code threads} counts the agent's followers, and {@code restart} replaces the producer. The end of
 * the input shuts the producer down, and ends the main thread. With {@code -Dcall=true} it starts the agent itself.
 * On {@code busy} it holds the client's lock on routes for longer than the client waits for it, and on
 * {@code ask ADDRESS} it waits an hour for a reply from there.
 */
public final class Queues {
    private static volatile DefaultMQProducer producer;

    private Queues() {}

    public static void main(String[] args) throws Exception {
        if (Boolean.getBoolean("call")) {
            Class.forName("waypost.agent.WaypostAgent").getMethod("start").invoke(null);
        }
        int count = Integer.parseInt(args[1]);
        start(args[0], count);
        Thread reporter = new Thread(() -> report(count));
        reporter.setDaemon(true);
        reporter.start();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            if (line.equals("restart")) {
                producer.shutdown();
                start(args[0], count);
            }
            if (line.equals("busy")) {
                holdRouteLock();
            }
            if (line.startsWith("ask ")) {
                ask(line.split(" ")[1]);
            }
            Set<Thread> threads = Thread.getAllStackTraces().keySet();
            long followers = threads.stream().filter(one -> one.getName().equals("waypost-follower")).count();
            System.out.println(line + " " + followers);
        }
        producer.shutdown();
    }

    private static void start(String nameServers, int count) throws Exception {
        DefaultMQProducer fresh = new DefaultMQProducer("queues");
        fresh.setNamesrvAddr(nameServers);
        fresh.setPollNameServerInterval(Integer.getInteger("poll.millis"));
        fresh.start();
        // As a first send does, before it looks the route up.
        for (int number = 0; number < count; number++) {
            table(fresh).putIfAbsent("t" + number, new TopicPublishInfo());
        }
        try {
            MQClientManager.getInstance().getOrCreateMQClientInstance(fresh).updateTopicRouteInfoFromNameServer("t0");
        } catch (Exception e) {
            System.err.println("the first look-up failed: " + e);
        }
        producer = fresh;
    }

    private static void ask(String address) throws InterruptedException {
        try {
            MQClientManager.getInstance().getOrCreateMQClientInstance(producer).getMQClientAPIImpl().getRemotingClient()
                    .invokeSync(address, RemotingCommand.createRequestCommand(0, null), 3_600_000);
        } catch (RemotingException e) {
            System.out.println("unanswered");
        }
    }

    private static void holdRouteLock() throws Exception {
        Object client = MQClientManager.getInstance().getOrCreateMQClientInstance(producer);
        Field field = client.getClass().getDeclaredField("lockNamesrv");
        field.setAccessible(true);
        Lock lock = (Lock) field.get(client);
        lock.lock();
        System.out.println("locked");
        Thread.sleep(4000);
        lock.unlock();
    }

    private static void report(int count) {
        Set<String> shown = Set.of();
        while (true) {
            Set<String> first = groups(0);
            boolean isNew = !first.equals(shown);
            for (int number = 1; isNew && number < count; number++) {
                isNew = groups(number).equals(first);
            }
            if (isNew) {
                shown = first;
                long micros = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
                System.out.println("queues " + micros + " " + String.join(" ", first));
            }
            LockSupport.parkNanos(1_000_000);
        }
    }

    @SuppressWarnings("deprecation")
    private static Map<String, TopicPublishInfo> table(DefaultMQProducer owner) {
        return owner.getDefaultMQProducerImpl().getTopicPublishInfoTable();
    }

    private static Set<String> groups(int number) {
        TopicPublishInfo info = table(producer).get("t" + number);
        Set<String> groups = new TreeSet<>();
        if (info != null) {
            info.getMessageQueueList().forEach(queue -> groups.add(queue.getBrokerName()));
        }
        return groups;
    }
}

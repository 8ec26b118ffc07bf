package waypost.agent;

import static waypost.agent.Reflection.call;
import static waypost.agent.Reflection.field;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.Lock;

/** An {@code MQClientInstance}, which producers and consumers share. */
final class Client implements RouteCache {
    static final String MANAGER = "client.impl.MQClientManager";

    /** All consumers hear of a change at once, and each rebalance is a round of requests to the brokers. */
    private static final int REBALANCE_SPREAD_MILLIS = 3000;

    private final Object instance;
    private final AtomicBoolean isRebalanceDue = new AtomicBoolean();

    private Client(Object instance) {
        this.instance = instance;
    }

    static List<RouteCache> all(ClassLoader loader, String rootPackage) throws ReflectiveOperationException {
        Object manager = Class.forName(rootPackage + MANAGER, false, loader).getMethod("getInstance").invoke(null);
        List<RouteCache> running = new ArrayList<>();
        for (Object instance : values(manager, "factoryTable")) {
            Client client = new Client(instance);
            if (client.isRunning()) {
                running.add(client);
            }
        }
        return running;
    }

    @Override
    public Object owner() {
        return instance;
    }

    @Override
    public boolean isRunning() throws ReflectiveOperationException {
        return "RUNNING".equals(String.valueOf(field(instance, "serviceState")));
    }

    @Override
    public Remoting remoting() throws ReflectiveOperationException {
        return new Remoting(call(instance, "getMQClientAPIImpl"));
    }

    /** Those that {@code updateTopicRouteInfoFromNameServer()} polls. */
    @Override
    public Set<String> topics() throws ReflectiveOperationException {
        Set<String> topics = new HashSet<>();
        for (Object producer : values(instance, "producerTable")) {
            for (Object topic : (Set<?>) call(producer, "getPublishTopicList")) {
                topics.add((String) topic);
            }
        }
        for (Object consumer : values(instance, "consumerTable")) {
            for (Object subscription : (Set<?>) call(consumer, "subscriptions")) {
                topics.add((String) call(subscription, "getTopic"));
            }
        }
        return topics;
    }

    @Override
    public void refresh(String topic) throws ReflectiveOperationException {
        Map<?, ?> routes = (Map<?, ?>) call(instance, "getTopicRouteTable");
        // The client gives up in silence if it waits 3 s for this lock, and the change would be lost.
        Lock lock = (Lock) field(instance, "lockNamesrv");
        boolean hasChanged;
        lock.lock();
        try {
            Object before = routes.get(topic);
            call(instance, "updateTopicRouteInfoFromNameServer", topic);
            hasChanged = routes.get(topic) != before;
        } finally {
            lock.unlock();
        }
        if (hasChanged && !values(instance, "consumerTable").isEmpty() && !isRebalanceDue.getAndSet(true)) {
            // On the client's own timer, since a heartbeat waits for each broker that is down.
            ScheduledExecutorService timer = (ScheduledExecutorService) call(instance, "getScheduledExecutorService");
            int delay = ThreadLocalRandom.current().nextInt(REBALANCE_SPREAD_MILLIS);
            timer.schedule(this::rebalance, delay, TimeUnit.MILLISECONDS);
        }
    }

    /** A broker that is new in the route knows no consumer, and would fail the rebalance, until it has a heartbeat. */
    private void rebalance() {
        isRebalanceDue.set(false);
        try {
            if (isRunning()) {
                call(instance, "sendHeartbeatToAllBrokerWithLock");
                call(instance, "rebalanceImmediately");
            }
        } catch (ReflectiveOperationException e) {
            Log.once("cannot rebalance: " + e);
        }
    }

    private static Collection<?> values(Object owner, String table) throws ReflectiveOperationException {
        return ((Map<?, ?>) field(owner, table)).values();
    }
}

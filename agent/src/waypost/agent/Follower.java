package waypost.agent;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.net.Socket;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;

/** Watches the topics of one program on the server that it uses, and has it refresh those that change. */
final class Follower implements Runnable {
    /** How soon it notices a new topic, another server, or that the program has stopped. */
    private static final int TICK_MILLIS = 500;
    private static final long FIRST_PAUSE_MILLIS = 500;
    private static final long MAX_PAUSE_MILLIS = 30_000;
    /** The Java server logs an error for each unknown request, but may one day be replaced at its address. */
    private static final long UNSUPPORTED_PAUSE_MILLIS = 600_000;
    /** A fail-over is a few changes in a row, so this many are followed at once. Then comes one round a second. */
    private static final int BURST = 8;
    private static final long ROUND_MILLIS = 1000;
    /** A Proxy caches whatever name it is asked for. */
    private static final Pattern TOPIC = Pattern.compile("\\p{Graph}{1,255}");

    private final RouteCache cache;
    private long pauseMillis = FIRST_PAUSE_MILLIS;
    /** When the rounds so far would have ended, at one a second. */
    private long roundsEnd = now();

    Follower(RouteCache cache) {
        this.cache = cache;
    }

    @Override
    public void run() {
        try {
            Remoting remoting = cache.remoting();
            while (cache.isRunning()) {
                String server = remoting.server();
                if (server == null) {
                    Thread.sleep(TICK_MILLIS);
                } else {
                    followOrPause(remoting, server);
                }
            }
        } catch (Throwable e) {
            if (!hasStopped()) {
                Log.stepAside(e);
            }
        }
    }

    private void followOrPause(Remoting remoting, String server)
            throws ReflectiveOperationException, InterruptedException {
        try (Socket socket = Remoting.newSocket()) {
            follow(new Watch(remoting.connect(socket, server), remoting.zone()), remoting, server);
        } catch (Watch.NotSupportedException e) {
            Log.once(server + " has no route watch, so the client polls as ever");
            pause(UNSUPPORTED_PAUSE_MILLIS, remoting, server);
        } catch (IOException | InvocationTargetException e) {
            if (cache.isRunning()) {
                Throwable cause = e instanceof IOException ? e : e.getCause();
                Log.once("lost its watch on " + server + ", and tries again: " + cause);
            }
            pause(around(pauseMillis), remoting, server);
            pauseMillis = Math.min(2 * pauseMillis, MAX_PAUSE_MILLIS);
            promptChoiceOfServer();
        }
    }

    /** Starts with no digests, since the program may have missed a change or taken another server's word. */
    private void follow(Watch watch, Remoting remoting, String server)
            throws IOException, ReflectiveOperationException, InterruptedException {
        Map<String, String> digests = new HashMap<>();
        Set<String> used = null;
        while (isOn(remoting, server)) {
            Set<String> topics = cache.topics();
            if (!topics.equals(used)) {
                used = topics;
                digests.keySet().retainAll(topics);
                topics.stream().filter(topic -> TOPIC.matcher(topic).matches() && digests.size() < Watch.MAX_TOPICS)
                        .forEach(topic -> digests.putIfAbsent(topic, Watch.UNKNOWN));
                if (!digests.isEmpty()) {
                    watch.send(digests);
                }
            }
            if (digests.isEmpty()) {
                Thread.sleep(TICK_MILLIS);
                continue;
            }
            Map<String, String> changed = watch.receive(TICK_MILLIS);
            if (changed != null) {
                Log.once("follows the routes of " + server);
                changed.keySet().retainAll(digests.keySet());
                digests.putAll(changed);
                // Before the look-ups, so that a change which comes and goes meanwhile is heard of too.
                watch.send(digests);
                refresh(changed);
                remoting.failUnanswerable();
                pauseMillis = FIRST_PAUSE_MILLIS;
                pace();
            }
        }
    }

    /** A topic that has lost its route keeps the last one. A server that has just started knows no topic. */
    private void refresh(Map<String, String> changed) throws ReflectiveOperationException {
        changed.values().removeAll(Collections.singleton(Watch.NO_ROUTE));
        for (String topic : changed.keySet()) {
            if (cache.isRunning()) {
                cache.refresh(topic);
            }
        }
    }

    private void pace() throws InterruptedException {
        roundsEnd = Math.max(roundsEnd, now()) + ROUND_MILLIS;
        if (roundsEnd - now() > BURST * ROUND_MILLIS) {
            Thread.sleep(around(ROUND_MILLIS));
        }
    }

    /** A program leaves a server that has failed only at its next look-up. */
    private void promptChoiceOfServer() throws ReflectiveOperationException {
        try {
            Set<String> topics = cache.topics();
            if (!topics.isEmpty() && cache.isRunning()) {
                cache.refresh(topics.iterator().next());
            }
        } catch (InvocationTargetException e) {
            // The program has logged it, and tries its next server the next time.
        }
    }

    private void pause(long millis, Remoting remoting, String server)
            throws ReflectiveOperationException, InterruptedException {
        long end = now() + millis;
        while (now() < end && isOn(remoting, server)) {
            Thread.sleep(Math.max(1, Math.min(TICK_MILLIS, end - now())));
        }
    }

    private boolean isOn(Remoting remoting, String server) throws ReflectiveOperationException {
        return cache.isRunning() && Objects.equals(server, remoting.server());
    }

    /** A program that stops in the middle of a refresh is no fault. */
    private boolean hasStopped() {
        try {
            return !cache.isRunning();
        } catch (ReflectiveOperationException e) {
            return false;
        }
    }

    /** At random, so that clients fall out of step. */
    private static long around(long millis) {
        return ThreadLocalRandom.current().nextLong(millis / 2, millis * 3 / 2);
    }

    private static long now() {
        return TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
    }
}

package waypost.agent;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;

/**
 * Makes the RocketMQ clients of this JVM follow a change of their routes at once.
 *
 * <p>Either run the JVM with {@code -javaagent:waypost-agent.jar}, or call {@link #start()}.
 */
public final class WaypostAgent {
    private static final Finder FINDER = Finder.start();

    private WaypostAgent() {}

    /** Follows the clients that the agent's own class loader can see, also those that start later. */
    public static void start() {
        start(WaypostAgent.class.getClassLoader());
    }

    /**
     * Follows the clients that a class loader can see, also those that start later.
     *
     * @param loader one that has the RocketMQ client's classes
     */
    public static void start(ClassLoader loader) {
        try {
            String name = Finder.PACKAGE + Client.MANAGER;
            FINDER.add(Class.forName(name, true, loader).getClassLoader(), Finder.PACKAGE, Client::all);
        } catch (ClassNotFoundException | LinkageError e) {
            Log.stepAside(e);
        }
    }

    /**
     * The JVM calls this for {@code -javaagent}.
     *
     * @param options ignored
     * @param instrumentation tells of each class that is loaded. None is changed
     */
    public static void premain(String options, Instrumentation instrumentation) {
        instrumentation.addTransformer(new Observer());
    }

    /** Goes by the end of a name, since a shaded client has another package. */
    private static final class Observer implements ClassFileTransformer {
        // Each is loaded only when its program is being built, so the agent is never the first to initialise one.
        private static final String CLIENT = "client/impl/consumer/RebalanceService";
        private static final String PROXY = "proxy/service/route/ClusterTopicRouteService";

        @Override
        public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] code) {
            if (name != null && name.endsWith(CLIENT)) {
                FINDER.add(loader, before(CLIENT, name), Client::all);
            } else if (name != null && name.endsWith(PROXY)) {
                FINDER.add(loader, before(PROXY, name), ProxyCache::all);
            }
            return null;
        }

        private static String before(String end, String name) {
            return name.substring(0, name.length() - end.length()).replace('/', '.');
        }
    }
}

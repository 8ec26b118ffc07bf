package waypost.agent;

import static waypost.agent.Reflection.call;
import static waypost.agent.Reflection.field;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentMap;

/** The {@code TopicRouteService} of a Proxy in cluster mode, which has no {@code MQClientInstance}. */
final class ProxyCache implements RouteCache {
    private static final long LOOKUP_MILLIS = 3000;

    private final Object service;
    private final Object api;
    private final ConcurrentMap<String, Object> views;

    @SuppressWarnings("unchecked")
    private ProxyCache(Object service, Object api) throws ReflectiveOperationException {
        this.service = service;
        this.api = api;
        this.views = (ConcurrentMap<String, Object>) call(field(service, "topicCache"), "asMap");
    }

    static List<RouteCache> all(ClassLoader loader, String rootPackage) throws ReflectiveOperationException {
        Class<?> startup = Class.forName(rootPackage + "proxy.ProxyStartup", false, loader);
        List<RouteCache> running = new ArrayList<>();
        for (Object part : (List<?>) field(field(startup, "PROXY_START_AND_SHUTDOWN"), "startAndShutdownList")) {
            if (part.getClass().getName().endsWith(".DefaultMessagingProcessor")) {
                Object manager = field(part, "serviceManager");
                Object[] apis = (Object[]) field(field(manager, "operationClientAPIFactory"), "clients");
                if (apis != null && apis[0] != null) {
                    running.add(new ProxyCache(field(manager, "topicRouteService"), apis[0]));
                }
            }
        }
        return running;
    }

    @Override
    public Object owner() {
        return service;
    }

    /** A Proxy stops with its JVM. */
    @Override
    public boolean isRunning() {
        return true;
    }

    @Override
    public Remoting remoting() throws ReflectiveOperationException {
        return new Remoting(api);
    }

    @Override
    public Set<String> topics() {
        return new HashSet<>(views.keySet());
    }

    /** Not by the cache's own {@code refresh}, which drops the later of two that overlap, as in a fail-over. */
    @Override
    public void refresh(String topic) throws ReflectiveOperationException {
        Object route = call(api, "getTopicRouteInfoFromNameServer", topic, LOOKUP_MILLIS);
        views.replace(topic, call(service, "buildMessageQueueView", topic, route));
    }
}

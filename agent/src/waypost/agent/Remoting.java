package waypost.agent;

import static waypost.agent.Reflection.call;
import static waypost.agent.Reflection.field;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReference;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocket;

/** How a program's {@code NettyRemotingClient} reaches its name server. The agent does the same, on its own socket. */
final class Remoting {
    private static final int CONNECT_MILLIS = 3000;

    private final Object client;

    Remoting(Object api) throws ReflectiveOperationException {
        client = call(api, "getRemotingClient");
        if (Reflection.hasField(client, "proxyMap") && !((Map<?, ?>) field(client, "proxyMap")).isEmpty()) {
            throw new UnsupportedOperationException("the client uses a SOCKS proxy");
        }
    }

    /** Null until the program has asked one. */
    String server() throws ReflectiveOperationException {
        return (String) ((AtomicReference<?>) field(client, "namesrvAddrChoosed")).get();
    }

    /** The fields that {@code DynamicalExtFieldRPCHook} adds to each look-up. A 4.x client has no such hook. */
    Map<String, String> zone() throws ReflectiveOperationException {
        Map<String, String> fields = new HashMap<>();
        String name = System.getProperty("rocketmq.zone", System.getenv("ROCKETMQ_ZONE"));
        String mode = System.getProperty("rocketmq.zone.mode", System.getenv("ROCKETMQ_ZONE_MODE"));
        if (name != null && mode != null) {
            for (Object hook : (List<?>) field(client, "rpcHooks")) {
                if (hook.getClass().getName().endsWith(".DynamicalExtFieldRPCHook")) {
                    fields.put("__ZONE_NAME", name);
                    fields.put("__ZONE_MODE", mode);
                }
            }
        }
        return fields;
    }

    /**
     * Fails the requests whose connection has closed. A 4.x client does so after a reset, but after a plain close it
     * waits out their time-outs, which for a pull is 30 s.
     */
    void failUnanswerable() throws ReflectiveOperationException {
        Set<Object> channels = new HashSet<>();
        for (Object request : ((Map<?, ?>) field(client, "responseTable")).values()) {
            channels.add(field(request, Reflection.hasField(request, "channel") ? "channel" : "processChannel"));
        }
        for (Object channel : channels) {
            if (channel != null && !(Boolean) call(channel, "isActive")) {
                call(client, "failFast", channel);
            }
        }
    }

    /** Closing {@code socket} is left to the caller, and ends what this returns too. */
    Socket connect(Socket socket, String server) throws IOException, ReflectiveOperationException {
        int colon = server.lastIndexOf(':');
        String host = server.substring(0, colon).trim();
        int port = Integer.parseInt(server.substring(colon + 1).trim());
        socket.connect(new InetSocketAddress(host, port), CONNECT_MILLIS);
        socket.setTcpNoDelay(true);
        socket.setSoTimeout(CONNECT_MILLIS);
        // Netty's JdkSslContext, with the program's trust, key and protocols.
        Object tls = field(client, "sslContext");
        if (tls == null) {
            return socket;
        }
        SSLContext context = (SSLContext) call(tls, "context");
        SSLSocket secure = (SSLSocket) context.getSocketFactory().createSocket(socket, host, port, true);
        secure.setEnabledProtocols((String[]) field(tls, "protocols"));
        secure.setEnabledCipherSuites((String[]) field(tls, "cipherSuites"));
        secure.startHandshake();
        return secure;
    }

    /** Netty does not heed the JVM's proxy settings either. */
    static Socket newSocket() {
        return new Socket(Proxy.NO_PROXY);
    }
}

package waypost.agent;

import java.util.Set;

/** The routes that a client or a Proxy holds. */
interface RouteCache {
    /** The program's own object, by which it is known again. */
    Object owner();

    boolean isRunning() throws ReflectiveOperationException;

    Remoting remoting() throws ReflectiveOperationException;

    Set<String> topics() throws ReflectiveOperationException;

    /** Has the program look a route up and take it, as its own poll does. */
    void refresh(String topic) throws ReflectiveOperationException;
}

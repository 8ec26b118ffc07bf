package waypost.agent;

import java.util.HashSet;
import java.util.Set;

/** Standard error, since touching a logging library too early can change how the application's is set up. */
final class Log {
    private static final int MAX_LINES = 100;
    private static final Set<String> SAID = new HashSet<>();

    private Log() {}

    static synchronized void once(String message) {
        if (SAID.size() < MAX_LINES && SAID.add(message)) {
            System.err.println("waypost-agent: " + message.replaceAll("\\p{Cntrl}", " "));
        }
    }

    static void stepAside(Throwable cause) {
        once("steps aside, and the client polls as ever: " + cause);
    }
}

import java.util.HexFormat;
import org.apache.rocketmq.remoting.protocol.RemotingSerializable;

/**
 * Reads a registration body on standard input, and prints it in hex as the official class writes
 * it: first plain, then compressed. The class is an argument because it moved between releases.
 */
public final class RewriteRegistration {
    private RewriteRegistration() {}

    public static void main(String[] args) throws Exception {
        Class<?> type = Class.forName(args[0]);
        Object body = RemotingSerializable.decode(System.in.readAllBytes(), type);
        for (boolean compressed : new boolean[] {false, true}) {
            byte[] bytes = (byte[]) type.getMethod("encode", boolean.class).invoke(body, compressed);
            System.out.println(HexFormat.of().formatHex(bytes));
        }
    }
}

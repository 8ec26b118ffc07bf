package waypost.agent;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.ProtocolException;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Request 22111 on one connection, as {@code docs/client.md} describes it. */
final class Watch {
    static final int MAX_TOPICS = 32_768;
    static final String UNKNOWN = "-";
    static final String NO_ROUTE = "0000000000000000";

    private static final int WATCH_ROUTES = 22111;
    private static final int SUCCESS = 0;
    private static final int NOT_SUPPORTED = 3;
    private static final int BINARY_FORM = 1;
    private static final int LANGUAGE_JAVA = 0;
    private static final int RELEASE_5_5_1 = 515;
    private static final int MAX_FRAME_BYTES = 16 << 20;
    private static final int FRAME_MILLIS = 3000;
    /** The server's hold of 30 s, and a margin. */
    private static final long REPLY_NANOS = TimeUnit.SECONDS.toNanos(35);

    private final Socket socket;
    private final DataInputStream input;
    private final Map<String, String> fields;
    private int opaque;
    private long sentAt;

    /** The server is the Java NameServer, a Proxy, or an earlier Waypost. */
    static final class NotSupportedException extends IOException {
        private static final long serialVersionUID = 1;
    }

    Watch(Socket socket, Map<String, String> fields) throws IOException {
        this.socket = socket;
        this.input = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
        this.fields = fields;
    }

    /** Replaces the watch before it. {@code digests} is by topic. */
    void send(Map<String, String> digests) throws IOException {
        StringBuilder lines = new StringBuilder();
        digests.forEach((topic, digest) -> lines.append(digest).append(' ').append(topic).append('\n'));
        byte[] header = header(++opaque);
        byte[] body = lines.toString().getBytes(UTF_8);
        ByteBuffer frame = ByteBuffer.allocate(2 * Integer.BYTES + header.length + body.length);
        frame.putInt(frame.capacity() - Integer.BYTES).putInt(BINARY_FORM << 24 | header.length);
        socket.getOutputStream().write(frame.put(header).put(body).array());
        sentAt = System.nanoTime();
    }

    /** The new digests of the topics that have changed, or null if the watch is still unanswered. */
    Map<String, String> receive(int patienceMillis) throws IOException {
        if (!awaitInput(patienceMillis)) {
            if (System.nanoTime() - sentAt > REPLY_NANOS) {
                throw new SocketTimeoutException("it does not answer");
            }
            return null;
        }
        socket.setSoTimeout(FRAME_MILLIS);
        int size = input.readInt() - Integer.BYTES;
        int form = input.readInt();
        int headerSize = form & 0xFF_FFFF;
        if (size < headerSize || size > MAX_FRAME_BYTES) {
            throw new ProtocolException("not a RocketMQ reply");
        }
        ByteBuffer frame = ByteBuffer.allocate(size);
        input.readFully(frame.array());
        // The server's own setting chooses the form.
        String json = form >> 24 == BINARY_FORM ? null : new String(frame.array(), 0, headerSize, UTF_8);
        int code = json == null ? frame.getShort(0) : number(json, "code");
        if (code == NOT_SUPPORTED) {
            throw new NotSupportedException();
        }
        if ((json == null ? frame.getInt(5) : number(json, "opaque")) != opaque) {
            return null;
        }
        if (code != SUCCESS) {
            throw new ProtocolException("it answered code " + code);
        }
        return digests(new String(frame.array(), headerSize, size - headerSize, UTF_8));
    }

    private boolean awaitInput(int millis) throws IOException {
        socket.setSoTimeout(millis);
        input.mark(1);
        try {
            input.readByte();
        } catch (SocketTimeoutException e) {
            return false;
        }
        input.reset();
        return true;
    }

    private byte[] header(int number) throws IOException {
        ByteArrayOutputStream pairs = new ByteArrayOutputStream();
        DataOutputStream out = new DataOutputStream(pairs);
        for (Map.Entry<String, String> field : fields.entrySet()) {
            out.writeUTF(field.getKey());
            writeSized(out, field.getValue().getBytes(UTF_8));
        }
        ByteArrayOutputStream header = new ByteArrayOutputStream();
        out = new DataOutputStream(header);
        out.writeShort(WATCH_ROUTES);
        out.writeByte(LANGUAGE_JAVA);
        out.writeShort(RELEASE_5_5_1);
        out.writeInt(number);
        out.writeInt(0); // The flags.
        writeSized(out, "waypost-agent".getBytes(UTF_8)); // The remark, by which `waypost clients` names it.
        writeSized(out, pairs.toByteArray());
        return header.toByteArray();
    }

    private static void writeSized(DataOutputStream out, byte[] bytes) throws IOException {
        out.writeInt(bytes.length);
        out.write(bytes);
    }

    private static int number(String json, String name) throws ProtocolException {
        Matcher member = Pattern.compile('"' + name + "\":(\\d{1,9})").matcher(json);
        if (!member.find()) {
            throw new ProtocolException("a reply has no " + name);
        }
        return Integer.parseInt(member.group(1));
    }

    private static Map<String, String> digests(String lines) {
        Map<String, String> digests = new HashMap<>();
        for (String line : lines.split("\n")) {
            String[] words = line.split(" ", 2);
            if (words.length == 2) {
                digests.put(words[1], words[0]);
            }
        }
        return digests;
    }
}

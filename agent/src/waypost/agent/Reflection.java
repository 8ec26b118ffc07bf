package waypost.agent;

import java.lang.reflect.Field;
import java.lang.reflect.Method;

/** The agent is built against no release of RocketMQ, and meets each in a class loader that it cannot link to. */
final class Reflection {
    private Reflection() {}

    /** For a static field, {@code owner} is its class. */
    static Object field(Object owner, String name) throws ReflectiveOperationException {
        Field field = findField(owner, name);
        if (field == null) {
            throw new NoSuchFieldException(owner.getClass().getName() + "." + name);
        }
        field.setAccessible(true);
        return field.get(owner);
    }

    static boolean hasField(Object owner, String name) {
        return findField(owner, name) != null;
    }

    /** Goes by the name and the number of arguments, which is enough for the methods that the agent calls. */
    static Object call(Object owner, String name, Object... arguments) throws ReflectiveOperationException {
        for (Class<?> type = owner.getClass(); type != null; type = type.getSuperclass()) {
            for (Method method : type.getDeclaredMethods()) {
                if (method.getName().equals(name) && method.getParameterCount() == arguments.length) {
                    method.setAccessible(true);
                    return method.invoke(owner, arguments);
                }
            }
        }
        // A default method of an interface.
        Method method = owner.getClass().getMethod(name);
        method.setAccessible(true);
        return method.invoke(owner, arguments);
    }

    private static Field findField(Object owner, String name) {
        Class<?> type = owner instanceof Class ? (Class<?>) owner : owner.getClass();
        for (; type != null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    return field;
                }
            }
        }
        return null;
    }
}

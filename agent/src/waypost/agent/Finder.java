package waypost.agent;

import java.lang.ref.WeakReference;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.CopyOnWriteArrayList;

/** Looks for clients that have started, and gives each a {@link Follower}. It keeps no class loader alive. */
final class Finder {
    static final String PACKAGE = "org.apache.rocketmq.";

    private static final int PAUSE_MILLIS = 500;

    private final List<Place> places = new CopyOnWriteArrayList<>();
    /** A follower that has stepped aside is not started again. */
    private final Set<Object> known = Collections.newSetFromMap(new WeakHashMap<>());

    /** Lists the running programs of one kind. */
    interface Search {
        List<RouteCache> run(ClassLoader loader, String rootPackage) throws ReflectiveOperationException;
    }

    static Finder start() {
        Finder finder = new Finder();
        startThread("waypost-finder", null, finder::run);
        return finder;
    }

    void add(ClassLoader loader, String rootPackage, Search search) {
        places.add(new Place(loader, rootPackage, search));
    }

    private void run() {
        try {
            while (true) {
                Thread.sleep(PAUSE_MILLIS);
                for (Place place : places) {
                    if (!visit(place)) {
                        places.remove(place);
                    }
                }
            }
        } catch (InterruptedException e) {
            Log.stepAside(e);
        }
    }

    /** Says whether the place is worth another visit. */
    private boolean visit(Place place) {
        ClassLoader loader = place.loader.get();
        if (loader == null) {
            return false;
        }
        try {
            for (RouteCache cache : place.search.run(loader, place.rootPackage)) {
                if (known.add(cache.owner())) {
                    startThread("waypost-follower", loader, new Follower(cache));
                }
            }
            return true;
        } catch (Throwable e) {
            Log.stepAside(e);
            return false;
        }
    }

    private static void startThread(String name, ClassLoader context, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.setContextClassLoader(context);
        thread.start();
    }

    private static final class Place {
        private final WeakReference<ClassLoader> loader;
        private final String rootPackage;
        private final Search search;

        Place(ClassLoader loader, String rootPackage, Search search) {
            this.loader = new WeakReference<>(loader);
            this.rootPackage = rootPackage;
            this.search = search;
        }
    }
}

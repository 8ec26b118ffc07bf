//! The one thread that changes routes. It applies a batch, publishes once, and only then gives the results.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select};

use super::route_events;
use crate::routes::Registry;
use crate::server::memory_trim::MemoryTrimmer;
use crate::server::name_server::{NameServer, WriterJob};
use crate::server::threads::lower_priority;

/// The pause between two steps of a sweep, which leaves the core to others.
const TIDY_INTERVAL: Duration = Duration::from_millis(2);
/// How often an idle writer looks at the address map. It tidies as often.
const IDLE_INTERVAL: Duration = Duration::from_millis(200);

/// The change of the routes that the watcher was last told of.
struct Announced {
    generation: u64,
    at: Instant,
}

pub fn run(
    mut registry: Registry,
    writes: &Receiver<WriterJob>,
    registrations: &Receiver<WriterJob>,
    server: &Arc<NameServer>,
) {
    // Made once, so that an idle writer allocates nothing.
    let mut work = Select::new();
    work.recv(&server.lifecycle.stop_signal);
    work.recv(writes);
    work.recv(registrations);

    let mut announced = Announced { generation: server.routes.view().generation(), at: Instant::now() };
    let (mut next_tidy, mut trimmer) = (None, MemoryTrimmer::default());
    lower_priority();
    while !server.lifecycle.is_stopped() {
        server.metrics.writer.progress.mark(server.lifecycle.uptime());
        let _ = work.ready_deadline(next_tidy.unwrap_or_else(|| Instant::now() + IDLE_INTERVAL));

        let (now, address_map) = (Instant::now(), server.files.address_map.load_full());
        if !Arc::ptr_eq(&address_map, &server.routes.view().address_map()) {
            registry.set_address_map(address_map);
        }
        // Small changes go first and are published by themselves: a dead broker's routes should go at once.
        apply(writes.try_iter().take(writes.len()), &mut registry, &mut announced, server);
        if let Ok(job) = registrations.try_recv() {
            apply([job], &mut registry, &mut announced, server);
            trimmer.note_work(now);
        }
        trimmer.trim_if_due(now);
        next_tidy = match next_tidy {
            Some(due) if now >= due => registry.tidy(announced.at.elapsed()).then(|| {
                trimmer.note_work(now);
                Instant::now() + TIDY_INTERVAL
            }),
            Some(due) => Some(due),
            None => Some(Instant::now() + TIDY_INTERVAL),
        };
    }
}

fn apply(
    jobs: impl IntoIterator<Item = WriterJob>,
    registry: &mut Registry,
    announced: &mut Announced,
    server: &Arc<NameServer>,
) {
    let began = Instant::now();
    let results = Vec::from_iter(jobs.into_iter().map(|job| job(registry, server)));
    registry.publish();
    let generation = server.routes.view().generation();
    if announced.generation != generation {
        *announced = Announced { generation, at: Instant::now() };
        server.metrics.writer.publications.record(began.elapsed());
        server.wake_watcher();
    }
    registry.take_events().into_iter().for_each(|event| route_events::handle(event, server));
    results.into_iter().for_each(|give| give());
}

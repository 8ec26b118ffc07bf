//! What the server counts. Each thread writes to cache lines of its own, and a scrape adds them up.

mod cell;
mod worker;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

pub use self::cell::{Count, Pulse, Timings};
pub use self::worker::{CODES, RESULTS, Receipt, RoundTimer, WorkerMeter};

pub struct Meters {
    pub workers: Box<[CachePadded<WorkerMeter>]>,
    pub writer: CachePadded<WriterMeter>,
    pub accepted_connections: CachePadded<Count>,
    /// By [`Refused`]. No refusal is on the look-up path, so all threads share these.
    refusals: CachePadded<[AtomicU64; Refused::LABELS.len()]>,
}

#[derive(Default)]
pub struct WriterMeter {
    pub pulse: Pulse,
    /// From taking up a batch of changes until readers can see it.
    pub publications: Timings,
    /// By [`crate::routes::Cause`].
    pub departures: [Count; 3],
}

/// Why the server turned a request or a connection away.
#[derive(Clone, Copy)]
pub enum Refused {
    AllowList,
    BadFrame,
    BrokerLimit,
    BufferLimit,
    ConnectionLimit,
    Stalled,
    Tls,
    TopicLimit,
    WatchLimit,
}

impl Refused {
    /// In the order of the variants.
    const LABELS: [&str; 9] = [
        "allow_list",
        "bad_frame",
        "broker_limit",
        "buffer_limit",
        "connection_limit",
        "stalled",
        "tls",
        "topic_limit",
        "watch_limit",
    ];
}

impl Meters {
    pub fn new(worker_count: usize) -> Self {
        Self {
            workers: (0..worker_count).map(|_| CachePadded::default()).collect(),
            writer: CachePadded::default(),
            accepted_connections: CachePadded::default(),
            refusals: CachePadded::default(),
        }
    }

    #[cold]
    pub fn refuse(&self, reason: Refused) {
        self.refusals[reason as usize].fetch_add(1, Relaxed);
    }

    pub fn refusals(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Refused::LABELS.into_iter().zip(self.refusals.iter().map(|count| count.load(Relaxed)))
    }
}

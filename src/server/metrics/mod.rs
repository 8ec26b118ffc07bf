//! What the server counts. Each thread writes to cache lines of its own, and a scrape adds them up.

mod values;
mod worker;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

pub use self::values::{Counter, Histogram, LastProgress};
pub use self::worker::{RESULTS, RequestTimer, RoundTimer, WorkerMetrics};
use crate::net::CloseReason;

pub struct Metrics {
    pub workers: Box<[CachePadded<WorkerMetrics>]>,
    pub writer: CachePadded<WriterMetrics>,
    pub accepted_connections: CachePadded<Counter>,
    /// By [`RefusalReason`]. No refusal is on the look-up path, so all threads share these.
    refusals: CachePadded<[AtomicU64; RefusalReason::LABELS.len()]>,
}

#[derive(Default)]
pub struct WriterMetrics {
    pub progress: LastProgress,
    /// From taking up a batch of changes until readers can see it.
    pub publications: Histogram,
    /// By [`crate::routes::Cause`].
    pub departures: [Counter; 5],
}

/// Why the server turned a request or a connection away.
#[derive(Clone, Copy)]
pub enum RefusalReason {
    AddressLimit,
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

impl RefusalReason {
    /// In the order of the variants.
    const LABELS: [&str; 10] = [
        "address_limit",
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

    /// `None` for the ways in which healthy clients and port probes end all day.
    pub fn of_close(reason: &CloseReason) -> Option<Self> {
        use CloseReason::*;
        match reason {
            Closed | Broken(_) | Idle | Stopping | LeaseExpired => None,
            ConnectionLimit(_) | FileLimit { .. } => Some(Self::ConnectionLimit),
            Stalled => Some(Self::Stalled),
            Shed => Some(Self::BufferLimit),
            BadFrame(_) | Foreign(_) | BadProxy => Some(Self::BadFrame),
            Forbidden(_) | Tls(_) => Some(Self::Tls),
        }
    }
}

impl Metrics {
    pub fn new(worker_count: usize, request_rows: usize) -> Self {
        Self {
            workers: (0..worker_count).map(|_| WorkerMetrics::new(request_rows).into()).collect(),
            writer: CachePadded::default(),
            accepted_connections: CachePadded::default(),
            refusals: CachePadded::default(),
        }
    }

    #[cold]
    pub fn refuse(&self, reason: RefusalReason) {
        self.refusals[reason as usize].fetch_add(1, Relaxed);
    }

    pub fn refusals(&self) -> impl Iterator<Item = (&'static str, u64)> {
        RefusalReason::LABELS.into_iter().zip(self.refusals.iter().map(|count| count.load(Relaxed)))
    }
}

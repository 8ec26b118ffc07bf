//! Numbers that one thread writes and any thread reads. A write costs what it would on a plain integer.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Only the owning thread may call this: it takes no bus lock, so two writers would lose counts.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A histogram of durations.
#[derive(Default)]
pub struct Histogram {
    /// One for each of [`Histogram::BOUNDS_MICROS`], and one for the rest.
    pub buckets: [Counter; Histogram::BOUNDS_MICROS.len() + 1],
    pub total_nanos: Counter,
}

impl Histogram {
    /// From a look-up to a client's time-out of 3 s.
    pub const BOUNDS_MICROS: [u64; 13] =
        [10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000];

    pub fn record(&self, duration: Duration) {
        let nanos = duration.as_nanos() as u64;
        self.buckets[Self::BOUNDS_MICROS.partition_point(|bound| bound * 1000 < nanos)].add(1);
        self.total_nanos.add(nanos);
    }
}

/// When a thread last came round its loop, as the server's uptime. `/healthz` fails if that was long ago.
#[derive(Default)]
pub struct LastProgress(AtomicU64);

impl LastProgress {
    pub fn mark(&self, now: Duration) {
        self.0.store(now.as_millis() as u64, Relaxed);
    }

    pub fn age(&self, now: Duration) -> Duration {
        now.saturating_sub(Duration::from_millis(self.0.load(Relaxed)))
    }
}

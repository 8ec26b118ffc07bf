//! Since when each worker's connections have held buffers, so that any worker can find the oldest.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam_utils::CachePadded;

const NONE: u64 = u64::MAX;

/// When each worker's oldest buffer was taken, in microseconds since the start. An entry moves later only when its
/// worker closes connections to free memory, so it may overstate the age.
pub struct BufferAges {
    since: Box<[CachePadded<AtomicU64>]>,
    start: Instant,
}

impl BufferAges {
    pub fn new(worker_count: usize, start: Instant) -> Self {
        Self { since: (0..worker_count).map(|_| AtomicU64::new(NONE).into()).collect(), start }
    }

    pub fn record(&self, worker: usize, since: Instant) {
        self.since[worker].fetch_min((since - self.start).as_micros() as u64, Relaxed);
    }

    /// Records a worker's true oldest, and names another worker that may have an older one.
    pub fn older_elsewhere(&self, worker: usize, since: Option<Instant>) -> Option<usize> {
        let own = since.map_or(NONE, |since| (since - self.start).as_micros() as u64);
        self.since[worker].store(own, Relaxed);
        let (oldest, holder) = self.since.iter().map(|since| since.load(Relaxed)).zip(0..).min()?;
        (oldest < own).then_some(holder)
    }
}

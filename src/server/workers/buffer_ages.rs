//! Since when each worker's connections have held buffers, so that any worker can find the oldest.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;

const NONE: u64 = u64::MAX;

/// By worker, in microseconds of uptime. A worker lowers its own at once and raises it only when it sheds, so an
/// entry may be too old but never too young.
pub struct BufferAges(Box<[CachePadded<AtomicU64>]>);

impl BufferAges {
    pub fn new(worker_count: usize) -> Self {
        Self((0..worker_count).map(|_| AtomicU64::new(NONE).into()).collect())
    }

    pub fn record(&self, worker: usize, since: Duration) {
        self.0[worker].fetch_min(since.as_micros() as u64, Relaxed);
    }

    /// Records a worker's true oldest, and names another worker that may have an older one.
    pub fn older_elsewhere(&self, worker: usize, since: Option<Duration>) -> Option<usize> {
        let own = since.map_or(NONE, |since| since.as_micros() as u64);
        self.0[worker].store(own, Relaxed);
        let (oldest, holder) = self.0.iter().map(|since| since.load(Relaxed)).zip(0..).min()?;
        (oldest < own).then_some(holder)
    }
}

//! Two favours that background threads do the rest of the process.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// At this niceness a thread gets about a tenth of a core that a worker also wants all of.
const NICENESS: i32 = 10;

/// The allocator keeps freed memory for the next registration. It is asked to let go once none has come for a
/// while, since giving it back at once would have each registration fault its pages in anew.
const TRIM_AFTER_IDLE: Duration = Duration::from_secs(1);
const TRIM_AT_LATEST: Duration = Duration::from_secs(60);

/// Gives the calling thread's free memory back to the system. Whoever chose the allocator sets it.
pub static TRIM_MEMORY: OnceLock<fn()> = OnceLock::new();

/// Lets a worker that wakes take this thread's core at once. Only Linux has a niceness for each thread.
pub fn defer_to_workers() {
    if cfg!(target_os = "linux") {
        // A sandbox may forbid it, which costs only tail latency.
        let _ = rustix::process::nice(NICENESS);
    }
}

#[derive(Default)]
pub struct Trimmer {
    /// The first and the last work since the last trim.
    work: Option<(Instant, Instant)>,
}

impl Trimmer {
    pub fn note_work(&mut self, now: Instant) {
        self.work.get_or_insert((now, now)).1 = now;
    }

    pub fn trim_if_due(&mut self, now: Instant) {
        let is_due = |&mut (first, last): &mut (Instant, Instant)| {
            now - last >= TRIM_AFTER_IDLE || now - first >= TRIM_AT_LATEST
        };
        if let Some((_, trim)) = self.work.take_if(is_due).zip(TRIM_MEMORY.get()) {
            trim();
        }
    }
}

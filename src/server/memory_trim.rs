//! Giving freed memory back to the system.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// The allocator keeps freed memory for the next registration. It is asked to let go once none has come for a
/// while, since giving it back at once would have each registration fault its pages in anew.
pub const TRIM_AFTER_IDLE: Duration = Duration::from_secs(1);
const TRIM_AT_LATEST: Duration = Duration::from_secs(60);

/// Gives the calling thread's free memory back to the system. Whoever chose the allocator sets it.
pub static TRIM_MEMORY: OnceLock<fn()> = OnceLock::new();

pub fn trim() {
    TRIM_MEMORY.get().inspect(|trim| trim());
}

/// Decides when a thread trims, even if it is always busy.
#[derive(Default)]
pub struct MemoryTrimmer {
    /// The first and the last work since the last trim.
    work: Option<(Instant, Instant)>,
}

impl MemoryTrimmer {
    pub fn note_work(&mut self, now: Instant) {
        self.work.get_or_insert((now, now)).1 = now;
    }

    pub fn trim_if_due(&mut self, now: Instant) {
        let is_due = |&mut (first, last): &mut (Instant, Instant)| {
            now - last >= TRIM_AFTER_IDLE || now - first >= TRIM_AT_LATEST
        };
        if self.work.take_if(is_due).is_some() {
            trim();
        }
    }
}

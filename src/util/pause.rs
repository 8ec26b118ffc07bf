//! Noticing that a thread did not run: after SIGSTOP, in a frozen VM, or on a starved core.

use std::time::{Duration, Instant};

pub(crate) struct PauseDetector {
    last_check: Instant,
}

impl PauseDetector {
    /// The owner checks at least this often while it runs.
    pub(crate) const INTERVAL: Duration = Duration::from_millis(200);

    pub(crate) fn new(now: Instant) -> Self {
        Self { last_check: now }
    }

    /// The time since the last check, if that is too long for a running thread. Otherwise zero.
    #[inline]
    pub(crate) fn check(&mut self, now: Instant) -> Duration {
        let gap = now - std::mem::replace(&mut self.last_check, now);
        if gap > 2 * Self::INTERVAL { gap } else { Duration::ZERO }
    }
}

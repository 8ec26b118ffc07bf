//! Whether the server has just kept a peer waiting. A broker closes its connection when a call times out.

use std::time::{Duration, Instant};

/// A broker's shortest time-out is 3 s. Its close may also be read this long after the wait.
const LONG_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Waits {
    since: Option<Instant>,
    long_one_ended: Option<Instant>,
}

impl Waits {
    pub fn begin(&mut self, now: Instant) {
        self.since.get_or_insert(now);
    }

    pub fn end(&mut self, now: Instant) {
        self.since.take().inspect(|&since| self.note(now - since, now));
    }

    /// A wait that has ended now.
    pub fn note(&mut self, length: Duration, now: Instant) {
        if length >= LONG_WAIT {
            self.long_one_ended = Some(now);
        }
    }

    pub fn may_have_timed_out(&self, now: Instant) -> bool {
        self.since.is_some_and(|since| now - since >= LONG_WAIT)
            || self.long_one_ended.is_some_and(|ended| now - ended < LONG_WAIT)
    }
}

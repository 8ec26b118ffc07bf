//! How many connections there may be: `maxConnections`, or fewer if the process has too few file descriptors.

use crate::config::Settings;
use crate::net::CloseReason;
use crate::net::budget::{Budget, Charge};

/// For the listeners, the log and the files that are written.
const FIXED_DESCRIPTORS: usize = 24;
const DESCRIPTORS_PER_WORKER: usize = 2;
/// An eighth of the descriptors, up to this many, stays free for HTTP, the Controller and outgoing calls.
const MAX_OTHER_DESCRIPTORS: usize = 512;
/// Of the rest, an eighth, up to this many, stays free for spare seats.
const MAX_SPARE_DESCRIPTORS: usize = 256;

pub struct Seats {
    pub taken: Budget,
    /// The connections on which brokers are asked. They need descriptors, but do not count for `maxConnections`.
    questions: Budget,
    /// The limit on open files.
    descriptors: usize,
    /// How many connections that allows.
    capacity: usize,
}

impl Seats {
    pub fn new(worker_count: usize) -> Self {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        let descriptors = limit.map_or(usize::MAX, |limit| limit as usize);
        let own = FIXED_DESCRIPTORS + DESCRIPTORS_PER_WORKER * worker_count;
        let capacity = descriptors.saturating_sub(own + (descriptors / 8).min(MAX_OTHER_DESCRIPTORS)).max(1);
        Self { taken: Budget::default(), questions: Budget::default(), descriptors, capacity }
    }

    /// Without the spare seats.
    pub fn limit(&self, settings: &Settings) -> usize {
        settings.max_connections.min(self.usual_descriptors().saturating_sub(self.questions.used()))
    }

    /// Questions leave the last third of the descriptors to clients.
    pub fn take_for_question(&self) -> Option<Charge> {
        let used = self.questions.used() + self.taken.used();
        (used < self.usual_descriptors() / 3 * 2).then(|| self.questions.charge(1))
    }

    fn usual_descriptors(&self) -> usize {
        self.capacity - (self.capacity / 8).min(MAX_SPARE_DESCRIPTORS)
    }

    pub fn is_full(&self, settings: &Settings) -> bool {
        self.taken.used() >= self.limit(settings)
    }

    /// Whether a broker can still come in beyond the limit.
    pub fn has_spare(&self, settings: &Settings) -> bool {
        self.taken.used()
            < (self.capacity - self.questions.used()).min(self.limit(settings) + settings.max_brokers)
    }

    /// Names what sets the limit.
    pub fn why_full(&self, settings: &Settings) -> CloseReason {
        match self.limit(settings) {
            limit if limit == settings.max_connections => CloseReason::ConnectionLimit(limit),
            connections => CloseReason::FileLimit { files: self.descriptors, connections },
        }
    }
}

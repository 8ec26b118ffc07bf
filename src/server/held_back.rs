//! How long the server has left each connection unread. Heartbeats may wait in it, so leases do not count that time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::routes::ConnectionId;

/// Workers add to it, and it is taken before leases are ended. Clones share it.
#[derive(Clone, Default)]
pub struct HeldBackTimes(Arc<Mutex<HeldBackByConnection>>);

#[derive(Default)]
struct HeldBackByConnection {
    ended: HashMap<ConnectionId, Duration>,
    running_since: HashMap<ConnectionId, Instant>,
}

/// A connection counts as held back while this lives.
pub struct HeldBackGuard {
    times: HeldBackTimes,
    connection: ConnectionId,
}

impl HeldBackTimes {
    pub fn begin(&self, connection: ConnectionId) -> HeldBackGuard {
        self.0.lock().running_since.insert(connection, Instant::now());
        HeldBackGuard { times: self.clone(), connection }
    }

    /// The time of each connection since the last call.
    pub fn take(&self) -> HashMap<ConnectionId, Duration> {
        let mut times = self.0.lock();
        let (mut taken, now) = (std::mem::take(&mut times.ended), Instant::now());
        for (&connection, since) in &mut times.running_since {
            *taken.entry(connection).or_default() += now - std::mem::replace(since, now);
        }
        taken
    }
}

impl Drop for HeldBackGuard {
    fn drop(&mut self) {
        let mut times = self.times.0.lock();
        if let Some(since) = times.running_since.remove(&self.connection) {
            *times.ended.entry(self.connection).or_default() += since.elapsed();
        }
    }
}

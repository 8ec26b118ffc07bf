//! Which brokers are alive. Brokers send heartbeats to every node, so this is not replicated.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Alive, BrokerId, Refusal};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub cluster: String,
    pub name: String,
    pub id: BrokerId,
}

/// How good a master a replica would make: the greater, the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub epoch: i32,
    pub max_offset: i64,
    pub priority: Reverse<i32>,
}

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub broker: Identity,
    pub rank: Rank,
    pub timeout: Duration,
}

impl Heartbeat {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
}

#[derive(Default)]
pub struct Liveness(BTreeMap<Identity, Lease>);

struct Lease {
    /// Connections are numbered in the order of their opening.
    connection: u64,
    deadline: Instant,
    rank: Rank,
}

impl Liveness {
    pub fn hear(
        &mut self,
        beat: Heartbeat,
        connection: u64,
        now: Instant,
        limit: usize,
    ) -> Result<(), Refusal> {
        let mut lease = Lease { connection, deadline: now + beat.timeout, rank: beat.rank };
        match self.0.get(&beat.broker) {
            None if self.0.len() >= limit => return Err(Refusal::Full),
            // A broker sends heartbeats from several threads, so an old one can overtake a newer.
            Some(held) if held.connection >= connection => {
                lease.connection = held.connection;
                lease.rank = Rank { priority: beat.rank.priority, ..held.rank }.max(beat.rank);
            }
            _ => {}
        }
        self.0.insert(beat.broker, lease);
        Ok(())
    }

    pub fn alive(&self, cluster: &str, name: &str, now: Instant) -> Alive {
        let identity = |id| Identity { cluster: cluster.to_owned(), name: name.to_owned(), id };
        let leases = self.0.range(identity(BrokerId::MIN)..=identity(BrokerId::MAX));
        leases
            .filter(|(_, lease)| lease.deadline > now)
            .map(|(broker, lease)| (broker.id, lease.rank))
            .collect()
    }

    /// Forgets and gives the brokers whose latest connection this was.
    pub fn disconnect(&mut self, connection: u64) -> Vec<Identity> {
        self.forget(|lease| lease.connection == connection)
    }

    /// Forgets and gives the brokers that have been silent for too long.
    pub fn expire(&mut self, now: Instant) -> Vec<Identity> {
        self.forget(|lease| lease.deadline <= now)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.0.values().map(|lease| lease.deadline).min()
    }

    fn forget(&mut self, is_over: impl Fn(&Lease) -> bool) -> Vec<Identity> {
        self.0.extract_if(.., |_, lease| is_over(lease)).map(|(broker, _)| broker).collect()
    }
}

//! Which brokers one node hears, and which it saw go. This is not replicated: the leader asks for it.
//!
//! A node that was paused or cut off cannot tell a broker's silence from its own deafness, so what it loses then
//! counts for nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{BrokerId, Loss, Rank, Refusal, Sighting, Sightings};

/// A longer gap between two calls of [`Liveness::tick`] means that the node did not run.
const PAUSE: Duration = Duration::from_secs(1);
/// After an outage, a connection that the broker gave up meanwhile delivers its last heartbeats and closes at once.
/// One that lasts this long is really in use.
const STEADY_AFTER: Duration = Duration::from_secs(1);
/// Beyond this many, a loss is not remembered, and its master is replaced only after a time-out.
const LOSSES_MAX: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub cluster: String,
    pub name: String,
    pub id: BrokerId,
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

pub struct Liveness {
    leases: BTreeMap<Identity, Lease>,
    /// Kept for one time-out. After that the broker may have been to another node and left it.
    losses: BTreeMap<Identity, (Loss, Instant)>,
    last_tick: Instant,
    was_connected: bool,
    started_at: Instant,
    /// The last moment at which this node was paused or cut off.
    last_outage: Option<Instant>,
}

struct Lease {
    /// Connections are numbered in the order of their opening.
    connection: u64,
    /// The first heartbeat since the last outage.
    first_heard: Option<Instant>,
    deadline: Instant,
    last_heard: Instant,
    rank: Rank,
}

impl Liveness {
    pub const TICK: Duration = Duration::from_millis(250);

    pub fn new(now: Instant) -> Self {
        let (leases, losses) = Default::default();
        Self { leases, losses, last_tick: now, was_connected: false, started_at: now, last_outage: None }
    }

    /// Ends the leases that have run out, and gives their brokers. `is_connected`: the node reaches its group.
    pub fn tick(&mut self, now: Instant, is_connected: bool) -> Vec<Identity> {
        self.notice_pause(now);
        self.last_tick = now;
        match (is_connected, self.was_connected) {
            (true, _) => self.was_connected = true,
            (false, true) => self.note_outage(now),
            // It has no connection from before, whose close could mislead it.
            (false, false) => self.started_at = now,
        }
        self.losses.retain(|_, (_, at)| now < *at + Heartbeat::DEFAULT_TIMEOUT);
        let listening_since = self.listening_since();
        let is_evidence = |lease: &Lease| lease.last_heard >= listening_since;
        self.end_leases(Loss::Expired, now, |lease| lease.deadline <= now, is_evidence)
    }

    pub fn hear(
        &mut self,
        beat: Heartbeat,
        connection: u64,
        now: Instant,
        limit: usize,
    ) -> Result<(), Refusal> {
        self.notice_pause(now);
        let held = self.leases.get(&beat.broker);
        let first_heard = held.and_then(|held| held.first_heard).or(Some(now));
        let mut lease =
            Lease { connection, first_heard, last_heard: now, deadline: now + beat.timeout, rank: beat.rank };
        match held {
            None if self.leases.len() >= limit => return Err(Refusal::Full),
            // A broker sends heartbeats from several threads, so an old one can overtake a newer.
            Some(held) if held.connection >= connection => {
                lease.connection = held.connection;
                lease.rank = Rank { priority: beat.rank.priority, ..held.rank }.max(beat.rank);
            }
            _ => {}
        }
        self.losses.remove(&beat.broker);
        self.leases.insert(beat.broker, lease);
        Ok(())
    }

    /// Ends the leases of the brokers whose latest connection this was, and gives them.
    pub fn disconnect(&mut self, connection: u64, now: Instant) -> Vec<Identity> {
        self.notice_pause(now);
        let is_settled = self.last_outage.is_none_or(|outage| now >= outage + Heartbeat::DEFAULT_TIMEOUT);
        let is_steady = |lease: &Lease| lease.first_heard.is_some_and(|first| now >= first + STEADY_AFTER);
        let is_evidence = |lease: &Lease| is_settled || is_steady(lease);
        self.end_leases(Loss::Closed, now, |lease| lease.connection == connection, is_evidence)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.leases.values().map(|lease| lease.deadline).min()
    }

    pub fn last_tick(&self) -> Instant {
        self.last_tick
    }

    pub fn listening_since(&self) -> Instant {
        self.last_outage.unwrap_or(self.started_at)
    }

    /// `clusters` gives the cluster of each broker name.
    pub fn sightings(&mut self, clusters: &BTreeMap<String, String>, now: Instant) -> Sightings {
        self.notice_pause(now);
        let of_group = |(name, cluster): (&String, &String)| {
            let identity = |id| Identity { cluster: cluster.clone(), name: name.clone(), id };
            let ids = identity(BrokerId::MIN)..=identity(BrokerId::MAX);
            // A lease that has just run out counts until the tick that ends it, which also tells the leader.
            let heard = self.leases.range(ids.clone()).filter(|(_, lease)| lease.deadline + PAUSE > now);
            let heard = heard.map(|(broker, lease)| (broker.id, Sighting::Heard(lease.rank)));
            let lost = self.losses.range(ids).map(|(broker, &(loss, _))| (broker.id, Sighting::Lost(loss)));
            (name.clone(), heard.chain(lost).collect())
        };
        let is_complete = now >= self.listening_since() + Heartbeat::DEFAULT_TIMEOUT;
        Sightings { groups: clusters.iter().map(of_group).collect(), is_complete }
    }

    fn notice_pause(&mut self, now: Instant) {
        if now > self.last_tick + PAUSE {
            self.last_tick = now;
            self.note_outage(now);
        }
    }

    fn note_outage(&mut self, now: Instant) {
        self.last_outage = Some(now);
        self.losses.clear();
        self.leases.values_mut().for_each(|lease| lease.first_heard = None);
    }

    fn end_leases(
        &mut self,
        loss: Loss,
        now: Instant,
        is_over: impl Fn(&Lease) -> bool,
        is_evidence: impl Fn(&Lease) -> bool,
    ) -> Vec<Identity> {
        let ended = self.leases.extract_if(.., |_, lease| is_over(lease)).map(|(broker, lease)| {
            if is_evidence(&lease) && self.losses.len() < LOSSES_MAX {
                self.losses.insert(broker.clone(), (loss, now));
            }
            broker
        });
        ended.collect()
    }
}

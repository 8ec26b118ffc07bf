//! Which brokers one node hears, and the last word of those that it has lost. This is not replicated.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{BrokerId, Groups, Heartbeat, Loss, Rank, Rejection, Sighting, Sightings};

/// A longer gap between two calls of [`Liveness::tick`] means that the node did not run.
const PAUSE: Duration = Duration::from_secs(1);
/// In one message. The others follow at later ticks.
const MAX_STRANGERS: usize = 250;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub cluster: String,
    pub name: String,
    pub id: BrokerId,
}

impl Identity {
    pub fn is_replica_in(&self, groups: &Groups) -> bool {
        groups
            .get(&self.name)
            .is_some_and(|group| group.cluster == self.cluster && group.replicas.contains_key(&self.id))
    }
}

pub struct Liveness {
    leases: BTreeMap<Identity, Hearing>,
    /// The last leases of replicas, with how and when they ended.
    ended: BTreeMap<Identity, (Hearing, Loss, Instant)>,
    strangers: BTreeMap<String, String>,
    last_tick: Instant,
    /// The start, or the end of the last pause.
    listening_since: Instant,
}

struct Hearing {
    /// Connections are numbered in the order of their opening.
    connection: u64,
    heartbeat: Heartbeat,
    heard_at: Instant,
}

impl Hearing {
    fn deadline(&self) -> Instant {
        self.heard_at + self.heartbeat.timeout()
    }

    fn heartbeat_at(&self, now: Instant) -> Heartbeat {
        Heartbeat { age_millis: (now - self.heard_at).as_millis() as u64, ..self.heartbeat.clone() }
    }
}

impl Liveness {
    pub const TICK: Duration = Duration::from_millis(250);

    pub fn new(now: Instant) -> Self {
        let (leases, ended, strangers) = Default::default();
        Self { leases, ended, strangers, last_tick: now, listening_since: now }
    }

    /// Ends the leases that have run out. Gives their brokers, and whether the leader has other news to
    /// look at: a heartbeat that has become overdue, or a stranger.
    pub fn tick(&mut self, now: Instant, groups: &Groups) -> (Vec<Identity>, bool) {
        self.notice_pause(now);
        self.last_tick = now;
        let mut has_news = false;
        for Hearing { heartbeat, heard_at, .. } in self.leases.values_mut() {
            let was_overdue = heartbeat.is_overdue();
            heartbeat.age_millis = (now - *heard_at).as_millis() as u64;
            has_news |= heartbeat.is_overdue() && !was_overdue;
        }
        self.ended.retain(|broker, _| broker.is_replica_in(groups));
        let mut strangers = Vec::from_iter(self.leases.keys().filter(|broker| !broker.is_replica_in(groups)));
        // So that those which never become replicas keep no others out.
        fastrand::shuffle(&mut strangers);
        let named = strangers
            .into_iter()
            .take(MAX_STRANGERS)
            .map(|broker| (broker.name.clone(), broker.cluster.clone()));
        let earlier = std::mem::replace(&mut self.strangers, named.collect());
        has_news |= self.strangers != earlier;
        (self.end_leases(Loss::Expired, now, |lease| lease.deadline() <= now), has_news)
    }

    /// Tells whether the broker was unheard until now.
    pub fn hear(
        &mut self,
        broker: Identity,
        heartbeat: Heartbeat,
        connection: u64,
        now: Instant,
        limit: usize,
    ) -> Result<bool, Rejection> {
        let mut lease = Hearing { connection, heartbeat, heard_at: now };
        match self.leases.get(&broker) {
            None if self.leases.len() >= limit => return Err(Rejection::Full),
            // A broker sends heartbeats from several threads, so an old one can overtake a newer.
            Some(held) if held.connection >= connection => {
                let rank = Rank { priority: lease.heartbeat.rank.priority, ..held.heartbeat.rank };
                lease.connection = held.connection;
                if rank > lease.heartbeat.rank {
                    (lease.heartbeat.rank, lease.heartbeat.confirm_offset) =
                        (rank, held.heartbeat.confirm_offset);
                }
            }
            _ => {}
        }
        self.ended.remove(&broker);
        Ok(self.leases.insert(broker, lease).is_none())
    }

    /// Ends the leases of the brokers whose latest connection this was, and gives them.
    pub fn disconnect(&mut self, connection: u64, now: Instant) -> Vec<Identity> {
        self.end_leases(Loss::Closed, now, |lease| lease.connection == connection)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.leases.values().map(Hearing::deadline).min()
    }

    pub fn last_tick(&self) -> Instant {
        self.last_tick
    }

    pub fn listening_since(&mut self, now: Instant) -> Instant {
        self.notice_pause(now);
        self.listening_since
    }

    /// `clusters` gives the cluster of each broker name.
    pub fn sightings(&mut self, clusters: &BTreeMap<String, String>, now: Instant) -> Sightings {
        let is_complete = now >= self.listening_since(now) + Heartbeat::DEFAULT_TIMEOUT;
        let mut sightings = Sightings { is_complete, ..Sightings::default() };
        for (name, cluster) in clusters {
            let identity = |id| Identity { cluster: cluster.clone(), name: name.clone(), id };
            let ids = identity(BrokerId::MIN)..=identity(BrokerId::MAX);
            let group = sightings.groups.entry(name.clone()).or_default();
            for (broker, lease) in self.leases.range(ids.clone()) {
                group.insert(broker.id, Sighting::Heard(lease.heartbeat_at(now)));
            }
            for (broker, (lease, loss, at)) in self.ended.range(ids) {
                sightings
                    .last_heartbeats
                    .entry(name.clone())
                    .or_default()
                    .insert(broker.id, lease.heartbeat_at(now));
                if now < *at + Heartbeat::DEFAULT_TIMEOUT {
                    group.insert(broker.id, Sighting::Lost(*loss));
                }
            }
        }
        sightings
    }

    /// The clusters of some brokers that are heard and were no replicas at the last tick, by broker name.
    pub fn strangers(&self) -> BTreeMap<String, String> {
        self.strangers.clone()
    }

    fn notice_pause(&mut self, now: Instant) {
        if now > self.last_tick + PAUSE {
            (self.last_tick, self.listening_since) = (now, now);
        }
    }

    fn end_leases(&mut self, loss: Loss, now: Instant, is_over: impl Fn(&Hearing) -> bool) -> Vec<Identity> {
        let ended = self.leases.extract_if(.., |_, lease| is_over(lease)).map(|(broker, lease)| {
            self.ended.insert(broker.clone(), (lease, loss, now));
            broker
        });
        ended.collect()
    }
}

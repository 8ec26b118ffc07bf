//! A route engine filled with a workload, driven as the server's decoder and writer drive it.

use std::sync::{Arc, RwLock};
use std::time::Duration;

use crate::bench::Workload;
use crate::config::{EngineKind, Settings};
use crate::routes::snapshot::Snapshot;
use crate::routes::{Broker, Close, ConnectionId, Origin, Reader, Registry, RouteQuery, View};
use crate::wire::body::MASTER_ID;
use crate::wire::registration::{BodyDigest, RegistrationBody};
use crate::wire::{JsonForm, version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Snapshot,
    /// The snapshot's pre-encoded data behind an `RwLock`, which the writer holds while it applies a change.
    EncodedBehindLock,
    Baseline,
}

pub struct LoadedEngine {
    registry: Registry,
    topics: Vec<Vec<u32>>,
    lookups: Lookups,
}

#[derive(Clone)]
pub struct Lookups {
    reader: Reader,
    locked: Option<Arc<RwLock<Arc<Snapshot>>>>,
    settings: Arc<Settings>,
}

impl LoadedEngine {
    /// Registers every group: its master in full, and its slave, whose topics would be ignored, without them.
    pub fn new(engine: Engine, workload: Workload) -> Self {
        let registry =
            Registry::new(if engine == Engine::Baseline { EngineKind::RwLock } else { EngineKind::Snapshot });
        let reader = registry.reader();
        let locked =
            (engine == Engine::EncodedBehindLock).then(|| Arc::new(RwLock::new(snapshot_of(&reader))));
        let lookups = Lookups { reader, locked, settings: Arc::default() };
        let mut loaded = Self { registry, topics: workload.topics_by_group(), lookups };
        for group in 0..workload.groups {
            loaded.register(group, &loaded.body(group, 0));
            loaded.register_member(group, 1, &[]);
        }
        loaded.tidy();
        loaded
    }

    pub fn lookups(&self) -> Lookups {
        self.lookups.clone()
    }

    pub fn body(&self, group: usize, revision: u64) -> Vec<u8> {
        Workload::registration_body(&self.topics[group], revision, 0)
    }

    /// Registers a group's master: from the body's bytes until readers see the result.
    pub fn register(&mut self, group: usize, body: &[u8]) {
        self.register_member(group, MASTER_ID, body);
    }

    pub fn register_member(&mut self, group: usize, id: i64, body: &[u8]) {
        let mut data = Workload::group(group);
        let address = data.broker_addrs.remove(&id).expect("a group has two members");
        let broker =
            Broker { cluster: data.cluster, name: data.broker_name, id, address, ..Broker::default() };
        let origin = Origin { connection: ConnectionId(group as u64), ..Origin::default() };
        let settings = Arc::clone(&self.lookups.settings);
        let digest = BodyDigest::of(body, version::OWN);
        if self.registry.repeat(&broker, digest, origin, &settings).is_none() {
            let body = RegistrationBody::decode(body, version::OWN, usize::MAX)
                .expect("the workload's body is valid");
            self.change(|registry| registry.register(&broker, body, Some(digest), origin, &settings))
                .expect("it is within the limits");
        }
    }

    /// Takes a group's slave away.
    pub fn unregister_slave(&mut self, group: usize) {
        let data = Workload::group(group);
        self.change(|registry| registry.unregister(&data.cluster, &data.broker_name, &data.broker_addrs[&1]));
    }

    pub fn expire_all(&mut self) {
        self.change(|registry| registry.expire(Duration::from_secs(3600)));
    }

    /// From the close of a group's connection until readers miss the group.
    pub fn remove(&mut self, group: usize) {
        self.change(|registry| registry.disconnect(ConnectionId(group as u64), Close::Plain));
    }

    /// Does all that the writer leaves for a quiet moment. No look-up may be running.
    pub fn tidy(&mut self) {
        while self.registry.tidy(Duration::MAX) {
            self.change(|_| {});
        }
        self.change(|_| {});
    }

    fn change<T>(&mut self, change: impl FnOnce(&mut Registry) -> T) -> T {
        let guard = self.lookups.locked.as_ref().map(|lock| lock.write().expect("no holder panics"));
        let outcome = change(&mut self.registry);
        self.registry.publish();
        self.registry.take_events();
        if let Some(mut held) = guard {
            *held = snapshot_of(&self.lookups.reader);
        }
        outcome
    }
}

impl Lookups {
    /// Replaces `out` with a topic's route, and says whether there is one.
    #[inline]
    pub fn look_up(&self, topic: &str, out: &mut Vec<u8>) -> bool {
        out.clear();
        let query = RouteQuery::new(topic, JsonForm::Standard, &self.settings);
        match &self.locked {
            Some(lock) => lock.read().expect("no holder panics").write_route(&query, out),
            None => self.reader.view().write_route(&query, out),
        }
    }
}

fn snapshot_of(reader: &Reader) -> Arc<Snapshot> {
    match reader.view() {
        View::Snapshot(snapshot) => Arc::clone(&snapshot),
        _ => unreachable!("the baseline has no snapshots"),
    }
}

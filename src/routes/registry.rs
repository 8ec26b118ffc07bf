//! The writer's side of the route table.

use std::sync::Arc;
use std::time::Duration;

use super::baseline::LockedStore;
use super::roster::Roster;
use super::snapshot::{SHARD_BITS, SnapshotStore};
use super::store::Store;
use super::{Accepted, Broker, ConnectionId, Event, Leases, Origin, PermEdit, Reader, Refusal};
use crate::config::{EngineKind, Settings};
use crate::wire::body::QueueData;
use crate::wire::registration::{BodyDigest, Queues, RegistrationBody, TopicTable};

/// Takes changes one at a time. Readers see each whole, at the latest after [`Registry::publish`].
pub struct Registry {
    roster: Roster,
    store: Box<dyn Store>,
    reader: Reader,
}

impl Registry {
    pub fn new(engine: EngineKind) -> Self {
        match engine {
            EngineKind::Snapshot => Self::with_shard_bits(SHARD_BITS),
            EngineKind::RwLock => {
                let store = LockedStore::default();
                Self::over(Reader::Locked(store.tables()), store)
            }
        }
    }

    /// The snapshot engine with `2^bits` shards. Tests use few, so that topics share them.
    pub fn with_shard_bits(bits: u32) -> Self {
        let store = SnapshotStore::new(bits);
        Self::over(Reader::Snapshots(store.published()), store)
    }

    fn over(reader: Reader, store: impl Store + 'static) -> Self {
        Self { roster: Roster::default(), store: Box::new(store), reader }
    }

    pub fn reader(&self) -> Reader {
        self.reader.clone()
    }

    pub fn leases(&self) -> &Arc<Leases> {
        &self.roster.leases
    }

    /// With a `digest`, the same body can later be taken by [`Registry::repeat`].
    pub fn register(
        &mut self,
        broker: &Broker,
        body: RegistrationBody,
        digest: Option<BodyDigest>,
        origin: Origin,
        settings: &Settings,
    ) -> Result<Accepted, Refusal> {
        let Broker { cluster, name, address, ha_address, zone, .. } = broker;
        check_names("clusterName", [cluster], settings)?;
        check_names("brokerName", [name], settings)?;
        check_names("brokerAddr", [address], settings)?;
        check_names("haServerAddr", ha_address, settings)?;
        check_names("__ZONE_NAME", zone, settings)?;
        check_names("a filter server", &body.filter_servers, settings)?;
        check_names("the topic of a queue mapping", body.mappings.keys(), settings)?;
        if self.roster.supplies_topics(broker) {
            self.check_topics(&body.topics, settings)?;
        }
        self.change(|roster| roster.register(broker, body, digest, origin, settings))
    }

    /// Takes a registration without its body if that changes no topic. On `None`, register it in full.
    pub fn repeat(
        &mut self,
        broker: &Broker,
        digest: BodyDigest,
        origin: Origin,
        settings: &Settings,
    ) -> Option<Accepted> {
        check_names("", broker.ha_address.iter().chain(&broker.zone), settings).ok()?;
        self.change(|roster| roster.repeat(broker, digest, origin, settings))
    }

    pub fn unregister(&mut self, cluster: &str, name: &str, address: &str) {
        self.change(|roster| roster.unregister(cluster, name, address));
    }

    /// Removes every broker whose lease is on this connection.
    pub fn disconnect(&mut self, connection: ConnectionId) {
        self.change(|roster| roster.disconnect(connection));
    }

    pub fn expire(&mut self, now: Duration) {
        self.change(|roster| roster.expire(now));
    }

    pub fn register_topic(
        &mut self,
        topic: &str,
        entries: &[QueueData],
        settings: &Settings,
    ) -> Result<(), Refusal> {
        self.check_topics(
            &entries.iter().take(1).map(|entry| (topic, Queues::from(entry))).collect(),
            settings,
        )?;
        let exists = self.store.has_topic(topic);
        self.change(|roster| roster.register_topic(topic, entries, exists));
        Ok(())
    }

    pub fn delete_topic(&mut self, topic: &str, cluster: Option<&str>) {
        self.change(|roster| roster.delete_topic(topic, cluster));
    }

    /// Gives the number of the group's topics, changed or not.
    pub fn edit_perm(&mut self, name: &str, edit: PermEdit) -> usize {
        self.change(|roster| roster.edit_perm(name, edit));
        self.store.entry_count(name)
    }

    pub fn publish(&mut self) {
        self.store.publish();
    }

    /// Does one short step of clean-up, and says whether more remains.
    pub fn tidy(&mut self) -> bool {
        self.store.tidy()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.roster.events)
    }

    fn change<T>(&mut self, rule: impl FnOnce(&mut Roster) -> T) -> T {
        let outcome = rule(&mut self.roster);
        if !self.roster.edits.is_empty() {
            self.store.apply(std::mem::take(&mut self.roster.edits));
        }
        outcome
    }

    fn check_topics(&mut self, topics: &TopicTable, settings: &Settings) -> Result<(), Refusal> {
        check_names("a topic name", topics.iter().map(|(name, _)| name), settings)?;
        if self.store.topic_count(false) + topics.count() <= settings.max_topics {
            return Ok(());
        }
        // A limit that was lowered refuses only growth, so the brokers that are there keep their leases.
        let new = topics.iter().filter(|(name, _)| !self.store.has_topic(name)).count();
        if new == 0 || self.store.topic_count(true) + new <= settings.max_topics {
            Ok(())
        } else {
            Err(Refusal::TooManyTopics)
        }
    }
}

fn check_names(
    what: &'static str,
    names: impl IntoIterator<Item: AsRef<str>>,
    settings: &Settings,
) -> Result<(), Refusal> {
    let too_long = names.into_iter().any(|name| name.as_ref().len() > settings.max_name_length);
    if too_long { Err(Refusal::NameTooLong(what)) } else { Ok(()) }
}

//! The writer's side of the route table.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::baseline::LockedStore;
use super::broker_table::BrokerTable;
use super::deletions::Deletions;
use super::drains::Drains;
use super::limits::{Returns, check_broker, check_entries, check_names, check_topics};
use super::overlay::{Overlay, RouteCopy};
use super::snapshot::{SHARD_BITS, SnapshotStore};
use super::store::{Edit, RouteStore};
use super::{
    Accepted, AddressMap, Broker, Cause, ChangeLog, Close, ConnectionId, Event, LeaseKey, Leases, Origin,
    PermEdit, Reader, Refusal,
};
use crate::config::{EngineKind, Settings};
use crate::wire::body::{MASTER_ID, QueueData};
use crate::wire::registration::{BodyDigest, QueueConfig, RegistrationBody, TopicTable};

/// Takes changes one at a time. Readers see each whole, at the latest after [`Registry::publish`].
pub struct Registry {
    brokers: BrokerTable,
    store: Box<dyn RouteStore>,
    reader: Reader,
    drains: Drains,
    deletions: Deletions,
    returns: Returns,
    overlay: Option<Overlay>,
    changes: ChangeLog,
}

impl Registry {
    pub fn new(engine: EngineKind) -> Self {
        match engine {
            EngineKind::Snapshot => Self::with_shard_bits(SHARD_BITS),
            EngineKind::RwLock => {
                let store = LockedStore::default();
                Self::over(Reader::Locked(Arc::clone(&store.tables)), store)
            }
        }
    }

    /// The snapshot engine with `2^bits` shards. Tests use few, so that topics share them.
    pub fn with_shard_bits(bits: u32) -> Self {
        let store = SnapshotStore::with_shard_bits(bits);
        Self::over(Reader::Snapshots(Arc::clone(&store.published)), store)
    }

    fn over(reader: Reader, store: impl RouteStore + 'static) -> Self {
        Self {
            brokers: BrokerTable::default(),
            store: Box::new(store),
            reader,
            drains: Drains::default(),
            deletions: Deletions::default(),
            returns: Returns::default(),
            overlay: None,
            changes: ChangeLog::default(),
        }
    }

    pub fn reader(&self) -> Reader {
        self.reader.clone()
    }

    pub fn leases(&self) -> &Arc<Leases> {
        &self.brokers.leases
    }

    pub fn drains(&self) -> &Drains {
        &self.drains
    }

    pub fn changes(&self) -> &ChangeLog {
        &self.changes
    }

    /// Shows copied routes in a new registry of the snapshot engine, for [`COPY_LIFETIME`](super::COPY_LIFETIME).
    pub fn start_warm(&mut self, copy: RouteCopy, now: Duration) {
        let (overlay, shown) = Overlay::new(copy, &self.drains, now);
        self.overlay = Some(overlay);
        self.switch_to(shown);
        self.store.publish();
    }

    /// Drops the copied brokers whose time is up, and at the end all that is left of the copy.
    pub fn expire_copy(&mut self, now: Duration) {
        self.change_copy(|overlay, events| overlay.expire(now, events));
        if let Some(overlay) = self.overlay.take_if(|overlay| now >= overlay.ends) {
            self.switch_to(overlay.registered);
            self.brokers.events.push(Event::CopyEnded);
        }
    }

    /// Follows a peer that has lost a broker. One that has registered here stays.
    pub fn drop_copied(&mut self, name: &str, address: &str) {
        self.change_copy(|overlay, events| overlay.remove(name, address, Cause::DroppedByPeer, events));
    }

    /// Follows a peer at which a broker has registered with this id.
    pub fn renumber_copied(&mut self, name: &str, address: &str, id: i64, state_version: i64) {
        self.change_copy(|overlay, _| overlay.renumber(name, address, id, state_version));
    }

    /// With a `digest`, the same body can later be taken by [`Registry::repeat`].
    pub fn register(
        &mut self,
        broker: &Broker,
        mut body: RegistrationBody,
        digest: Option<BodyDigest>,
        origin: Origin,
        settings: &Settings,
    ) -> Result<Accepted, Refusal> {
        let topic_count = body.topics.count();
        let settings = &*match self.brokers.holder(&broker.name, broker.id) {
            Some(_) => Cow::Borrowed(settings),
            None => self.returns.settings_for(broker, topic_count, settings),
        };
        check_broker(broker, &body, settings)?;
        if self.brokers.supplies_topics(broker) {
            // A slave that stands in for its master takes no writes.
            let stands_in = broker.id != MASTER_ID && broker.enable_acting_master == Some(true);
            if stands_in || self.drains.is_held(&broker.name) {
                body.topics.make_read_only();
            }
            check_topics(self.registered(), &body.topics, settings)?;
            check_entries(self.registered(), [(&*broker.name, &body.topics)].into_iter(), settings)?;
        }
        if let Some(overlay) = &self.overlay {
            if overlay.outranks(broker, body.data_version.state_version) {
                self.brokers.events.push(Event::Outranked(broker.clone()));
                return Ok(Accepted::default());
            }
            // It gets no lease, so the broker's next check of its data version leads to a full registration.
            if body.topics.count() == 1 && overlay.has_copy_of(broker) {
                self.add_to_copy(&broker.name, Some(broker.id), body, settings)?;
                return Ok(Accepted::default());
            }
        }
        let accepted = self.change(|brokers| brokers.register(broker, body, digest, origin, settings))?;
        let topic_count = topic_count.max(self.store.entry_count(&broker.name));
        self.returns
            .remember(broker, topic_count, settings, |name, id| self.brokers.holder(name, id).is_some());
        Ok(accepted)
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
        self.change(|brokers| brokers.repeat(broker, digest, origin, settings))
    }

    pub fn unregister(&mut self, cluster: &str, name: &str, address: &str) {
        self.change(|brokers| brokers.unregister(cluster, name, address));
        self.change_copy(|overlay, events| overlay.remove(name, address, Cause::Unregistered, events));
    }

    /// Ignored if its connection closed while it was queued, and the broker is back on a newer one.
    pub fn unregister_from(&mut self, origin: Origin, cluster: &str, name: &str, address: &str) {
        let lease = self.leases().get(cluster, address);
        if !(origin.closed && lease.is_some_and(|lease| lease.connection > origin.connection)) {
            self.unregister(cluster, name, address);
        }
    }

    /// Each broker whose lease is on this connection goes, or stays as its [`Contact`](super::Contact) says.
    pub fn disconnect(&mut self, connection: ConnectionId, close: Close) {
        self.change(|brokers| brokers.disconnect(connection, close));
    }

    /// Removes a broker that was asked in vain after a close, unless it has since registered on another connection.
    pub fn give_up(&mut self, key: &LeaseKey, closed: ConnectionId) {
        self.change(|brokers| brokers.give_up(key, closed));
    }

    /// Hides the brokers that have been silent for `limit`, and shows those that were heard again.
    pub fn review(&mut self, now: Duration, limit: Duration) {
        self.change(|brokers| brokers.review(now, limit));
    }

    pub fn expire(&mut self, now: Duration) {
        self.change(|brokers| brokers.expire(now));
    }

    pub fn register_topic(
        &mut self,
        topic: &str,
        entries: &[QueueData],
        settings: &Settings,
    ) -> Result<(), Refusal> {
        let mut by_group = BTreeMap::<&str, TopicTable>::new();
        for entry in entries {
            let queues = QueueConfig::from(entry);
            let queues = if self.drains.is_held(&entry.broker_name) { queues.read_only() } else { queues };
            by_group.entry(&entry.broker_name).or_default().push(topic, queues);
        }
        let once = entries.iter().take(1).map(|entry| (topic, entry.into())).collect();
        check_topics(self.registered(), &once, settings)?;
        check_entries(self.registered(), by_group.iter().map(|(&name, topics)| (name, topics)), settings)?;
        let exists = self.registered().has_topic(topic);
        self.change(|brokers| brokers.register_topic(topic, entries, exists));
        by_group.into_iter().try_for_each(|(name, topics)| {
            self.add_to_copy(name, None, RegistrationBody { topics, ..RegistrationBody::default() }, settings)
        })
    }

    pub fn delete_topic(&mut self, topic: &str, cluster: Option<&str>) {
        if self.store.has_topic(topic) {
            let spared = cluster.map(|cluster| self.brokers.groups_outside(cluster));
            self.deletions.remember(topic, spared.unwrap_or_default());
        }
        self.change(|brokers| brokers.delete_topic(topic, cluster));
        self.change_copy(|overlay, _| overlay.delete_topic(topic, cluster));
    }

    /// Gives the number of the group's topics, changed or not.
    pub fn edit_perm(&mut self, name: &str, edit: PermEdit) -> usize {
        self.change(|brokers| brokers.edit_perm(name, edit));
        self.change_copy(|overlay, _| overlay.edit_perm(name, edit));
        let count = self.store.entry_count(name);
        self.drains.record(name, edit, count);
        count
    }

    /// The groups that had a topic when they were lost, as far as they are remembered.
    pub fn last_groups(&self, topic: &str) -> Vec<Arc<str>> {
        self.store.last_groups(topic)
    }

    pub fn set_address_map(&mut self, map: Arc<AddressMap>) {
        self.change(|brokers| brokers.edits.push(Edit::SetAddressMap(map)));
    }

    pub fn publish(&mut self) {
        self.store.publish();
        self.changes.append(self.store.take_changes());
    }

    /// Does one short step of clean-up, and says whether more remains.
    pub fn tidy(&mut self) -> bool {
        self.store.tidy()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.brokers.events)
    }

    fn switch_to(&mut self, mut store: SnapshotStore) {
        let Reader::Snapshots(readers) = &self.reader else { panic!("the baseline cannot start warm") };
        store.take_over(Arc::clone(readers));
        self.store = Box::new(store);
    }

    fn change<T>(&mut self, rule: impl FnOnce(&mut BrokerTable) -> T) -> T {
        let outcome = rule(&mut self.brokers);
        let mut edits = std::mem::take(&mut self.brokers.edits);
        for edit in &mut edits {
            self.drains.enforce(edit, &mut self.brokers.events);
            self.deletions.observe(edit, &mut self.brokers.events);
        }
        if let Some(overlay) = &mut self.overlay {
            edits = overlay.absorb(edits);
        }
        if !edits.is_empty() {
            self.store.apply(edits);
        }
        outcome
    }

    fn change_copy(&mut self, rule: impl FnOnce(&mut Overlay, &mut Vec<Event>) -> Vec<Edit>) {
        if let Some(overlay) = &mut self.overlay {
            let mut edits = rule(overlay, &mut self.brokers.events);
            edits.iter_mut().for_each(|edit| self.drains.enforce(edit, &mut self.brokers.events));
            self.store.apply(edits);
        }
    }

    /// Shows the new topics of a group that has not registered yet. `id` is that of the broker that sent them.
    fn add_to_copy(
        &mut self,
        name: &str,
        id: Option<i64>,
        body: RegistrationBody,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        if self.overlay.as_ref().is_some_and(|overlay| overlay.supplies_topics(name, id)) {
            check_topics(&mut *self.store, &body.topics, settings)?;
            check_entries(&*self.store, [(name, &body.topics)].into_iter(), settings)?;
            let mappings =
                body.mappings.into_iter().filter(|(topic, _)| topic == body.topics.get(0).0).collect();
            self.change_copy(|overlay, _| overlay.add_topics(name, body.topics, mappings));
        }
        Ok(())
    }

    /// The store that the rules consult: one without copied routes.
    fn registered(&mut self) -> &mut dyn RouteStore {
        match &mut self.overlay {
            Some(overlay) => &mut overlay.registered,
            None => &mut *self.store,
        }
    }
}

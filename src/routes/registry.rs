//! The writer's side of the route table.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use super::baseline::LockedStore;
use super::broker_table::BrokerTable;
use super::deletions::Deletions;
use super::drains::Drains;
use super::limits::{Returns, check_broker, check_entries, check_names, check_topics};
use super::snapshot::{SHARD_BITS, SnapshotStore};
use super::store::{Edit, RouteStore};
use super::{
    Accepted, AddressMap, Broker, ChangeLog, Close, ConnectionId, Event, GroupOffer, LeaseKey, Leases,
    Origin, PeerWord, PermEdit, Reader, Refusal,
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
    /// By broker name: see [`GroupOffer::edition`].
    editions: HashMap<String, u64>,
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
            editions: HashMap::new(),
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

    /// What to tell a peer, in name order.
    pub fn offers(&self, now: Duration, settings: &Settings) -> Vec<GroupOffer> {
        let complete = |mut offer: GroupOffer| {
            offer.edition = self.editions.get(&offer.name).copied().unwrap_or_default();
            offer.topic_count = self.store.entry_count(&offer.name);
            offer.is_drained = self.drains.has(&offer.name);
            offer.digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&offer);
            offer
        };
        self.brokers.offers(now, settings).map(complete).collect()
    }

    /// Takes a peer's word, and follows it with those of the others. Gives a group of it that a limit kept out.
    pub fn hear(
        &mut self,
        peer: &str,
        word: PeerWord,
        now: Duration,
        settings: &Settings,
    ) -> Option<(String, Refusal)> {
        self.change(|brokers| brokers.hear(peer, word, now, settings))
    }

    /// Call it each second in which a peer does not answer.
    pub fn follow_peers(&mut self, now: Duration, settings: &Settings) {
        self.change(|brokers| brokers.follow_peers(now, settings));
    }

    /// The groups whose topics [`Registry::borrow_topics`] would take from this peer.
    pub fn wanted_from(&self, peer: &str) -> Vec<Arc<GroupOffer>> {
        self.brokers.wanted_from(peer)
    }

    /// Replaces a group's topics with a peer's, if they are still wanted.
    pub fn borrow_topics(
        &mut self,
        peer: &str,
        offer: &GroupOffer,
        mut body: RegistrationBody,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        if body.topics.count() == 0
            || !(self.brokers.lacks_topics_of(offer) || self.brokers.wants(peer, offer))
        {
            return Ok(());
        }
        self.check_topics(&offer.name, &mut body.topics, false, settings)?;
        self.change(|brokers| brokers.borrow_topics(offer, body, settings))?;
        // So that the registration that undoes the drain is a warning.
        if offer.is_drained && !settings.hold_wiped_write_perm {
            self.drains.record(&offer.name, PermEdit::WipeWrite, offer.topic_count);
        }
        Ok(())
    }

    /// For a group whose topics were taken from when it had a master.
    pub fn note_lost_master(&mut self, name: &str) {
        if self.brokers.holder(name, MASTER_ID).is_none() {
            self.change(|brokers| brokers.edit_perm(name, PermEdit::WipeWrite));
        }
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
        let supplies_topics = self.brokers.supplies_topics(broker);
        if supplies_topics {
            // A slave that stands in for its master takes no writes.
            let stands_in = broker.id != MASTER_ID && broker.enable_acting_master == Some(true);
            self.check_topics(&broker.name, &mut body.topics, stands_in, settings)?;
        }
        let confirms = supplies_topics && self.brokers.has_borrowed_topics(&broker.name);
        let (listed, edition) =
            (confirms.then(|| body.topics.clone()), self.editions.get(&broker.name).copied());
        let accepted = self.change(|brokers| brokers.register(broker, body, digest, origin, settings))?;
        if let Some(listed) = listed.filter(|_| self.editions.get(&broker.name).copied() != edition) {
            self.brokers.confirm_topics(
                &broker.name,
                &listed,
                self.store.entry_count(&broker.name),
                origin.now,
            );
        }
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
        check_topics(&mut *self.store, &once, settings)?;
        check_entries(&*self.store, by_group.iter().map(|(&name, topics)| (name, topics)), settings)?;
        let exists = self.store.has_topic(topic);
        self.change(|brokers| brokers.register_topic(topic, entries, exists));
        Ok(())
    }

    pub fn delete_topic(&mut self, topic: &str, cluster: Option<&str>) {
        if self.store.has_topic(topic) {
            let spared = cluster.map(|cluster| self.brokers.groups_outside(cluster));
            self.deletions.remember(topic, spared.unwrap_or_default());
        }
        self.brokers.delete_topic(topic, cluster, |name| self.store.has_entry(topic, name));
        self.apply_edits();
    }

    /// Gives the number of the group's topics, changed or not.
    pub fn edit_perm(&mut self, name: &str, edit: PermEdit) -> usize {
        self.change(|brokers| brokers.edit_perm(name, edit));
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

    /// Does one short step of clean-up, and says whether more remains. See [`RouteStore::tidy`].
    pub fn tidy(&mut self, quiet_for: Duration) -> bool {
        self.store.tidy(quiet_for)
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.brokers.events)
    }

    /// Also makes the topics read-only, if asked to or if the group's drain is held.
    fn check_topics(
        &mut self,
        name: &str,
        topics: &mut TopicTable,
        is_read_only: bool,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        if is_read_only || self.drains.is_held(name) {
            topics.make_read_only();
        }
        check_topics(&mut *self.store, topics, settings)?;
        check_entries(&*self.store, [(name, &*topics)].into_iter(), settings)
    }

    fn change<T>(&mut self, rule: impl FnOnce(&mut BrokerTable) -> T) -> T {
        let outcome = rule(&mut self.brokers);
        self.apply_edits();
        outcome
    }

    fn apply_edits(&mut self) {
        let mut edits = std::mem::take(&mut self.brokers.edits);
        for edit in &mut edits {
            self.drains.enforce(edit, &mut self.brokers.events);
            self.deletions.observe(edit, &mut self.brokers.events);
            for name in edit.groups_with_new_topics() {
                *self.editions.entry_ref(name).or_default() = fastrand::u64(1..);
            }
            if let Edit::RemoveGroup(name) = edit {
                self.editions.remove(name);
            }
        }
        if !edits.is_empty() {
            self.store.apply(edits);
        }
    }
}

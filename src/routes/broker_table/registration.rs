//! Registration: `RouteInfoManager.registerBroker`, but with every check ahead of the first change.

use std::sync::Arc;

use super::mappings::Announced;
use super::{AppliedBody, BrokerTable};
use crate::config::Settings;
use crate::routes::lease::{Lease, LeaseKey};
use crate::routes::store::Edit;
use crate::routes::{Accepted, Broker, Cause, Claim, Event, Origin, Refusal};
use crate::wire::body::MASTER_ID;
use crate::wire::registration::{BodyDigest, RegistrationBody};

impl BrokerTable {
    pub fn register(
        &mut self,
        broker: &Broker,
        body: RegistrationBody,
        digest: Option<BodyDigest>,
        origin: Origin,
        settings: &Settings,
    ) -> Result<Accepted, Refusal> {
        let previous = self.leases.get(&broker.cluster, &broker.address);
        let holder = self.holder(&broker.name, broker.id);
        let holder_lease = holder.and_then(|key| self.leases.get(&key.cluster, &key.address));
        if previous.iter().chain(&holder_lease).any(|lease| is_superseded(origin, lease)) {
            return Ok(Accepted::default());
        }
        if self.is_outranked(broker, body.data_version.state_version) {
            self.drop_lease_if_unused(&broker.into());
            self.events.push(Event::Outranked(broker.clone()));
            return Ok(Accepted::default());
        }
        let is_lent = holder_lease.as_ref().is_some_and(|lease| lease.is_lent());
        let first = holder.is_none() || is_lent;
        // An incremental registration must not be taken for a full one.
        if first && body.topics.count() == 1 {
            if holder != Some(&broker.into()) {
                return Err(Refusal::SingleTopic);
            }
            // It stays lent, so its next check of its data version leads to a full registration.
            if self.supplies_topics(broker) {
                self.check_mappings(&broker.name, &body.mappings, true, settings)?;
                self.place_topics(&broker.name, body, true, false);
            }
            return Ok(self.accepted(broker));
        }
        if self.is_full_for(broker, settings) {
            return Err(Refusal::TooManyBrokers);
        }
        let supplies_topics = self.supplies_topics(broker);
        let overwrite =
            first || previous.as_ref().is_none_or(|lease| lease.data_version != body.data_version);
        if supplies_topics {
            self.check_mappings(&broker.name, &body.mappings, overwrite, settings)?;
        }

        if let Some((old, lease)) =
            holder.filter(|old| old.address != broker.address && !is_lent).zip(holder_lease)
            && lease.data_version.state_version >= body.data_version.state_version
        {
            let old = Claim { broker: old.clone(), connection: lease.connection };
            let new = Claim { broker: broker.into(), connection: origin.connection };
            self.events.push(Event::Displaced { name: broker.name.clone(), id: broker.id, old, new });
        }
        self.admit(broker, Lease::new(broker, &body, digest, origin, settings));
        let had_filter_servers = previous.as_ref().map_or(&[][..], |lease| &lease.filter_servers);
        if had_filter_servers != body.filter_servers {
            self.groups_by_lease.get(&broker.into()).iter().for_each(|name| self.emit_group(name));
        }
        if supplies_topics {
            let state = self.groups.get_mut(&broker.name).expect("the broker was admitted");
            state.last_applied = digest.map(|digest| AppliedBody::new(digest, settings));
            state.topics.are_known = true;
            // A body with one topic is incremental, and says nothing of the others.
            let remove_others = settings.delete_topic_with_broker_registration
                && body.mappings.is_empty()
                && body.topics.count() != 1;
            self.place_topics(&broker.name, body, overwrite, remove_others);
        }
        Ok(self.accepted(broker))
    }

    /// Takes a registration whose body is known by its digest alone, or gives `None` if it has to be read.
    pub fn repeat(
        &mut self,
        broker: &Broker,
        digest: BodyDigest,
        origin: Origin,
        settings: &Settings,
    ) -> Option<Accepted> {
        let lease = self.leases.get(&broker.cluster, &broker.address)?;
        let in_place = self.holder(&broker.name, broker.id) == Some(&broker.into());
        if !in_place || lease.digest != Some(digest) || is_superseded(origin, &lease) {
            return None;
        }
        if self.supplies_topics(broker)
            && self.groups[&broker.name].last_applied != Some(AppliedBody::new(digest, settings))
        {
            return None;
        }
        let body = RegistrationBody {
            data_version: lease.data_version,
            filter_servers: lease.filter_servers.clone(),
            ..RegistrationBody::default()
        };
        self.admit(broker, Lease::new(broker, &body, Some(digest), origin, settings));
        Some(self.accepted(broker))
    }

    /// The master's topics count, or without one those of the lowest slave, unless it is a 4.x broker.
    pub fn supplies_topics(&self, broker: &Broker) -> bool {
        let members = self.groups.get(&broker.name).into_iter().flat_map(|state| &state.members);
        let lowest =
            members.filter(|(_, member)| member.address != broker.address).all(|(&id, _)| broker.id <= id);
        broker.id == MASTER_ID || (broker.enable_acting_master.is_some() && lowest)
    }

    pub fn holder(&self, name: &str, id: i64) -> Option<&LeaseKey> {
        self.groups.get(name)?.members.get(&id)
    }

    pub(super) fn is_full_for(&self, broker: &Broker, settings: &Settings) -> bool {
        let needs_lease = self.leases.get(&broker.cluster, &broker.address).is_none();
        needs_lease && self.leases.count() >= settings.max_brokers
            || !self.groups.contains_key(&broker.name) && self.groups.len() >= settings.max_brokers
    }

    pub(super) fn check_mappings(
        &self,
        group: &str,
        mappings: &Announced,
        overwrite: bool,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        let most = settings.max_queue_mappings.max(self.mappings.count);
        if self.mappings.count_with(group, mappings, overwrite) > most {
            Err(Refusal::TooManyMappings)
        } else {
            Ok(())
        }
    }

    /// The lease of a member of `broker`'s group, unless another broker name has since taken its address.
    fn lease_in_group_of(&self, broker: &Broker, member: &LeaseKey) -> Option<Arc<Lease>> {
        self.leases.get(&broker.cluster, &member.address).filter(|lease| lease.broker_name == broker.name)
    }

    /// A master that was deposed while cut off must not take id 0 back from its successor.
    fn is_outranked(&self, broker: &Broker, state_version: i64) -> bool {
        self.holder(&broker.name, broker.id)
            .filter(|holder| holder.address != broker.address)
            .and_then(|holder| self.lease_in_group_of(broker, holder))
            .is_some_and(|lease| lease.data_version.state_version > state_version)
    }

    pub(super) fn admit(&mut self, broker: &Broker, lease: Lease) {
        let (key, is_lent) = (LeaseKey::from(broker), lease.is_lent());
        let was_lent = self.leases.get(&key.cluster, &key.address).is_some_and(|lease| lease.is_lent());
        self.put_lease(&key, lease);
        if was_lent && !is_lent {
            // Whoever was lent at this address under another name is gone, and would live on the new lease.
            for name in self.groups_by_lease.get(&key).iter().filter(|name| **name != broker.name) {
                self.remove_member(name, &key.address, Cause::NeverRegistered);
            }
        }
        let state = self.groups.entry(broker.name.clone()).or_default();
        let lowest_before = state.lowest_id().unwrap_or(MASTER_ID);
        state.enable_acting_master = broker.enable_acting_master == Some(true);
        state.zone.clone_from(&broker.zone);
        let is_new = state.members.get(&broker.id) != Some(&key);
        if is_new {
            // An address has one id, so a slave that becomes the master gives up its old one.
            let replaced =
                |&id: &i64, member: &mut LeaseKey| id == broker.id || member.address == broker.address;
            for (_, member) in state.members.extract_if(.., replaced) {
                self.groups_by_lease.remove(&member, &broker.name);
            }
            self.groups_by_lease.insert(key.clone(), broker.name.clone());
            state.members.insert(broker.id, key);
        }
        if is_lent && is_new {
            self.events.push(Event::Lent { name: broker.name.clone(), address: broker.address.clone() });
        } else if !is_lent && (is_new || was_lent) {
            self.events.push(Event::Joined(broker.clone()));
        }
        if broker.id < lowest_before {
            self.events.extend(state.lowest_id_notice(None, broker.ha_address.clone()));
        }
        self.emit_group(&broker.name);
    }

    pub(super) fn place_topics(
        &mut self,
        group: &str,
        body: RegistrationBody,
        overwrite: bool,
        remove_others: bool,
    ) {
        let RegistrationBody { topics, mappings, .. } = body;
        let mapped = if remove_others { self.mappings.topics(group) } else { Vec::new() };
        if !mapped.is_empty() {
            let kept: hashbrown::HashSet<&str> = topics.iter().map(|(name, _)| name).collect();
            for topic in mapped.iter().filter(|topic| !kept.contains(topic.as_str())) {
                self.mappings.remove(group, topic, &mut self.edits);
            }
        }
        self.mappings.put(group, mappings, overwrite, &mut self.edits);
        self.edits.push(Edit::PlaceTopics { group: group.to_owned(), topics, overwrite, remove_others });
    }

    fn accepted(&self, broker: &Broker) -> Accepted {
        let master = self.holder(&broker.name, MASTER_ID).filter(|_| broker.id != MASTER_ID);
        let lease = master.and_then(|master| self.lease_in_group_of(broker, master));
        master.zip(lease).map_or_else(Accepted::default, |(master, lease)| Accepted {
            master_address: Some(master.address.clone()),
            master_ha_address: lease.ha_address.clone(),
        })
    }
}

/// Whether the broker has since registered on another connection. If this late request took the lease back, the
/// close of its connection would remove a live broker.
fn is_superseded(origin: Origin, lease: &Lease) -> bool {
    let is_older = lease.connection < origin.connection && !lease.contact().is_connected();
    origin.closed && lease.connection != origin.connection && !is_older
}

impl AppliedBody {
    fn new(digest: BodyDigest, settings: &Settings) -> Self {
        Self { digest, delete_with_registration: settings.delete_topic_with_broker_registration }
    }
}

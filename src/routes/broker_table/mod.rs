//! The rules of upstream's `RouteInfoManager`: who is in which group, and whose topics count.
//!
//! The broker table holds no topics. It checks a request in full, then changes itself and leaves [`Edit`]s for the store.

mod admin;
mod departure;
mod index;
mod lent_topics;
mod loans;
mod mappings;
mod registration;
mod suspicion;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::index::Index;
use self::lent_topics::TopicOrigin;
use self::loans::Peers;
use self::mappings::MappingTable;
use super::group::Group;
use super::lease::{Lease, LeaseKey, Leases};
use super::store::Edit;
use super::{ConnectionId, Event, LowestIdNotice, Turn};
use crate::wire::body::BrokerData;
use crate::wire::registration::BodyDigest;

#[derive(Default)]
pub struct BrokerTable {
    groups: BTreeMap<String, GroupEntry>,
    mappings: MappingTable,
    pub leases: Arc<Leases>,
    /// The brokers of one container share a connection.
    leases_by_connection: Index<ConnectionId, LeaseKey>,
    /// One address may register under several broker names.
    groups_by_lease: Index<LeaseKey, String>,
    peers: Peers,
    pub edits: Vec<Edit>,
    pub events: Vec<Event>,
}

#[derive(Default)]
struct GroupEntry {
    /// By broker id. Each has a lease.
    members: BTreeMap<i64, LeaseKey>,
    enable_acting_master: bool,
    zone: Option<String>,
    last_applied: Option<AppliedBody>,
    topics: TopicOrigin,
    shown: Option<Arc<Group>>,
}

/// The last body whose topics were applied. While no one edits them, applying it again would change nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
struct AppliedBody {
    digest: BodyDigest,
    delete_with_registration: bool,
}

impl BrokerTable {
    pub fn groups_outside(&self, cluster: &str) -> Vec<Arc<Group>> {
        let shown = self.groups.values().filter_map(|state| state.shown.clone());
        shown.filter(|group| !group.clusters.contains(cluster)).collect()
    }

    /// Brings the readers' view of a group up to date. An unchanged group costs no edit.
    fn emit_group(&mut self, name: &str) {
        let Some(state) = self.groups.get_mut(name) else { return };
        let group = state.describe(name, &self.leases);
        if state.shown.as_deref() != Some(&group) {
            self.edits.push(Edit::PutGroup(Arc::clone(state.shown.insert(Arc::new(group)))));
        }
    }

    fn put_lease(&mut self, key: &LeaseKey, mut lease: Lease) {
        let previous = self.leases.get(&key.cluster, &key.address);
        if previous.as_ref().is_none_or(|previous| previous.connection != lease.connection) {
            previous.as_ref().inspect(|previous| self.leases_by_connection.remove(&previous.connection, key));
            self.leases_by_connection.insert(lease.connection, key.clone());
        }
        let was_hidden = previous.as_ref().is_some_and(|previous| previous.contact().is_hidden);
        self.carry_contact(key, previous.as_deref(), &mut lease);
        let is_hidden = lease.contact().is_hidden;
        self.leases.insert(key.clone(), lease);
        if was_hidden != is_hidden {
            self.report(key, if is_hidden { Turn::Hidden } else { Turn::HeardAgain });
        }
    }

    fn drop_lease(&mut self, key: &LeaseKey) {
        if let Some(connection) = self.leases.remove(key) {
            self.leases_by_connection.remove(&connection, key);
        }
    }

    fn drop_lease_if_unused(&mut self, key: &LeaseKey) {
        if !self.groups_by_lease.contains(key) {
            self.drop_lease(key);
        }
    }
}

impl GroupEntry {
    fn lowest_id(&self) -> Option<i64> {
        self.members.keys().next().copied()
    }

    fn describe(&self, name: &str, leases: &Leases) -> Group {
        let clusters = || self.members.values().map(|member| &member.cluster);
        // A group keeps its first cluster for as long as a member is in it.
        let first = self.shown.as_ref().map(|shown| &shown.data.cluster);
        let cluster = clusters().find(|&cluster| Some(cluster) == first).or_else(|| clusters().next());
        let filter_servers = self.members.values().filter_map(|LeaseKey { cluster, address }| {
            let lease = leases.get(cluster, address)?;
            (!lease.filter_servers.is_empty()).then(|| (address.clone(), lease.filter_servers.clone()))
        });
        let hidden = self.members.values().filter(|LeaseKey { cluster, address }| {
            leases.get(cluster, address).is_some_and(|lease| lease.contact().is_hidden)
        });
        Group {
            hidden: hidden.map(|member| member.address.clone()).collect(),
            data: BrokerData {
                broker_addrs: self.members.iter().map(|(&id, member)| (id, member.address.clone())).collect(),
                broker_name: name.to_owned(),
                cluster: cluster.cloned().unwrap_or_default(),
                enable_acting_master: self.enable_acting_master,
                zone_name: self.zone.clone(),
            },
            clusters: clusters().cloned().collect(),
            filter_servers: filter_servers.collect(),
        }
    }

    /// `chooseBrokerAddrsToNotify`: a newcomer with the lowest id knows already, unless it is alone.
    fn lowest_id_notice(&self, offline_address: Option<String>, ha_address: Option<String>) -> Option<Event> {
        let (&lowest_id, lowest) = self.members.first_key_value()?;
        let skipped = usize::from(offline_address.is_none() && self.members.len() > 1);
        Some(Event::LowestIdChanged(LowestIdNotice {
            lowest_id,
            lowest_address: lowest.address.clone(),
            offline_address,
            ha_address,
            recipients: self.members.values().skip(skipped).map(|member| member.address.clone()).collect(),
        }))
    }
}

//! The rules of upstream's `RouteInfoManager`: who is in which group, and whose topics count.
//!
//! The broker table holds no topics. It checks a request in full, then changes itself and leaves [`Edit`]s for the store.

mod admin;
mod departure;
mod registration;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::group::Group;
use super::lease::{LeaseKey, Leases};
use super::store::Edit;
use super::{Event, LowestIdNotice};
use crate::wire::body::{BrokerData, QueueMapping};
use crate::wire::registration::BodyDigest;

#[derive(Default)]
pub struct BrokerTable {
    groups: BTreeMap<String, GroupState>,
    pub leases: Arc<Leases>,
    pub edits: Vec<Edit>,
    pub events: Vec<Event>,
}

#[derive(Default)]
struct GroupState {
    /// By broker id. Each has a lease.
    members: BTreeMap<i64, LeaseKey>,
    enable_acting_master: bool,
    zone: Option<String>,
    /// By topic.
    mappings: BTreeMap<String, QueueMapping>,
    last_applied: Option<AppliedBody>,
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

    fn emit_mappings(&mut self, topics: impl IntoIterator<Item = String>) {
        for topic in topics {
            let mappings = self.groups.values().filter_map(|state| state.mappings.get(&topic));
            let mappings = mappings.map(|mapping| (mapping.bname.clone(), mapping.clone())).collect();
            self.edits.push(Edit::SetMappings { topic, mappings });
        }
    }

    /// One address may register under several broker names.
    fn groups_using(&self, key: &LeaseKey) -> Vec<String> {
        let using =
            self.groups.iter().filter(|(_, state)| state.members.values().any(|member| member == key));
        using.map(|(name, _)| name.clone()).collect()
    }

    fn drop_lease_if_unused(&self, key: &LeaseKey) {
        if self.groups_using(key).is_empty() {
            self.leases.remove(key);
        }
    }
}

impl GroupState {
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
        Group {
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

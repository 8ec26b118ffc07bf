//! Routes copied from other servers, shown until the brokers have had time to register.
//!
//! For that time there are two stores. The *registered* one gets the broker table's edits as they are, and nobody reads
//! it. The *shown* one starts as the copy, and gets those edits laid over it. At the deadline the first takes the
//! place of the second, so the server is then exactly where a cold start would have led.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::routes::snapshot::SnapshotStore;
use crate::routes::store::{Edit, RouteStore};
use crate::routes::{Broker, Cause, CopiedMember, Drains, Event, Group, PermEdit};
use crate::wire::body::QueueMapping;
use crate::wire::packed_routes::PackedRoutes;
use crate::wire::registration::TopicTable;

/// A broker registers at least every 60 s, whatever its settings.
pub const COPY_LIFETIME: Duration = Duration::from_secs(90);

/// What other servers know.
#[derive(Default)]
pub struct RouteCopy {
    pub groups: Vec<Group>,
    /// The routes of each peer, with the groups whose topics are taken from it.
    pub routes: Vec<(PackedRoutes, BTreeSet<String>)>,
}

pub struct Overlay {
    pub registered: SnapshotStore,
    pub ends: Duration,
    next_expiry: Duration,
    /// By broker name.
    groups: BTreeMap<String, Layers>,
    /// By topic, the broker names of the copied mappings that no registered one has replaced.
    mappings: BTreeMap<String, BTreeSet<String>>,
}

struct Layers {
    /// Only what no broker has confirmed or contradicted yet.
    copied: Group,
    registered: Option<Arc<Group>>,
}

/// Each method gives the edits for the shown store.
impl Overlay {
    /// Also gives the shown store.
    pub fn new(copy: RouteCopy, drains: &Drains, now: Duration) -> (Self, SnapshotStore) {
        let (mut shown, mut mappings) = (SnapshotStore::default(), BTreeMap::<_, BTreeSet<_>>::new());
        shown.apply(copy.groups.iter().map(|group| Edit::PutGroup(Arc::new(group.clone()))).collect());
        for (routes, names) in copy.routes {
            shown.load(&routes, |name, queues| {
                names.contains(name).then(|| if drains.is_held(name) { queues.read_only() } else { queues })
            });
            for (topic, by_name) in routes.mappings {
                for (name, mapping) in by_name.into_iter().filter(|(name, _)| names.contains(name)) {
                    mappings.entry(topic.clone()).or_default().insert(name.clone());
                    shown.apply(vec![set_mapping(&topic, name, Some(mapping))]);
                }
            }
        }
        let groups = copy
            .groups
            .into_iter()
            .map(|copied| (copied.name().to_owned(), Layers { copied, registered: None }));
        let (registered, ends) = (SnapshotStore::default(), now + COPY_LIFETIME);
        (Self { registered, ends, next_expiry: now, groups: groups.collect(), mappings }, shown)
    }

    /// Takes the broker table's edits.
    pub fn absorb(&mut self, edits: Vec<Edit>) -> Vec<Edit> {
        self.registered.apply(edits.clone());
        edits.into_iter().flat_map(|edit| self.lay_over(edit)).collect()
    }

    /// Takes away a member if it is only copied.
    pub fn remove(&mut self, name: &str, address: &str, cause: Cause, events: &mut Vec<Event>) -> Vec<Edit> {
        let forget = |layers: &mut Layers| {
            for (id, address) in layers.copied.data.broker_addrs.extract_if(.., |_, copied| copied == address)
            {
                events.push(Event::Left { name: name.to_owned(), id, address, cause });
            }
        };
        self.change_group(name, forget).unwrap_or_default()
    }

    /// Gives a copied member another id, unless that is registered here or held in a later state version.
    pub fn renumber(&mut self, name: &str, address: &str, id: i64, state_version: i64) -> Vec<Edit> {
        let Some(Layers { copied: group, registered }) = self.groups.get(name) else { return Vec::new() };
        let is_taken = registered.as_ref().is_some_and(|group| group.data.broker_addrs.contains_key(&id))
            || group.copied.get(&id).is_some_and(|holder| holder.state_version > state_version);
        let old = group.data.broker_addrs.iter().find(|&(&old, copied)| copied == address && old != id);
        let Some((&old, _)) = old.filter(|_| !is_taken) else { return Vec::new() };
        let member = CopiedMember { state_version, ..group.copied[&old] };
        let change = |Layers { copied: group, .. }: &mut Layers| {
            group.data.broker_addrs.remove(&old);
            group.data.broker_addrs.insert(id, address.to_owned());
            group.copied.insert(id, member);
        };
        self.change_group(name, change).unwrap_or_default()
    }

    /// A member that a peer had copied too has only the rest of its time.
    pub fn expire(&mut self, now: Duration, events: &mut Vec<Event>) -> Vec<Edit> {
        if now < self.next_expiry {
            return Vec::new();
        }
        let (mut overdue, mut next_expiry) = (Vec::new(), self.ends);
        for (name, Layers { copied: group, .. }) in &self.groups {
            for (id, member) in &group.copied {
                if member.expires <= now {
                    overdue.push((name.clone(), group.data.broker_addrs[id].clone()));
                } else {
                    next_expiry = next_expiry.min(member.expires);
                }
            }
        }
        self.next_expiry = next_expiry;
        overdue
            .iter()
            .flat_map(|(name, address)| self.remove(name, address, Cause::NeverRegistered, events))
            .collect()
    }

    /// Whether the copied holder of the id that a broker claims is its successor.
    pub fn outranks(&self, broker: &Broker, state_version: i64) -> bool {
        self.copied_member(broker).is_some_and(|(address, member)| {
            *address != broker.address && member.state_version > state_version
        })
    }

    pub fn has_copy_of(&self, broker: &Broker) -> bool {
        self.copied_member(broker).is_some_and(|(address, _)| *address == broker.address)
    }

    fn copied_member(&self, broker: &Broker) -> Option<(&String, &CopiedMember)> {
        let group = &self.groups.get(&broker.name)?.copied;
        group.data.broker_addrs.get(&broker.id).zip(group.copied.get(&broker.id))
    }

    /// Whether a group's topics are still the copied ones.
    pub fn supplies_topics(&self, name: &str, id: Option<i64>) -> bool {
        let Some(layers) = self.groups.get(name) else { return false };
        layers.awaits_lowest_member() && (id.is_none() || id == lowest_id(&layers.copied))
    }

    /// Adds to a group's copied topics.
    pub fn add_topics(
        &mut self,
        name: &str,
        topics: TopicTable,
        mappings: BTreeMap<String, QueueMapping>,
    ) -> Vec<Edit> {
        let mut edits =
            vec![Edit::PlaceTopics { group: name.to_owned(), topics, overwrite: true, remove_others: false }];
        for (topic, mapping) in mappings {
            edits.push(set_mapping(&topic, name.to_owned(), Some(mapping)));
            self.mappings.entry(topic).or_default().insert(name.to_owned());
        }
        edits
    }

    pub fn edit_perm(&mut self, name: &str, edit: PermEdit) -> Vec<Edit> {
        let change = || Edit::ChangePerm { group: name.to_owned(), edit };
        let stands_in = |group: &Group| group.data.enable_acting_master && !group.has_master();
        let group = self.groups.get(name).map(Layers::merged);
        Vec::from_iter(
            group.filter(|group| !(stands_in(group) && edit == PermEdit::Restore)).map(|_| change()),
        )
    }

    pub fn delete_topic(&mut self, topic: &str, cluster: Option<&str>) -> Vec<Edit> {
        let is_meant = |group: &Group| cluster.is_none_or(|cluster| group.clusters.contains(cluster));
        let meant = self.groups.iter().filter(|(_, layers)| is_meant(&layers.copied));
        let groups: Vec<_> = meant.map(|(name, _)| name.clone()).collect();
        let mut edits = Vec::new();
        if let Some(names) = self.mappings.get_mut(topic) {
            edits.extend(groups.iter().filter_map(|name| Some(set_mapping(topic, names.take(name)?, None))));
        }
        edits.push(Edit::RemoveTopic { topic: topic.to_owned(), groups });
        edits
    }

    fn lay_over(&mut self, edit: Edit) -> Vec<Edit> {
        let replacement = match &edit {
            Edit::PutGroup(group) => self.change_group(group.name(), |layers| layers.confirm(group)),
            Edit::RemoveGroup(name) => self.change_group(name, |layers| layers.registered = None),
            // A slave that registers before its master takes the group for masterless, and makes it read-only.
            Edit::PlaceTopics { group, .. } | Edit::ChangePerm { group, .. } => {
                self.groups.get(group).is_some_and(Layers::awaits_lowest_member).then(Vec::new)
            }
            Edit::SetMapping { topic, broker_name, .. } => {
                self.mappings.get_mut(topic).map(|names| names.remove(broker_name));
                None
            }
            Edit::RemoveTopic { .. } | Edit::SetAddressMap(_) => None,
        };
        replacement.unwrap_or_else(|| vec![edit])
    }

    /// `None` for a group that was not copied.
    fn change_group(&mut self, name: &str, change: impl FnOnce(&mut Layers)) -> Option<Vec<Edit>> {
        let layers = self.groups.get_mut(name)?;
        let had_master = layers.merged().has_master();
        change(layers);
        let Group { data, copied, .. } = &mut layers.copied;
        copied.retain(|id, _| data.broker_addrs.contains_key(id));
        let group = layers.merged();
        if group.data.broker_addrs.is_empty() {
            self.groups.remove(name);
            let remapped = self.mappings.iter_mut();
            let remapped =
                remapped.filter_map(|(topic, names)| Some(set_mapping(topic, names.take(name)?, None)));
            return Some(remapped.chain([Edit::RemoveGroup(name.to_owned())]).collect());
        }
        // As in the broker table, a slave that stands in for its master takes no writes.
        let stands_in = had_master && !group.has_master() && group.data.enable_acting_master;
        let wipe = stands_in.then(|| Edit::ChangePerm { group: name.to_owned(), edit: PermEdit::WipeWrite });
        Some([Edit::PutGroup(Arc::new(group))].into_iter().chain(wipe).collect())
    }
}

impl Layers {
    /// A registered member replaces the copied one of its id, and the one at its address.
    fn confirm(&mut self, group: &Arc<Group>) {
        let members = &group.data.broker_addrs;
        self.copied.data.broker_addrs.retain(|id, address| {
            !members.contains_key(id) && !members.values().any(|member| member == address)
        });
        self.registered = Some(Arc::clone(group));
    }

    fn awaits_lowest_member(&self) -> bool {
        let registered = self.registered.as_deref().and_then(lowest_id);
        lowest_id(&self.copied).is_some_and(|copied| registered.is_none_or(|registered| copied < registered))
    }

    fn merged(&self) -> Group {
        let mut group = self.registered.as_deref().unwrap_or(&self.copied).clone();
        group.copied.clone_from(&self.copied.copied);
        for (&id, address) in &self.copied.data.broker_addrs {
            group.data.broker_addrs.insert(id, address.clone());
            group.hidden.extend(self.copied.hidden.get(address).cloned());
            if let Some(servers) = self.copied.filter_servers.get(address) {
                group.filter_servers.insert(address.clone(), servers.clone());
            }
        }
        let members = &group.data.broker_addrs;
        group.filter_servers.retain(|address, _| members.values().any(|member| member == address));
        group.hidden.retain(|address| members.values().any(|member| member == address));
        group
    }
}

fn lowest_id(group: &Group) -> Option<i64> {
    group.data.broker_addrs.keys().next().copied()
}

fn set_mapping(topic: &str, broker_name: String, mapping: Option<QueueMapping>) -> Edit {
    Edit::SetMapping { topic: topic.to_owned(), broker_name, mapping: mapping.map(Arc::new) }
}

//! `routeEngine=rwlock`: upstream's design. Plain maps stand behind one lock, and each look-up encodes its reply.
//!
//! It is the yardstick of the benchmarks and the model of the property tests, so it is kept simple but not slow:
//! it has the same hasher as the snapshots, and encodes from borrowed data straight into the output buffer.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use hashbrown::{HashMap, HashSet};
use serde::Serialize;

use super::changes::Changes;
use super::group::Group;
use super::query::TopicEntries;
use super::store::{Edit, RouteStore};
use super::{AddressMap, RouteQuery, TopicFilter};
use crate::wire::body::{BrokerData, QueueMapping};
use crate::wire::registration::QueueConfig;

/// A topic's queues by broker name.
type Entries = BTreeMap<Arc<str>, QueueConfig>;

#[derive(Default)]
pub struct Tables {
    pub(super) generation: u64,
    pub(super) group_generation: u64,
    pub(super) groups: BTreeMap<String, Arc<Group>>,
    topics: HashMap<String, Entries>,
    mappings: HashMap<String, BTreeMap<String, Arc<QueueMapping>>>,
    /// By broker name.
    entry_counts: HashMap<String, usize>,
    pair_count: usize,
    pub(super) address_map: Arc<AddressMap>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct BorrowedRoute<'a> {
    broker_datas: Vec<Cow<'a, BrokerData>>,
    filter_server_table: BTreeMap<Cow<'a, str>, &'a Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_topic_conf: Option<&'a str>,
    queue_datas: Vec<BorrowedQueueData<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic_queue_mapping_by_broker: Option<&'a BTreeMap<String, Arc<QueueMapping>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BorrowedQueueData<'a> {
    broker_name: &'a str,
    perm: i32,
    read_queue_nums: i32,
    topic_sys_flag: i32,
    write_queue_nums: i32,
}

impl Tables {
    pub(super) fn write_route(&self, query: &RouteQuery, out: &mut Vec<u8>) -> bool {
        let Some(entries) = self.topics.get(query.topic) else { return false };
        let (map, network) = (&self.address_map, query.network(&self.address_map));
        let mut route = BorrowedRoute {
            order_topic_conf: query.order_topic_conf,
            topic_queue_mapping_by_broker: self.mappings.get(query.topic),
            ..BorrowedRoute::default()
        };
        let acting = |group: &Group, queues: QueueConfig| {
            if query.acting_master && !queues.is_writable() { group.with_acting_master() } else { None }
        };
        let in_zone = || {
            self.resolve(entries).filter(|&(group, queues)| {
                query.zone.is_none_or(|zone| group.serves_zone(zone, acting(group, queues).is_some()))
            })
        };
        for (group, queues) in in_zone() {
            let mut data = acting(group, queues).map_or(Cow::Borrowed(&group.data), Cow::Owned);
            if !group.hidden.is_empty()
                && query.hides(in_zone(), route.topic_queue_mapping_by_broker.is_some())
            {
                if group.is_wholly_hidden() {
                    continue;
                }
                data = Cow::Owned(group.without_hidden(&data));
            }
            route.broker_datas.push(map.broker_data(network, data));
            for (address, servers) in &group.filter_servers {
                route.filter_server_table.entry(map.address(network, address)).or_insert(servers);
            }
            route.queue_datas.push(BorrowedQueueData {
                broker_name: group.name(),
                perm: queues.perm,
                read_queue_nums: queues.read,
                topic_sys_flag: queues.sys_flag,
                write_queue_nums: queues.write,
            });
        }
        query.form.write(&route, out);
        true
    }

    pub(super) fn routes(&self, filter: &TopicFilter) -> impl Iterator<Item = (&str, impl TopicEntries<'_>)> {
        let admitted = self.topics.iter().filter(|(_, entries)| filter.admits(self.resolve(entries)));
        admitted.map(|(name, entries)| (name.as_str(), self.resolve(entries)))
    }

    /// For those who read in pages, all topics are in one shard.
    pub(super) fn shard_count(&self) -> usize {
        1
    }

    pub(super) fn routes_in(
        &self,
        _shard: usize,
        filter: &TopicFilter,
    ) -> impl Iterator<Item = (&str, impl TopicEntries<'_>)> {
        self.routes(filter)
    }

    pub(super) fn static_topics_in(&self, _shard: usize) -> impl Iterator<Item = &str> {
        self.mappings.keys().map(String::as_str)
    }

    pub(super) fn groups_of(&self, topic: &str) -> impl Iterator<Item = &str> {
        self.topics.get(topic).into_iter().flat_map(Entries::keys).map(|name| &**name)
    }

    fn resolve<'a>(&'a self, entries: &'a Entries) -> impl TopicEntries<'a> {
        entries.iter().map(|(name, &queues)| (&*self.groups[&**name], queues))
    }

    fn apply(&mut self, edit: Edit, changes: &mut Changes) {
        edit.note_in(changes);
        match edit {
            Edit::PutGroup(group) => {
                self.group_generation = self.generation;
                self.groups.insert(group.name().to_owned(), group);
            }
            Edit::RemoveGroup(group) => {
                self.group_generation = self.generation;
                self.groups.remove(&group);
                self.remove_entries(&group, changes, |_| true);
                self.entry_counts.remove(&group);
            }
            Edit::PlaceTopics { group, topics, overwrite, remove_others } => {
                if remove_others {
                    let kept: HashSet<&str> = topics.iter().map(|(name, _)| name).collect();
                    self.remove_entries(&group, changes, |topic| !kept.contains(topic));
                }
                let entry_count = self.entry_counts.entry_ref(&group).or_default();
                let group = Arc::<str>::from(group);
                for (topic, queues) in topics.iter() {
                    let entries = self.topics.entry_ref(topic).or_default();
                    match entries.get_mut(&group) {
                        Some(held) if overwrite && *held != queues => *held = queues,
                        Some(_) => continue,
                        None => {
                            entries.insert(Arc::clone(&group), queues);
                            *entry_count += 1;
                            self.pair_count += 1;
                        }
                    }
                    changes.note_topic(topic);
                }
            }
            Edit::RemoveTopic { topic, groups } => {
                let Some(entries) = self.topics.get_mut(&topic) else { return };
                for group in groups.iter().filter(|&group| entries.remove(&**group).is_some()) {
                    *self.entry_counts.entry_ref(group).or_default() -= 1;
                    self.pair_count -= 1;
                }
                if entries.is_empty() {
                    self.topics.remove(&topic);
                }
            }
            Edit::ChangePerm { group, edit } => {
                for queues in self.topics.values_mut().filter_map(|entries| entries.get_mut(&*group)) {
                    *queues = edit.apply(*queues);
                }
            }
            Edit::SetAddressMap(map) => (self.address_map, self.group_generation) = (map, self.generation),
            Edit::SetMapping { topic, broker_name, mapping } => {
                let mappings = self.mappings.entry_ref(&topic).or_default();
                match mapping {
                    Some(mapping) => mappings.insert(broker_name, mapping),
                    None => mappings.remove(&broker_name),
                };
                if mappings.is_empty() {
                    self.mappings.remove(&topic);
                }
            }
        }
    }

    fn remove_entries(&mut self, group: &str, changes: &mut Changes, from: impl Fn(&str) -> bool) {
        let entry_count = self.entry_counts.entry_ref(group).or_default();
        self.topics.retain(|topic, entries| {
            if from(topic) && entries.remove(group).is_some() {
                *entry_count -= 1;
                self.pair_count -= 1;
                changes.note_topic(topic);
            }
            !entries.is_empty()
        });
    }
}

#[derive(Default)]
pub struct LockedStore {
    pub tables: Arc<RwLock<Tables>>,
    changes: Changes,
}

pub(super) fn read(tables: &RwLock<Tables>) -> RwLockReadGuard<'_, Tables> {
    tables.read().unwrap_or_else(PoisonError::into_inner)
}

impl RouteStore for LockedStore {
    fn apply(&mut self, edits: Vec<Edit>) {
        let mut tables = self.tables.write().unwrap_or_else(PoisonError::into_inner);
        tables.generation += 1;
        edits.into_iter().for_each(|edit| tables.apply(edit, &mut self.changes));
    }

    fn has_topic(&self, topic: &str) -> bool {
        read(&self.tables).topics.contains_key(topic)
    }

    fn has_entry(&self, topic: &str, group: &str) -> bool {
        read(&self.tables).topics.get(topic).is_some_and(|entries| entries.contains_key(group))
    }

    fn entry_count(&self, group: &str) -> usize {
        read(&self.tables).entry_counts.get(group).copied().unwrap_or(0)
    }

    fn topic_count(&mut self, _exact: bool) -> usize {
        read(&self.tables).topics.len()
    }

    fn pair_count(&self) -> usize {
        read(&self.tables).pair_count
    }

    fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }
}

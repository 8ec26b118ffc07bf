//! The readers' side of the route table.

use std::borrow::Cow;
use std::sync::{Arc, RwLock};

use arc_swap::{ArcSwap, Guard};
use hashbrown::HashMap;

use super::baseline::{Tables, read};
use super::group::Group;
use super::snapshot::{FoundTopic, FoundTopics, Snapshot};
use super::{AddressMap, ClientAddress, RouteQuery, TopicFilter};
use crate::wire::body::{ClusterInfo, Route};
use crate::wire::json;
use crate::wire::packed_routes::PackedRoutes;

#[derive(Clone)]
pub enum Reader {
    Snapshots(Arc<ArcSwap<Snapshot>>),
    Locked(Arc<RwLock<Tables>>),
}

impl Reader {
    /// Hold a view only briefly: it keeps its snapshot alive.
    #[inline]
    pub fn view(&self) -> View<'_> {
        match self {
            Self::Snapshots(published) => View::Snapshot(published.load()),
            Self::Locked(tables) => View::Locked(tables),
        }
    }
}

/// The baseline takes its lock for each question, as upstream does.
pub enum View<'a> {
    Snapshot(Guard<Arc<Snapshot>>),
    Locked(&'a RwLock<Tables>),
}

/// Puts a question that both stores answer under the same name.
macro_rules! on_store {
    ($view:expr, |$store:ident| $question:expr) => {
        match $view {
            View::Snapshot($store) => $question,
            View::Locked(tables) => {
                let $store = read(tables);
                $question
            }
        }
    };
}

impl View<'_> {
    /// Appends a topic's route as JSON, or appends nothing and says that there is none.
    #[inline]
    pub fn write_route(&self, query: &RouteQuery, out: &mut Vec<u8>) -> bool {
        on_store!(self, |store| store.write_route(query, out))
    }

    /// What a client would read from [`View::write_route`].
    pub fn route(&self, query: &RouteQuery) -> Option<Route> {
        let mut body = Vec::new();
        self.write_route(query, &mut body).then(|| json::parse(&body).expect("a route reads back"))
    }

    /// Finds several topics at once, so that their cache misses overlap. The baseline finds each under its lock.
    #[inline]
    pub fn find_all<'a, 't>(&'a self, topics: impl Iterator<Item = &'t str>, found: &mut FoundTopics<'a>) {
        match self {
            Self::Snapshot(snapshot) => snapshot.find_all(topics, found),
            Self::Locked(_) => found.extend(topics.map(|_| FoundTopic::default())),
        }
    }

    /// What [`View::write_found`] would write, if that is at hand.
    #[inline(always)]
    pub fn ready_route(&self, topic: FoundTopic, query: &RouteQuery) -> Option<&[u8]> {
        if let Self::Snapshot(snapshot) = self { snapshot.ready_route(topic, query) } else { None }
    }

    /// [`View::write_route`] for a topic that [`View::find_all`] has found in this view.
    #[inline]
    pub fn write_found(&self, topic: FoundTopic, query: &RouteQuery, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Snapshot(snapshot) => snapshot.write_found(topic, query, out),
            Self::Locked(tables) => read(tables).write_route(query, out),
        }
    }

    /// Visits topics in no particular order.
    pub fn for_each_topic(&self, filter: &TopicFilter, visit: impl FnMut(&str)) {
        on_store!(self, |store| store.routes(filter).map(|(topic, _)| topic).for_each(visit))
    }

    /// In no particular order.
    pub fn topics(&self, filter: &TopicFilter) -> Vec<String> {
        on_store!(self, |store| store.routes(filter).map(|(topic, _)| topic.to_owned()).collect())
    }

    /// In name order.
    pub fn groups(&self) -> Vec<Arc<Group>> {
        match self {
            Self::Snapshot(snapshot) => snapshot.groups().cloned().collect(),
            Self::Locked(tables) => read(tables).groups.values().cloned().collect(),
        }
    }

    pub fn group(&self, name: &str) -> Option<Arc<Group>> {
        match self {
            Self::Snapshot(snapshot) => snapshot.group(name).cloned(),
            Self::Locked(tables) => read(tables).groups.get(name).cloned(),
        }
    }

    /// Visits the names of the groups that have a topic.
    pub fn for_each_group_of(&self, topic: &str, visit: impl FnMut(&str)) {
        on_store!(self, |store| store.groups_of(topic).for_each(visit))
    }

    /// A topic stays in its shard for as long as the server runs, so a long list can be read in pages of shards.
    pub fn shard_count(&self) -> usize {
        on_store!(self, |store| store.shard_count())
    }

    pub fn for_each_topic_in(&self, shard: usize, filter: &TopicFilter, visit: impl FnMut(&str)) {
        on_store!(self, |store| store.routes_in(shard, filter).map(|(topic, _)| topic).for_each(visit))
    }

    /// The topics of the `wanted` groups, from one shard on until they fill `bytes`. Also gives the next shard.
    pub fn pack(
        &self,
        from: usize,
        bytes: usize,
        wanted: impl Fn(&str) -> bool,
    ) -> (PackedRoutes, Option<usize>) {
        let (mut packed, mut indexes, mut own) = (PackedRoutes::default(), HashMap::new(), Vec::new());
        let mut shards = from..self.shard_count();
        while packed.bytes() < bytes
            && let Some(shard) = shards.next()
        {
            let static_topics: Vec<_> = on_store!(self, |store| {
                for (topic, entries) in store.routes_in(shard, &TopicFilter::All) {
                    own.clear();
                    for (group, queues) in entries {
                        let add = || wanted(group.name()).then(|| packed.add_placement(group.name(), queues));
                        // A group is known by its address in memory, which is quicker to hash than its name.
                        own.extend(*indexes.entry((std::ptr::from_ref(group), queues)).or_insert_with(add));
                    }
                    packed.push(topic, &own);
                }
                store.static_topics_in(shard).map(str::to_owned).collect()
            });
            // A snapshot has mappings only in encoded form.
            for topic in static_topics {
                let route = self.route(&RouteQuery::plain(&topic)).unwrap_or_default();
                let mappings = route.topic_queue_mapping_by_broker.into_iter();
                packed.add_mappings(topic, mappings.filter(|(name, _)| wanted(name)).collect());
            }
        }
        (packed, shards.next())
    }

    pub fn has_route(&self, topic: &str) -> bool {
        on_store!(self, |store| store.groups_of(topic).next().is_some())
    }

    pub fn address_map(&self) -> Arc<AddressMap> {
        on_store!(self, |store| Arc::clone(&store.address_map))
    }

    pub fn cluster_info(&self, client: ClientAddress) -> ClusterInfo {
        let (mut info, map) = (ClusterInfo::default(), self.address_map());
        let network = map.network_of(client);
        for group in self.groups() {
            for cluster in &group.clusters {
                info.cluster_addr_table.entry(cluster.clone()).or_default().insert(group.name().to_owned());
            }
            info.broker_addr_table.insert(
                group.name().to_owned(),
                map.broker_data(network, Cow::Borrowed(&group.data)).into_owned(),
            );
        }
        info
    }

    /// Equal in two views only if they show the same groups and have the same address map.
    pub fn group_generation(&self) -> u64 {
        on_store!(self, |store| store.group_generation)
    }

    /// Equal in two views only if they show the same table.
    pub fn generation(&self) -> u64 {
        on_store!(self, |store| store.generation)
    }
}

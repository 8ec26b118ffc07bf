//! Assembling a route from its pieces.

use std::collections::BTreeSet;
use std::iter::once;

use arrayvec::ArrayVec;

use super::Snapshot;
use super::groups::variant;
use super::mappings::Mappings;
use super::pieces::copy;
use super::placement::PlacementId;
use super::records::Key;
use super::shard::Shard;
use super::topics::FIND_BATCH;
use crate::routes::{Group, RouteQuery};

/// It is filled in place, since moving it would cost a lone look-up more than its probe.
pub type FoundTopics<'a> = ArrayVec<FoundTopic<'a>, FIND_BATCH>;

/// What a snapshot has of a topic: nothing, if it has no such topic.
#[derive(Clone, Copy, Default)]
pub struct FoundTopic<'a> {
    /// The ids of its record.
    pub(super) stored: &'a [PlacementId],
    pub(super) mappings: Option<&'a Mappings>,
}

impl<'a> FoundTopic<'a> {
    #[inline(always)]
    fn new(shard: &'a Shard, key: Key, stored: &'a [PlacementId]) -> Self {
        Self { stored, mappings: shard.mappings.as_ref().and_then(|by_topic| by_topic.get(key.name)) }
    }
}

impl Snapshot {
    /// Appends a topic's route as JSON, or appends nothing and says that there is none.
    #[inline]
    pub fn write_route(&self, query: &RouteQuery, out: &mut Vec<u8>) -> bool {
        let (shard, key) = self.topics.locate(query.topic);
        let shard = &self.topics.shards[shard];
        let topic = FoundTopic::new(shard, key, shard.ids(key));
        self.ready_route(topic, query).map(|body| copy(body, out)).is_some()
            || self.write_found(topic, query, out)
    }

    #[inline]
    pub(in crate::routes) fn find_all<'a, 't>(
        &'a self,
        topics: impl Iterator<Item = &'t str>,
        found: &mut FoundTopics<'a>,
    ) {
        let keys = topics.map(|topic| self.topics.locate(topic));
        self.topics.find_all(keys, |shard, key, stored| found.push(FoundTopic::new(shard, key, stored)));
    }

    #[inline]
    pub(in crate::routes) fn write_found(
        &self,
        topic: FoundTopic,
        query: &RouteQuery,
        out: &mut Vec<u8>,
    ) -> bool {
        let (ids, mappings) = (self.lists.of(topic.stored), topic.mappings);
        if !ids.iter().any(|&id| self.groups.is_live(id)) {
            return false;
        }
        let has_hidden =
            self.groups.has_hidden && ids.iter().any(|&id| self.groups.with_hidden(id).is_some());
        if has_hidden || query.zone.is_some() {
            self.write_part(topic, has_hidden, query, out);
        } else {
            self.assemble(once(ids), mappings, false, query, out);
        }
        true
    }

    /// A route without the groups of other zones, and without hidden brokers.
    fn write_part(&self, topic: FoundTopic, has_hidden: bool, query: &RouteQuery, out: &mut Vec<u8>) {
        let (ids, mappings) = (self.lists.of(topic.stored), topic.mappings);
        let is_elsewhere = |&id: &_| query.zone.is_some_and(|zone| !self.serves_zone(id, zone, query));
        let in_zone = ids.chunks(1).filter(|id| !is_elsewhere(&id[0])).flat_map(|id| self.entries(id));
        let hides = has_hidden && query.hides(in_zone, mappings.is_some());
        let is_hidden = |id| hides && self.groups.with_hidden(id).is_some_and(Group::is_wholly_hidden);
        self.assemble(ids.split(|id| is_elsewhere(id) || is_hidden(*id)), mappings, hides, query, out);
    }

    fn serves_zone(&self, id: PlacementId, zone: &str, query: &RouteQuery) -> bool {
        self.groups.of(id).is_some_and(|encoded| {
            encoded.group.serves_zone(zone, query.acting_master && encoded.with_acting_master(id).is_some())
        })
    }

    /// `shown` gives the parts of a topic's ids that the route has.
    #[inline]
    fn assemble<'a>(
        &self,
        shown: impl Iterator<Item = &'a [PlacementId]> + Clone,
        mappings: Option<&Mappings>,
        hides: bool,
        query: &RouteQuery,
        out: &mut Vec<u8>,
    ) {
        let variant = variant(query.network(&self.address_map), query.form);
        out.extend_from_slice(br#"{"brokerDatas":["#);
        write_list(out, |out| {
            for ids in shown.clone() {
                self.groups.write_broker_data(ids, variant, query.acting_master, hides, out);
            }
        });
        out.extend_from_slice(br#"],"filterServerTable":{"#);
        if self.groups.has_filter_servers {
            write_list(out, |out| self.write_filter_servers(shown.clone().flatten(), query, out));
        }
        if let Some(conf) = query.order_topic_conf {
            out.extend_from_slice(br#"},"orderTopicConf":"#);
            query.form.write(conf, out);
            out.extend_from_slice(br#","queueDatas":["#);
        } else {
            out.extend_from_slice(br#"},"queueDatas":["#);
        }
        write_list(out, |out| shown.for_each(|ids| self.groups.write_queue_data(ids, out)));
        if let Some(mappings) = mappings {
            out.extend_from_slice(br#"],"topicQueueMappingByBroker":{"#);
            write_list(out, |out| mappings.write(query.form, out));
            out.extend_from_slice(b"}}");
        } else {
            out.extend_from_slice(b"]}");
        }
    }

    /// Only old 4.x brokers have filter servers, so they are encoded on demand.
    #[cold]
    fn write_filter_servers<'a>(
        &self,
        ids: impl Iterator<Item = &'a PlacementId>,
        query: &RouteQuery,
        out: &mut Vec<u8>,
    ) {
        let (network, mut written) = (query.network(&self.address_map), BTreeSet::new());
        for (address, servers) in
            ids.filter_map(|&id| Some(&self.groups.of(id)?.group.filter_servers)).flatten()
        {
            let address = self.address_map.address(network, address);
            // An address may be in two groups, but a key may not stand twice.
            if written.insert(address.clone()) {
                query.form.write(&address, out);
                out.push(b':');
                query.form.write(servers, out);
                out.push(b',');
            }
        }
    }
}

/// Drops the comma behind the last item. Reading it back first would wait for the copy to finish.
#[inline]
fn write_list(out: &mut Vec<u8>, write_items: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write_items(out);
    if out.len() > start {
        out.pop();
    }
}

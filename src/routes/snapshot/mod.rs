//! The route table as immutable snapshots of pre-encoded pieces.
//!
//! ```text
//! topics   name -> a list; and a static topic's mappings, as JSON
//! lists    number -> placement ids, in broker-name order
//! groups   id -> a group and its placements, as JSON; or nothing, once the group is dead
//! ready    number -> the whole route of a list that many topics share
//! ```
//!
//! **A reader** loads the current snapshot, probes one shard, and takes the ready route or copies two encoded pieces
//! for each id.
//!
//! **The writer** edits a draft that shares all its parts with the published snapshot, copies a part before it first
//! changes it, and publishes with one pointer swap. A change to a group or to its write permission builds that
//! group's page anew and touches no topic. So does its death: it leaves its page, readers skip its ids, and a later
//! sweep takes them out of the shards. An id is reused only when no topic has it.
//!
//! **Neither waits for the other.** A reader keeps the snapshot that it loaded, whole. The writer keeps each replaced
//! snapshot until no reader has it, so the cost of freeing one never falls to a worker.

mod grid;
mod group_table;
mod groups;
mod lists;
mod mappings;
mod pages;
mod pieces;
mod placement;
mod placing;
mod ready;
mod records;
mod reply;
mod shard;
mod store;
mod swept;
mod topics;

use std::sync::Arc;

use self::groups::Groups;
use self::lists::Lists;
use self::placement::PlacementId;
use self::ready::ReadyRoutes;
use self::records::Key;
pub use self::reply::{FoundTopic, FoundTopics};
pub(super) use self::store::SnapshotStore;
pub use self::topics::FIND_BATCH;
pub(super) use self::topics::SHARD_BITS;
use self::topics::Topics;
use super::group::Group;
use super::query::TopicEntries;
use super::{AddressMap, TopicFilter};

#[derive(Clone, Default)]
pub struct Snapshot {
    pub(super) generation: u64,
    /// The last generation in which a group came, went or changed.
    pub(super) group_generation: u64,
    pub(super) address_map: Arc<AddressMap>,
    topics: Topics,
    lists: Lists,
    groups: Groups,
    ready: ReadyRoutes,
}

impl Snapshot {
    fn ids(&self, topic: &str) -> &[PlacementId] {
        let (shard, key) = self.topics.locate(topic);
        self.lists.of(self.topics.shards[shard].ids(key))
    }

    fn lists_in(&self, shard: usize) -> impl Iterator<Item = (Key<'_>, &[PlacementId])> {
        self.topics.shards[shard].records().map(|record| (record.key, self.lists.of(record.ids)))
    }

    fn entries<'a>(&'a self, ids: &'a [PlacementId]) -> impl TopicEntries<'a> {
        ids.iter().filter_map(|&id| self.groups.of(id).map(|encoded| (&*encoded.group, encoded.queues(id))))
    }

    pub(super) fn routes(&self, filter: &TopicFilter) -> impl Iterator<Item = (&str, impl TopicEntries<'_>)> {
        (0..self.shard_count()).flat_map(move |shard| self.routes_in(shard, filter))
    }

    pub(super) fn shard_count(&self) -> usize {
        self.topics.shard_count
    }

    pub(super) fn routes_in(
        &self,
        shard: usize,
        filter: &TopicFilter,
    ) -> impl Iterator<Item = (&str, impl TopicEntries<'_>)> {
        let topics = self.lists_in(shard).filter(move |(_, ids)| filter.admits(self.entries(ids)));
        topics.map(|(key, ids)| (text(key.name), self.entries(ids)))
    }

    pub(super) fn static_topics_in(&self, shard: usize) -> impl Iterator<Item = &str> {
        self.topics.shards[shard].mappings.iter().flat_map(|by_topic| by_topic.keys()).map(|name| text(name))
    }

    /// In name order.
    pub(super) fn groups(&self) -> impl Iterator<Item = &Arc<Group>> {
        self.groups.iter()
    }

    pub(super) fn group(&self, name: &str) -> Option<&Arc<Group>> {
        self.groups.named(name)
    }

    pub(super) fn groups_of(&self, topic: &str) -> impl Iterator<Item = &str> {
        self.entries(self.ids(topic)).map(|(group, _)| group.name())
    }
}

fn text(name: &[u8]) -> &str {
    str::from_utf8(name).expect("names are stored from strings")
}

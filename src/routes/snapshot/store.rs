//! The writer's side of the snapshots: edit a draft, publish it, free what it replaced.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use hashbrown::HashSet;

use super::Snapshot;
use super::group_table::GroupTable;
use super::lists::{ListTable, MAX_LISTS};
use super::placement::{GroupId, PlacementId, group_of};
use super::records::Scratch;
use super::swept::SweptTopics;
use super::topics::SHARD_BITS;
use crate::routes::changes::Changes;
use crate::routes::store::{Edit, RouteStore};
use crate::wire::body::QueueMapping;
use crate::wire::registration::{QueueConfig, TopicTable};

/// One step of tidying reads about so many topics, or twice as many ids.
const STEP_TOPICS: usize = 8 << 10;

/// How long the table must have been quiet before routes are made ready, and before shards are settled. Settling may
/// copy the whole table, so it does not come between the registrations of a fleet.
const READY_AFTER: Duration = Duration::from_millis(200);
const SETTLE_AFTER: Duration = Duration::from_millis(800);

#[derive(Default)]
pub(in crate::routes) struct SnapshotStore {
    pub(super) draft: Snapshot,
    pub(super) groups: GroupTable,
    pub(super) lists: ListTable,
    /// Topics in the shards, unswept ones included.
    pub(super) record_count: usize,
    pub(super) unpublished: bool,
    pub(super) changes: Changes,
    /// The sweep that is under way has yet to visit the shards below this.
    unswept: usize,
    /// Since the last change, the shards below this have not been settled.
    unsettled: usize,
    lacks_ready_routes: bool,
    swept: SweptTopics,
    pub(super) scratch: Scratch,
    pub published: Arc<ArcSwap<Snapshot>>,
    retired: Vec<Arc<Snapshot>>,
}

impl SnapshotStore {
    pub fn with_shard_bits(bits: u32) -> Self {
        let mut store = Self::default();
        store.draft.topics.shard_count = 1 << bits;
        store.lists.limit = MAX_LISTS >> (SHARD_BITS - bits);
        store
    }

    fn apply_one(&mut self, edit: Edit) {
        edit.note_in(&mut self.changes);
        // Topics often turn out unchanged, so for them `edit_lists` sets this.
        self.unpublished |= !matches!(edit, Edit::PlaceTopics { .. } | Edit::RemoveTopic { .. });
        if matches!(edit, Edit::PutGroup(_) | Edit::RemoveGroup(_) | Edit::SetAddressMap(_)) {
            self.draft.group_generation = self.draft.generation + 1;
        }
        match edit {
            Edit::PutGroup(group) => {
                if self.groups.is_out_of_ids() {
                    self.sweep_all();
                }
                self.groups.put(group);
            }
            Edit::RemoveGroup(name) => self.groups.remove(&name),
            Edit::PlaceTopics { group, topics, overwrite, remove_others } => {
                let group = self.group_id(&group);
                self.place_topics(group, &topics, overwrite);
                if remove_others {
                    self.keep_only(group, &topics);
                }
            }
            Edit::RemoveTopic { topic, groups } => {
                let groups: HashSet<_> = groups.iter().map(|name| self.group_id(name)).collect();
                self.displace(vec![self.draft.topics.locate(&topic)], |_, group| groups.contains(&group));
            }
            Edit::ChangePerm { group, edit } => self.groups.edit_perm(self.group_id(&group), edit),
            Edit::SetAddressMap(map) => {
                self.draft.address_map = map;
                self.groups.publish_all_again();
            }
            Edit::SetMapping { topic, broker_name, mapping } => {
                self.set_mapping(&topic, &broker_name, mapping.as_deref());
            }
        }
    }

    fn group_id(&self, name: &str) -> GroupId {
        self.groups.id(name).expect("a group is put before an edit names it")
    }

    fn set_mapping(&mut self, topic: &str, broker_name: &str, mapping: Option<&QueueMapping>) {
        let (shard, _) = self.draft.topics.locate(topic);
        let held = &mut self.draft.topics.shards[shard].mappings;
        let by_topic = Arc::make_mut(held.get_or_insert_default());
        let mappings = by_topic.entry(topic.as_bytes().into()).or_default();
        mappings.set(broker_name, mapping);
        if mappings.is_empty() {
            by_topic.remove(topic.as_bytes());
        }
        held.take_if(|by_topic| by_topic.is_empty());
    }

    fn sweep_all(&mut self) {
        self.unswept = self.draft.topics.shard_count;
        while self.unswept > 0 {
            self.sweep_step();
        }
    }

    fn sweep_step(&mut self) {
        if self.groups.dead_count() == 0 {
            self.unswept = 0;
        }
        let (old, mut topics, mut ids_read) = (self.draft.clone(), Vec::new(), 0);
        let is_dead = |id: &PlacementId| self.groups.is_dead(group_of(*id));
        while self.unswept > 0 && ids_read < 2 * STEP_TOPICS {
            self.unswept -= 1;
            for (key, ids) in old.lists_in(self.unswept) {
                topics.extend(ids.iter().any(is_dead).then_some((self.unswept, key)));
                if ids.iter().all(is_dead) {
                    self.swept.remember(key.name, self.groups.name(group_of(ids[0])));
                }
                ids_read += ids.len();
            }
        }
        // No route changes, so no watch needs to know.
        let changes = self.take_changes();
        self.displace(topics, GroupTable::is_dead);
        self.changes = changes;
    }

    fn settle_step(&mut self) {
        let (shards, mut copied) = (&mut self.draft.topics.shards, 0);
        while self.unsettled > 0 && copied < STEP_TOPICS {
            self.unsettled -= 1;
            if !shards[self.unsettled].is_settled() {
                copied += shards[self.unsettled].settle(&mut self.scratch);
            }
        }
        self.swap();
    }

    fn swap(&mut self) {
        self.retired.push(self.published.swap(Arc::new(self.draft.clone())));
        self.free_retired();
    }

    /// The swap turned every reader's borrow into a count, and no new reader can reach a retired snapshot.
    fn free_retired(&mut self) {
        self.retired.retain(|snapshot| Arc::strong_count(snapshot) > 1);
    }
}

impl RouteStore for SnapshotStore {
    fn apply(&mut self, edits: Vec<Edit>) {
        edits.into_iter().for_each(|edit| self.apply_one(edit));
    }

    fn has_topic(&self, topic: &str) -> bool {
        !self.draft.ids(topic).iter().all(|&id| self.groups.is_dead(group_of(id)))
    }

    fn has_entry(&self, topic: &str, group: &str) -> bool {
        self.groups.id(group).is_some_and(|group| self.groups.is_in(self.draft.ids(topic), group, &mut 0))
    }

    fn entry_count(&self, group: &str) -> usize {
        self.groups.id(group).map_or(0, |group| self.groups.topic_count(group))
    }

    fn topic_count(&mut self, exact: bool) -> usize {
        if exact {
            self.sweep_all();
        }
        self.record_count
    }

    fn pair_count(&self) -> usize {
        self.groups.live_pairs
    }

    fn placement_count(&self) -> usize {
        self.groups.placement_count
    }

    fn new_placements(&self, group: &str, topics: &TopicTable, exact: bool) -> Option<usize> {
        if !exact {
            return self.groups.has_room(group, topics.count()).then_some(topics.count());
        }
        let mut configs = HashSet::<QueueConfig>::new();
        topics.iter().for_each(|(_, queues)| _ = configs.insert(queues));
        self.groups.has_room(group, configs.len()).then(|| self.groups.new_placements(group, &configs))
    }

    fn last_groups(&self, topic: &str) -> Vec<Arc<str>> {
        let unswept =
            self.draft.ids(topic).iter().map(|&id| group_of(id)).filter(|&group| self.groups.is_dead(group));
        let names: Vec<_> = unswept.map(|group| Arc::clone(self.groups.name(group))).collect();
        if names.is_empty() { self.swept.last_group(topic).into_iter().cloned().collect() } else { names }
    }

    fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    fn publish(&mut self) {
        if !std::mem::take(&mut self.unpublished) {
            return self.free_retired();
        }
        self.draft.generation += 1;
        self.groups.publish(&mut self.draft.groups, &self.draft.address_map);
        (self.draft.ready, self.lacks_ready_routes) = (Arc::default(), true);
        self.unsettled = self.draft.shard_count();
        self.swap();
    }

    fn tidy(&mut self, quiet_for: Duration) -> bool {
        if self.unswept == 0 && self.groups.is_worth_sweeping() {
            self.unswept = self.draft.topics.shard_count;
        }
        if self.unswept > 0 {
            self.sweep_step();
        }
        self.publish();
        if self.unswept > 0 || self.groups.is_worth_sweeping() {
            return true;
        }
        // These two change no route, so the generation stays.
        if quiet_for >= READY_AFTER && std::mem::take(&mut self.lacks_ready_routes) {
            self.draft.ready = self.draft.ready_routes(&self.lists.by_use());
            self.swap();
        }
        let may_settle = quiet_for >= SETTLE_AFTER;
        if may_settle && self.unsettled > 0 {
            self.settle_step();
        }
        may_settle && self.unsettled > 0 || !self.retired.is_empty()
    }
}

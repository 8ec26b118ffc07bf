//! The writer's table of groups, dead ones included: their placements, and how many topics have each.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use slab::Slab;

use super::groups::{EncodedGroup, Groups, Placements};
use super::pieces::encode;
use super::placement::{
    GroupId, MAX_GROUPS, MAX_PLACEMENTS_OF_GROUP, PlacementId, group_of, number_of, placement_id,
};
use crate::routes::group::Group;
use crate::routes::{AddressMap, PermEdit};
use crate::wire::JsonForm;
use crate::wire::registration::QueueConfig;

/// A sweep reads the whole table, so it waits until it has about this share of it to remove.
const SWEEP_AT_ONE_IN: usize = 8;

#[derive(Default)]
struct GroupEntry {
    name: Arc<str>,
    /// `None` once it is dead.
    group: Option<Arc<Group>>,
    topic_count: usize,
    /// By number.
    placements: Slab<Placement>,
    /// An edit in place can make two placements equal; this then names one of them.
    numbers: HashMap<QueueConfig, usize>,
    /// `None` if the placements have changed since they were published.
    encoded: Option<Placements>,
    /// By shard, a digest of the topics and queues that were last placed there. Any other edit empties it.
    placed: Vec<u64>,
}

struct Placement {
    queues: QueueConfig,
    topic_count: usize,
}

impl GroupEntry {
    fn encode(&mut self, id: GroupId, map: &AddressMap) -> Option<Arc<EncodedGroup>> {
        let placements = self.encoded.get_or_insert_with(|| {
            let end = self.placements.iter().next_back().map_or(0, |(last, _)| last + 1);
            let configs =
                (0..end).map(|number| self.placements.get(number).map(|placement| placement.queues));
            let with_piece =
                |queues: QueueConfig| (queues, encode(&queues.on(&self.name), JsonForm::Standard));
            configs.map(|queues| queues.map(with_piece)).collect()
        });
        Some(Arc::new(EncodedGroup::new(id, self.group.clone()?, Arc::clone(placements), map)))
    }
}

#[derive(Default)]
pub(super) struct GroupTable {
    groups: Slab<GroupEntry>,
    /// Of the live groups.
    ids: HashMap<Arc<str>, GroupId>,
    unpublished: BTreeSet<Arc<str>>,
    /// Pairs of a topic and a live group.
    pub live_pairs: usize,
    dead_pairs: usize,
    /// Of the live groups.
    pub placement_count: usize,
}

impl GroupTable {
    pub fn id(&self, name: &str) -> Option<GroupId> {
        self.ids.get(name).copied()
    }

    pub fn name(&self, group: GroupId) -> &Arc<str> {
        &self.groups[group].name
    }

    pub fn topic_count(&self, group: GroupId) -> usize {
        self.groups[group].topic_count
    }

    pub fn is_dead(&self, group: GroupId) -> bool {
        self.groups[group].group.is_none()
    }

    pub fn dead_count(&self) -> usize {
        self.groups.len() - self.ids.len()
    }

    pub fn is_worth_sweeping(&self) -> bool {
        self.dead_pairs * SWEEP_AT_ONE_IN > self.live_pairs
            || self.dead_count() * SWEEP_AT_ONE_IN > self.ids.len()
    }

    pub fn is_out_of_ids(&self) -> bool {
        self.groups.len() == MAX_GROUPS
    }

    /// Whether a group has numbers left to take so many configs.
    pub fn has_room(&self, name: &str, configs: usize) -> bool {
        self.id(name).map_or(0, |id| self.groups[id].placements.len()) + configs <= MAX_PLACEMENTS_OF_GROUP
    }

    /// How many of these configs a group lacks.
    pub fn new_placements(&self, name: &str, configs: &HashSet<QueueConfig>) -> usize {
        let entry = self.id(name).map(|id| &self.groups[id]);
        configs.iter().filter(|&queues| entry.is_none_or(|entry| !entry.numbers.contains_key(queues))).count()
    }

    pub fn placed(&mut self, group: GroupId) -> &mut Vec<u64> {
        &mut self.groups[group].placed
    }

    pub fn put(&mut self, group: Arc<Group>) {
        let id = self.id(group.name()).unwrap_or_else(|| {
            assert!(!self.is_out_of_ids(), "maxBrokers leaves ids to spare");
            let name = Arc::<str>::from(group.name());
            let id = self.groups.insert(GroupEntry { name: Arc::clone(&name), ..GroupEntry::default() });
            self.ids.insert(name, id);
            id
        });
        self.groups[id].group = Some(group);
        self.unpublished.insert(Arc::clone(&self.groups[id].name));
    }

    pub fn remove(&mut self, name: &str) {
        let Some((name, id)) = self.ids.remove_entry(name) else { return };
        self.unpublished.insert(name);
        let entry = &mut self.groups[id];
        self.live_pairs -= entry.topic_count;
        self.dead_pairs += entry.topic_count;
        self.placement_count -= std::mem::take(&mut entry.placements).len();
        (entry.group, entry.encoded, entry.numbers, entry.placed) = Default::default();
        if entry.topic_count == 0 {
            self.groups.remove(id);
        }
    }

    pub fn edit_perm(&mut self, group: GroupId, edit: PermEdit) {
        let GroupEntry { placements, numbers, placed, .. } = &mut self.groups[group];
        numbers.clear();
        placed.clear();
        for (number, Placement { queues, .. }) in placements {
            *queues = edit.apply(*queues);
            numbers.insert(*queues, number);
        }
        self.placements_changed(group);
    }

    pub fn publish_all_again(&mut self) {
        self.unpublished.extend(self.ids.keys().cloned());
    }

    /// Brings the readers' groups up to date.
    pub fn publish(&mut self, groups: &mut Groups, map: &AddressMap) {
        let (names, id_count) = (std::mem::take(&mut self.unpublished), self.groups.capacity());
        if !names.is_empty() {
            let mut encode = |name: &str| self.id(name).and_then(|id| self.groups[id].encode(id, map));
            groups.update(names.iter().map(|name| (&**name, encode(name))), id_count);
        }
    }

    /// Where a group's name stands in a topic's `ids`, or would stand. A dead group of that name may have the place.
    ///
    /// A group's topics tend to be on the same groups, so `guess` is the answer for the topic before.
    #[inline]
    pub fn position(&self, ids: &[PlacementId], group: GroupId, guess: &mut usize) -> Result<usize, usize> {
        if ids.get(*guess).is_some_and(|&id| group_of(id) == group) {
            return Ok(*guess);
        }
        let name = &*self.groups[group].name;
        let found = ids.binary_search_by(|&id| (*self.groups[group_of(id)].name).cmp(name));
        *guess = found.unwrap_or_else(|at| at);
        found
    }

    pub fn is_in(&self, ids: &[PlacementId], group: GroupId, guess: &mut usize) -> bool {
        self.position(ids, group, guess).is_ok_and(|at| group_of(ids[at]) == group)
    }

    /// Whether `id` is the group's, and is to stay though the group now announces `queues`.
    #[inline]
    pub fn stays(&self, id: PlacementId, group: GroupId, queues: QueueConfig, overwrite: bool) -> bool {
        group_of(id) == group && (!overwrite || self.groups[group].placements[number_of(id)].queues == queues)
    }

    /// Counts more topics for a placement. `None` if the group has no number left, which the limits prevent.
    pub fn acquire(&mut self, group: GroupId, queues: QueueConfig, count: usize) -> Option<PlacementId> {
        let entry = &mut self.groups[group];
        let number = match entry.numbers.get(&queues) {
            Some(&number) => number,
            None if entry.placements.len() == MAX_PLACEMENTS_OF_GROUP => return None,
            None => {
                let number = entry.placements.insert(Placement { queues, topic_count: 0 });
                entry.numbers.insert(queues, number);
                self.placement_count += 1;
                self.placements_changed(group);
                number
            }
        };
        let entry = &mut self.groups[group];
        entry.placements[number].topic_count += count;
        entry.topic_count += count;
        self.live_pairs += count;
        Some(placement_id(group, number))
    }

    /// Counts fewer.
    pub fn release(&mut self, id: PlacementId, count: usize) {
        let (group, number) = (group_of(id), number_of(id));
        let entry = &mut self.groups[group];
        entry.topic_count -= count;
        if entry.group.is_none() {
            self.dead_pairs -= count;
            if entry.topic_count == 0 {
                self.groups.remove(group);
            }
            return;
        }
        self.live_pairs -= count;
        entry.placed.clear();
        entry.placements[number].topic_count -= count;
        if entry.placements[number].topic_count == 0 {
            let Placement { queues, .. } = entry.placements.remove(number);
            if entry.numbers.get(&queues) == Some(&number) {
                entry.numbers.remove(&queues);
            }
            self.placement_count -= 1;
            self.placements_changed(group);
        }
    }

    fn placements_changed(&mut self, group: GroupId) {
        let entry = &mut self.groups[group];
        if entry.encoded.take().is_some() {
            self.unpublished.insert(Arc::clone(&entry.name));
        }
    }
}

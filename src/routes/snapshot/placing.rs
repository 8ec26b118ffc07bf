//! Giving topics to a group, and taking them away.

use std::hash::Hash;
use std::iter::zip;

use hashbrown::{HashMap, HashSet};

use super::group_table::GroupTable;
use super::lists::{List, shared_number};
use super::placement::{GroupId, PlacementId, group_of};
use super::records::{Key, Record};
use super::store::SnapshotStore;
use super::topics::FIND_BATCH;
use crate::wire::registration::TopicTable;

/// A topic's shard and key, and what it is to get.
type Target<'a, T> = (usize, Key<'a>, T);

/// Topics that have the same shared list, or none, and get the same. One edit serves them all.
enum Move {
    /// Of so many topics.
    Planned(usize),
    /// What they are to store, if their route has changed.
    Made(Option<List>),
}

impl SnapshotStore {
    pub(super) fn place_topics(&mut self, group: GroupId, topics: &TopicTable, overwrite: bool) {
        let (mut guess, mut placed) = (0, std::mem::take(self.groups.placed(group)));
        let (order, digests) = self.in_changing_shards(topics, &placed, overwrite);
        // Copied in that order, since they are read several times and each jump would miss the cache.
        let sorted = TopicTable::from_iter(order.iter().map(|&(_, index)| topics.get(index as usize)));
        let targets = zip(&order, sorted.iter()).map(|(&(place, _), (name, queues))| {
            ((place >> u16::BITS) as usize, Key::new(place.into(), name.as_bytes()), queues)
        });
        self.edit_lists(targets, |table, old, queues, count| {
            let replaced = match table.position(old, group, &mut guess) {
                Ok(at) if table.stays(old[at], group, queues, overwrite) => return None,
                Ok(at) => at..at + 1,
                Err(at) => at..at,
            };
            old[replaced.clone()].iter().for_each(|&id| table.release(id, count));
            let (before, after) = (&old[..replaced.start], &old[replaced.end..]);
            let own = table.acquire(group, queues, count);
            let mut new = List::from_slice(before);
            new.extend(own);
            new.extend_from_slice(after);
            Some(new)
        });
        // Few topics are quick to probe, and would not repay the digests' memory.
        if overwrite && topics.count() >= digests.len() {
            placed = digests;
        } else if overwrite {
            zip(&mut placed, digests).filter(|&(_, new)| new != 0).for_each(|(old, new)| *old = new);
        }
        *self.groups.placed(group) = placed;
    }

    /// Gives shard and hash, and the index, of each topic in a shard that may change: in key order, and each once.
    /// With them comes each shard's digest of its topics: where that is the one last `placed`, nothing changes.
    fn in_changing_shards(
        &self,
        topics: &TopicTable,
        placed: &[u64],
        last_wins: bool,
    ) -> (Vec<(u32, u32)>, Vec<u64>) {
        let table = &self.draft.topics;
        let hashes: Vec<_> = topics.iter().map(|(name, _)| table.hash(name)).collect();
        let mut digests = vec![0; table.shard_count];
        for (&hash, (_, queues)) in zip(&hashes, topics.iter()) {
            let digest = &mut digests[table.shard_of(hash)];
            *digest = table.hash((*digest, hash, queues));
        }
        let mut order: Vec<_> = zip(hashes, 0..)
            .filter(|&(hash, _)| placed.get(table.shard_of(hash)) != Some(&digests[table.shard_of(hash)]))
            .map(|(hash, index)| {
                ((table.shard_of(hash) as u32) << u16::BITS | u32::from(Key::new(hash, &[]).hash), index)
            })
            .collect();
        let name = |index: u32| topics.get(index as usize).0;
        order.sort_unstable_by_key(|&(place, _)| place);
        for same_hash in order.chunk_by_mut(|left, right| left.0 == right.0) {
            same_hash
                .sort_unstable_by_key(|&(_, index)| (name(index), if last_wins { !index } else { index }));
        }
        order.dedup_by(|later, first| later.0 == first.0 && name(later.1) == name(first.1));
        (order, digests)
    }

    pub(super) fn keep_only(&mut self, group: GroupId, topics: &TopicTable) {
        let kept: HashSet<&[u8]> = topics.iter().map(|(name, _)| name.as_bytes()).collect();
        let (old, mut guess) = (self.draft.clone(), 0);
        let held = (0..old.shard_count())
            .flat_map(|shard| old.lists_in(shard).map(move |(key, ids)| (shard, key, ids)))
            .filter(|(.., ids)| self.groups.is_in(ids, group, &mut guess));
        let others = held.map(|(shard, key, _)| (shard, key)).filter(|(_, key)| !kept.contains(key.name));
        let others = others.take(self.groups.topic_count(group).saturating_sub(kept.len())).collect();
        self.displace(others, |_, held| held == group);
    }

    /// Takes groups out of these topics, each given with its shard.
    pub(super) fn displace(
        &mut self,
        mut topics: Vec<(usize, Key)>,
        unwanted: impl Fn(&GroupTable, GroupId) -> bool,
    ) {
        topics.sort_unstable();
        self.edit_lists(topics.iter().map(|&(shard, key)| (shard, key, ())), |table, old, (), count| {
            let mut new = List::new();
            for &id in old {
                if unwanted(table, group_of(id)) { table.release(id, count) } else { new.push(id) }
            }
            (new.len() < old.len()).then_some(new)
        });
    }

    /// `targets` must ascend. `edit` gets a list, what so many topics of that list are to get, and their number. It
    /// gives their new list, unless their route stays as it is.
    fn edit_lists<'a, T: Copy + Eq + Hash>(
        &mut self,
        targets: impl ExactSizeIterator<Item = Target<'a, T>> + Clone,
        mut edit: impl FnMut(&mut GroupTable, &[PlacementId], T, usize) -> Option<List>,
    ) {
        let Self { draft, groups, lists, changes, record_count, unpublished, scratch, .. } = self;
        let (mut ids, mut ends) = (Vec::new(), Vec::with_capacity(targets.len()));
        let mut keys = targets.clone().map(|(shard, key, _)| (shard, key));
        while keys.len() > 0 {
            draft.topics.find_all(keys.by_ref().take(FIND_BATCH), |_, _, stored| {
                ids.extend_from_slice(stored);
                ends.push(ids.len());
            });
        }
        let records = ends.iter().scan(0, |start, &end| Some(&ids[std::mem::replace(start, end)..end]));

        // A record that holds its list in full is seldom like another.
        let is_common = |stored: &[PlacementId]| stored.is_empty() || shared_number(stored).is_some();
        let mut moves = HashMap::new();
        for ((.., gets), stored) in
            zip(targets.clone(), records.clone()).filter(|(_, stored)| is_common(stored))
        {
            if let Move::Planned(count) =
                moves.entry((shared_number(stored), gets)).or_insert(Move::Planned(0))
            {
                *count += 1;
            }
        }

        let (mut targets, mut changed) = (zip(targets, records).peekable(), Vec::new());
        while let Some(((shard, key, gets), stored)) = targets.next() {
            let mut make = |count| {
                let new = edit(groups, draft.lists.of(stored), gets, count)?;
                Some(lists.replace(&mut draft.lists, stored, new, count))
            };
            let outcome =
                match is_common(stored).then(|| moves.get_mut(&(shared_number(stored), gets))).flatten() {
                    None => make(1),
                    Some(Move::Made(outcome)) => outcome.as_deref().map(List::from_slice),
                    Some(planned @ &mut Move::Planned(count)) => {
                        let outcome = make(count);
                        *planned = Move::Made(outcome.clone());
                        outcome
                    }
                };
            if let Some(new) = outcome {
                changes.note_topic(key.name);
                *unpublished = true;
                *record_count = *record_count + usize::from(stored.is_empty()) - usize::from(new.is_empty());
                changed.extend((*new != *stored).then_some((key, new)));
            }
            if !changed.is_empty() && targets.peek().is_none_or(|((next, ..), _)| *next != shard) {
                let records = changed.iter().map(|(key, ids)| Record { key: *key, ids });
                draft.topics.shards[shard].change(shard, records, scratch);
                changed.clear();
            }
        }
    }
}

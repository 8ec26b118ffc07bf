//! Lists of placements that topics share.
//!
//! Topics are made for a whole cluster, so a million of them have a few hundred distinct lists. A record holds the
//! number of its list. Where there are more lists than numbers, the other records hold theirs in full.

use std::cmp::Reverse;
use std::sync::Arc;

use hashbrown::HashMap;
use slab::Slab;
use smallvec::{SmallVec, smallvec};

use super::grid::Grid;
use super::placement::{MAX_GROUPS, PlacementId, group_of, number_of, placement_id};

/// A list's number is stored as a placement of this group, which never exists.
const SHARED: usize = MAX_GROUPS;

/// Half of the numbers are kept for lists that so many topics get at once, so that odd ones cannot take them all.
const MANY_TOPICS: usize = 16;

const ROW: usize = 64;
pub(super) const MAX_LISTS: usize = ROW * ROW;

/// Placements in the order of their groups' names.
pub(super) type List = SmallVec<[PlacementId; 8]>;

/// The number of the shared list that a record's ids stand for.
#[inline]
pub(super) fn shared_number(stored: &[PlacementId]) -> Option<usize> {
    stored.first().filter(|&&id| group_of(id) == SHARED).map(|&id| number_of(id))
}

#[derive(Clone, Default)]
pub(super) struct Lists(Grid<Arc<[PlacementId]>, ROW>);

impl Lists {
    pub fn numbered(&self, number: usize) -> &[PlacementId] {
        &self.0[number]
    }

    /// The list that a record's ids stand for.
    #[inline]
    pub fn of<'a>(&'a self, stored: &'a [PlacementId]) -> &'a [PlacementId] {
        shared_number(stored).map_or(stored, |number| self.numbered(number))
    }
}

/// The writer's side of the [`Lists`].
pub(super) struct ListTable {
    /// Only tests allow fewer than [`MAX_LISTS`].
    pub limit: usize,
    topic_counts: Slab<usize>,
    numbers: HashMap<Arc<[PlacementId]>, usize>,
}

impl Default for ListTable {
    fn default() -> Self {
        Self { limit: MAX_LISTS, topic_counts: Slab::new(), numbers: HashMap::new() }
    }
}

impl ListTable {
    /// Moves `count` topics from the list that they have `stored` to a `new` one, and gives what they are to store.
    ///
    /// A slab hands out the number that it got back last. So when all of a list's topics move on together, the new
    /// list has the old number, and no record changes.
    pub fn replace(&mut self, lists: &mut Lists, stored: &[PlacementId], new: List, count: usize) -> List {
        if let Some(old) = shared_number(stored) {
            self.topic_counts[old] -= count;
            if self.topic_counts[old] == 0 {
                self.topic_counts.remove(old);
                self.numbers.remove(&std::mem::take(&mut lists.0[old]));
            }
        }
        let limit = if count >= MANY_TOPICS { self.limit } else { self.limit / 2 };
        let number = match self.numbers.get(&*new) {
            Some(&number) => number,
            None if new.is_empty() || self.topic_counts.len() >= limit => return new,
            None => {
                let number = self.topic_counts.insert(0);
                lists.0[number] = Arc::from(&*new);
                self.numbers.insert(Arc::clone(&lists.0[number]), number);
                number
            }
        };
        self.topic_counts[number] += count;
        smallvec![placement_id(SHARED, number)]
    }

    /// The lists' numbers, that of the most topics first.
    pub fn by_use(&self) -> Vec<usize> {
        let mut numbers = Vec::from_iter(self.topic_counts.iter().map(|(number, _)| number));
        numbers.sort_by_key(|&number| Reverse(self.topic_counts[number]));
        numbers
    }
}

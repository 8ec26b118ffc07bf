//! The live groups, encoded and laid out for readers.
//!
//! In a page, broker data stands in name order, and queue data by config and then by name. A route lists its groups
//! in name order too, so pieces that follow each other in a reply often do so here, and one copy takes them all.

use std::borrow::Cow;
use std::iter::zip;
use std::sync::Arc;

use smallvec::SmallVec;

use super::pages::{Item, Page, Pages};
use super::pieces::{JoinedPieces, Piece, copy, encode};
use super::placement::{GroupId, PlacementId, group_of, number_of, placement_id};
use crate::routes::AddressMap;
use crate::routes::group::Group;
use crate::wire::JsonForm;
use crate::wire::body::BrokerData;
use crate::wire::registration::QueueConfig;

/// A group's placements by number, each with its queue data. That is the same in every form.
pub(super) type Placements = Arc<[Option<(QueueConfig, Piece)>]>;

/// One for each way in which clients are shown a group: by network of the address map, and then by JSON form.
type Variants<T> = SmallVec<[T; JsonForm::BOTH.len()]>;

pub(super) fn variant(network: usize, form: JsonForm) -> usize {
    network * JsonForm::BOTH.len() + form as usize
}

pub(super) struct EncodedGroup {
    id: GroupId,
    pub group: Arc<Group>,
    broker_data: Variants<Piece>,
    /// Present while a slave can stand in for a missing master.
    acting_broker_data: Option<Variants<Piece>>,
    /// Those two without the hidden members, while there are any.
    heard_broker_data: Option<Box<[Variants<Piece>; 2]>>,
    placements: Placements,
    bytes: usize,
}

impl EncodedGroup {
    pub fn new(id: GroupId, group: Arc<Group>, placements: Placements, map: &AddressMap) -> Self {
        let encode = |data: &BrokerData| -> Variants<_> {
            let told = (0..map.network_count()).map(|network| map.broker_data(network, Cow::Borrowed(data)));
            told.flat_map(|data| JsonForm::BOTH.map(|form| encode(&data, form))).collect()
        };
        let broker_data = encode(&group.data);
        let acting = group.with_acting_master();
        let heard = || {
            let both = [&group.data, acting.as_ref().unwrap_or(&group.data)];
            Box::new(both.map(|data| encode(&group.without_hidden(data))))
        };
        let queue_bytes = placements.iter().flatten().map(|(_, piece)| piece.len()).sum::<usize>();
        Self {
            bytes: broker_data[0].len() + queue_bytes + size_of_val(&*placements),
            acting_broker_data: acting.as_ref().map(encode),
            heard_broker_data: (!group.hidden.is_empty()).then(heard),
            id,
            group,
            broker_data,
            placements,
        }
    }

    pub fn queues(&self, id: PlacementId) -> QueueConfig {
        self.placements[number_of(id)].as_ref().expect("a placement lasts while a topic has it").0
    }

    /// A slave stands in only for topics that are read-only.
    pub fn with_acting_master(&self, id: PlacementId) -> Option<&Variants<Piece>> {
        self.acting_broker_data.as_ref().filter(|_| !self.queues(id).is_writable())
    }

    fn broker_data(&self, id: PlacementId, acting: bool, hides: bool) -> &Variants<Piece> {
        let acting = self.with_acting_master(id).filter(|_| acting);
        match &self.heard_broker_data {
            Some(heard) if hides => &heard[usize::from(acting.is_some())],
            _ => acting.unwrap_or(&self.broker_data),
        }
    }
}

impl Item for EncodedGroup {
    fn name(&self) -> &str {
        self.group.name()
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

struct GroupPage {
    groups: Box<[Arc<EncodedGroup>]>,
    ids: Box<[GroupId]>,
    broker_data: Variants<JoinedPieces>,
    queue_data: QueuePieces,
    has_acting_masters: bool,
    has_hidden: bool,
    has_filter_servers: bool,
}

#[derive(Clone)]
struct QueuePieces {
    pieces: JoinedPieces,
    /// Whose piece each is.
    ids: Arc<[PlacementId]>,
    /// Where each placement's piece is: those of the first group by number, then those of the second, and so on.
    positions: Arc<[u16]>,
}

impl QueuePieces {
    fn new(groups: &[Arc<EncodedGroup>]) -> Self {
        let numbered = groups.iter().flat_map(|group| {
            zip(0.., &*group.placements)
                .map(|(number, placement)| (placement_id(group.id, number), placement))
        });
        let mut positions = vec![0; groups.iter().map(|group| group.placements.len()).sum()];
        let mut placements: Vec<_> = zip(0.., numbered)
            .filter_map(|(at, (id, placement))| Some((at, id, placement.as_ref()?)))
            .collect();
        placements.sort_by_key(|&(.., &(queues, _))| queues);
        for (position, &(at, ..)) in zip(0.., &placements) {
            positions[at] = position;
        }
        Self {
            pieces: JoinedPieces::join(placements.iter().map(|(.., (_, piece))| piece)),
            ids: placements.iter().map(|&(_, id, _)| id).collect(),
            positions: positions.into(),
        }
    }
}

impl Page for GroupPage {
    type Item = EncodedGroup;

    fn new(groups: &[Arc<EncodedGroup>], replaced: Option<&Self>) -> Self {
        let has_same_placements = |page: &&Self| {
            page.groups.len() == groups.len()
                && zip(&page.groups, groups).all(|(old, new)| Arc::ptr_eq(&old.placements, &new.placements))
        };
        Self {
            groups: groups.into(),
            ids: groups.iter().map(|group| group.id).collect(),
            broker_data: (0..groups[0].broker_data.len())
                .map(|variant| JoinedPieces::join(groups.iter().map(|group| &group.broker_data[variant])))
                .collect(),
            queue_data: replaced
                .filter(has_same_placements)
                .map_or_else(|| QueuePieces::new(groups), |page| page.queue_data.clone()),
            has_acting_masters: groups.iter().any(|group| group.acting_broker_data.is_some()),
            has_hidden: groups.iter().any(|group| group.heard_broker_data.is_some()),
            has_filter_servers: groups.iter().any(|group| !group.group.filter_servers.is_empty()),
        }
    }

    fn items(&self) -> &[Arc<EncodedGroup>] {
        &self.groups
    }
}

/// 16 bits are enough: a page has one group, or too few bytes for so many placements.
#[derive(Clone, Copy)]
struct Location {
    page: u32,
    index: u8,
    has_hidden: bool,
    /// Where the group's part of [`QueuePieces::positions`] starts.
    first_placement: u16,
}

const NOWHERE: Location = Location { page: u32::MAX, index: 0, has_hidden: false, first_placement: 0 };

#[derive(Clone, Default)]
pub(super) struct Groups {
    pages: Pages<GroupPage>,
    /// By group id. Readers skip a group that is [`NOWHERE`].
    locations: Arc<[Location]>,
    pub has_filter_servers: bool,
    pub has_hidden: bool,
}

impl Groups {
    /// In name order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Group>> {
        self.pages.items().map(|encoded| &encoded.group)
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Group>> {
        self.pages.get(name).map(|encoded| &encoded.group)
    }

    /// `None` if it is dead.
    #[inline]
    pub fn of(&self, id: PlacementId) -> Option<&EncodedGroup> {
        self.locate(id).map(|(page, location)| &*page.groups[usize::from(location.index)])
    }

    #[inline]
    pub fn is_live(&self, id: PlacementId) -> bool {
        self.locate(id).is_some()
    }

    /// The group, if it has a hidden member.
    #[inline]
    pub fn with_hidden(&self, id: PlacementId) -> Option<&Group> {
        self.locations.get(group_of(id)).filter(|location| location.has_hidden)?;
        self.of(id).map(|encoded| &*encoded.group)
    }

    #[inline]
    fn locate(&self, id: PlacementId) -> Option<(&GroupPage, Location)> {
        let location = *self.locations.get(group_of(id))?;
        Some((self.pages.0.get(location.page as usize)?, location))
    }

    #[inline]
    pub fn write_broker_data(
        &self,
        ids: &[PlacementId],
        variant: usize,
        acting: bool,
        hides: bool,
        out: &mut Vec<u8>,
    ) {
        self.write_runs(ids, out, |page, location, ids| {
            let start = usize::from(location.index);
            if acting && page.has_acting_masters || hides && page.has_hidden {
                return (1, &page.groups[start].broker_data(ids[0], acting, hides)[variant]);
            }
            let length = zip(ids, &page.ids[start..]).take_while(|&(&id, &own)| group_of(id) == own).count();
            (length, page.broker_data[variant].get(start..start + length))
        });
    }

    #[inline]
    pub fn write_queue_data(&self, ids: &[PlacementId], out: &mut Vec<u8>) {
        self.write_runs(ids, out, |page, location, ids| {
            let QueuePieces { pieces, ids: own, positions } = &page.queue_data;
            let start = usize::from(positions[usize::from(location.first_placement) + number_of(ids[0])]);
            let length = zip(ids, &own[start..]).take_while(|(id, own)| id == own).count();
            (length, pieces.get(start..start + length))
        });
    }

    /// `run` gets ids of which the first is live, and gives the bytes of as many as stand together in its page.
    #[inline]
    fn write_runs<'a>(
        &'a self,
        mut ids: &[PlacementId],
        out: &mut Vec<u8>,
        run: impl Fn(&'a GroupPage, Location, &[PlacementId]) -> (usize, &'a [u8]),
    ) {
        while let Some(&first) = ids.first() {
            let (length, bytes) = match self.locate(first) {
                Some((page, location)) => run(page, location, ids),
                None => (1, &[][..]),
            };
            copy(bytes, out);
            ids = &ids[length.max(1)..];
        }
    }

    /// Puts groups, and removes those given as `None`. The names must ascend, and all ids be below `id_count`.
    pub fn update<'n>(
        &mut self,
        changes: impl Iterator<Item = (&'n str, Option<Arc<EncodedGroup>>)>,
        id_count: usize,
    ) {
        let old = self.pages.clone();
        self.pages.update(changes);
        if self.locations.len() < id_count {
            let padded = self.locations.iter().copied().chain(std::iter::repeat(NOWHERE));
            self.locations = padded.take(id_count).collect();
        }
        let locations = Arc::make_mut(&mut self.locations);
        for (_, page) in differing(&old, &self.pages) {
            page.ids.iter().for_each(|&id| locations[id] = NOWHERE);
        }
        for (number, page) in differing(&self.pages, &old) {
            let mut first_placement = 0;
            for (index, group) in zip(0.., &page.groups) {
                let has_hidden = group.heard_broker_data.is_some();
                locations[group.id] = Location { page: number as u32, index, has_hidden, first_placement };
                first_placement += group.placements.len() as u16;
            }
        }
        // Both are rare, and reading every page would be much of the cost of a change.
        let any = |had: bool, has: fn(&GroupPage) -> bool| match had {
            true => self.pages.0.iter().any(|page| has(page)),
            false => differing(&self.pages, &old).any(|(_, page)| has(page)),
        };
        self.has_filter_servers = any(self.has_filter_servers, |page| page.has_filter_servers);
        self.has_hidden = any(self.has_hidden, |page| page.has_hidden);
    }
}

/// The pages that `other` does not have under the same number.
fn differing<'a>(
    pages: &'a Pages<GroupPage>,
    other: &'a Pages<GroupPage>,
) -> impl Iterator<Item = (usize, &'a Arc<GroupPage>)> {
    let numbered = pages.0.iter().enumerate();
    numbered.filter(|&(number, page)| !other.0.get(number).is_some_and(|other| Arc::ptr_eq(page, other)))
}

//! A placement is one group with one config of queues. All the group's topics with that config share it.

/// A group keeps its id until it is dead and no topic has it.
pub(super) type GroupId = usize;

/// A group's id, and the number of one of its placements. It is bytes, since records are not aligned.
pub(super) type PlacementId = [u8; 4];

const NUMBER_BITS: u32 = 14;

/// Four times the most that `maxBrokers` allows, which leaves room for dead groups.
pub(super) const MAX_GROUPS: usize = (1 << (u32::BITS - NUMBER_BITS)) - 1;

pub(super) const MAX_PLACEMENTS_OF_GROUP: usize = 1 << NUMBER_BITS;

pub(super) fn placement_id(group: GroupId, number: usize) -> PlacementId {
    ((group << NUMBER_BITS | number) as u32).to_ne_bytes()
}

#[inline]
pub(super) fn group_of(id: PlacementId) -> GroupId {
    u32::from_ne_bytes(id) as usize >> NUMBER_BITS
}

#[inline]
pub(super) fn number_of(id: PlacementId) -> usize {
    u32::from_ne_bytes(id) as usize % MAX_PLACEMENTS_OF_GROUP
}

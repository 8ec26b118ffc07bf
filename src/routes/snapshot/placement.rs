//! The pre-encoded pieces that replies are made of.

use std::sync::Arc;

use serde::Serialize;

use crate::routes::group::Group;
use crate::wire::JsonForm;
use crate::wire::registration::QueueConfig;

/// A value as JSON in both forms, each with a comma behind it, so that a list is a run of copies.
pub(super) struct Piece([Box<[u8]>; 2]);

impl Piece {
    pub fn of(value: &impl Serialize) -> Self {
        Self(JsonForm::BOTH.map(|form| {
            let mut bytes = form.encode(value);
            bytes.push(b',');
            bytes.into()
        }))
    }

    #[inline]
    pub fn bytes(&self, form: JsonForm) -> &[u8] {
        &self.0[form as usize]
    }
}

pub(super) struct EncodedGroup {
    pub group: Arc<Group>,
    pub broker_data: Piece,
    /// Present while a slave can stand in for a missing master.
    pub acting_broker_data: Option<Piece>,
}

impl EncodedGroup {
    pub fn new(group: Arc<Group>) -> Self {
        Self {
            broker_data: Piece::of(&group.data),
            acting_broker_data: group.with_acting_master().as_ref().map(Piece::of),
            group,
        }
    }
}

/// One group with one shape of queues. All the group's topics of that shape share it.
pub(super) struct Placement {
    pub group: Arc<EncodedGroup>,
    pub queues: QueueConfig,
    pub queue_data: Piece,
}

impl Placement {
    pub fn new(group: &Arc<EncodedGroup>, queues: QueueConfig) -> Self {
        Self { group: Arc::clone(group), queues, queue_data: Piece::of(&queues.on(group.group.name())) }
    }

    /// A slave stands in only for topics that are read-only.
    pub fn has_acting_master(&self) -> bool {
        self.group.acting_broker_data.is_some() && !self.queues.is_writable()
    }
}

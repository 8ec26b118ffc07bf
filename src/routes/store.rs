//! The edits that the rules emit, and the trait of the two stores that carry them out.

use std::sync::Arc;
use std::time::Duration;

use super::AddressMap;
use super::changes::Changes;
use super::group::Group;
use crate::wire::body::{QueueMapping, perm};
use crate::wire::registration::{QueueConfig, TopicTable};

/// One change to what readers see. A group is put before any other edit names it.
#[derive(Clone, Debug)]
pub enum Edit {
    PutGroup(Arc<Group>),
    /// Removes a group and its entry in every topic.
    RemoveGroup(String),
    /// Gives a group an entry in each of these topics. An existing one changes only with `overwrite`.
    PlaceTopics {
        group: String,
        topics: TopicTable,
        overwrite: bool,
        remove_others: bool,
    },
    /// Removes a topic's entries of these groups.
    RemoveTopic {
        topic: String,
        groups: Vec<String>,
    },
    ChangePerm {
        group: String,
        edit: PermEdit,
    },
    SetAddressMap(Arc<AddressMap>),
    /// Puts or removes the mapping that a topic's route shows under a broker name.
    SetMapping {
        topic: String,
        broker_name: String,
        mapping: Option<Arc<QueueMapping>>,
    },
}

impl Edit {
    /// The groups whose topics or permissions it may change.
    pub(super) fn groups_with_new_topics(&self) -> &[String] {
        match self {
            Self::PlaceTopics { group, .. } | Self::ChangePerm { group, .. } => std::slice::from_ref(group),
            Self::RemoveTopic { groups, .. } => groups,
            _ => &[],
        }
    }

    /// Only a store knows which of the topics that are placed have changed, so it notes those itself.
    pub(super) fn note_in(&self, changes: &mut Changes) {
        match self {
            Self::PutGroup(group) => changes.note_group(group.name()),
            Self::RemoveGroup(group) | Self::ChangePerm { group, .. } => changes.note_group(group),
            Self::RemoveTopic { topic, .. } | Self::SetMapping { topic, .. } => changes.note_topic(topic),
            Self::PlaceTopics { .. } => {}
            Self::SetAddressMap(_) => *changes = Changes::Everything,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PermEdit {
    WipeWrite,
    /// Sets exactly read and write, as upstream does, whatever other bits there were.
    AddWrite,
    /// Goes back to the permission that was registered.
    Restore,
}

impl PermEdit {
    pub(super) fn apply(self, queues: QueueConfig) -> QueueConfig {
        match self {
            Self::WipeWrite => queues.read_only(),
            Self::AddWrite => QueueConfig { perm: perm::READ | perm::WRITE, ..queues },
            Self::Restore => QueueConfig { perm: queues.registered_perm, ..queues },
        }
    }
}

pub trait RouteStore: Send {
    /// Readers see all of these edits or none, at the latest after [`RouteStore::publish`].
    fn apply(&mut self, edits: Vec<Edit>);

    fn has_topic(&self, topic: &str) -> bool;

    fn has_entry(&self, topic: &str, group: &str) -> bool;

    /// How many topics have an entry of this group.
    fn entry_count(&self, group: &str) -> usize;

    /// With `exact` false this is quick, but may count topics that are gone.
    fn topic_count(&mut self, exact: bool) -> usize;

    /// The entries of all groups together.
    fn pair_count(&self) -> usize;

    /// The queue configs of all groups together, if the store keeps each once for its group.
    fn placement_count(&self) -> usize {
        0
    }

    /// How many placements these topics would add to a group, or `None` if one group cannot have so many.
    /// With `exact` false this is quick, but takes each topic for a new one.
    fn new_placements(&self, _group: &str, _topics: &TopicTable, _exact: bool) -> Option<usize> {
        Some(0)
    }

    /// The dead groups that had a topic, if the store remembers any.
    fn last_groups(&self, _topic: &str) -> Vec<Arc<str>> {
        Vec::new()
    }

    /// What the edits since the last call have changed.
    fn take_changes(&mut self) -> Changes;

    fn publish(&mut self) {}

    /// Does one short step of clean-up that no reader can notice, and says whether more remains. What the next change
    /// would undo waits until the table has been quiet for a while.
    fn tidy(&mut self, _quiet_for: Duration) -> bool {
        false
    }
}

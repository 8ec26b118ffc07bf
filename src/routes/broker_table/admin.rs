//! Edits to topics that come from outside a registration.

use std::collections::BTreeMap;

use super::BrokerTable;
use crate::routes::PermEdit;
use crate::routes::store::Edit;
use crate::wire::body::{MASTER_ID, QueueData};
use crate::wire::registration::TopicTable;

impl BrokerTable {
    /// `registerTopic` stops at an unknown broker name. Only a topic that `exists` keeps the entries before it.
    pub fn register_topic(&mut self, topic: &str, entries: &[QueueData], exists: bool) {
        let known = entries.iter().take_while(|entry| self.groups.contains_key(&entry.broker_name)).count();
        if known < entries.len() && !exists {
            return;
        }
        // The last entry of a name wins, so the others need cost no edit.
        let last: BTreeMap<_, _> = entries[..known].iter().map(|entry| (&entry.broker_name, entry)).collect();
        for entry in last.into_values() {
            let group = entry.broker_name.clone();
            self.groups.entry(group.clone()).and_modify(|state| state.last_applied = None);
            self.confirm_edit(&group, topic, Some(entry.into()));
            let topics = TopicTable::from_iter([(topic, entry.into())]);
            self.edits.push(Edit::PlaceTopics { group, topics, overwrite: true, remove_others: false });
        }
    }

    /// `has_it` says whether a group has the topic.
    pub fn delete_topic(&mut self, topic: &str, cluster: Option<&str>, has_it: impl Fn(&str) -> bool) {
        let mut groups = Vec::new();
        for (name, state) in &mut self.groups {
            if cluster.is_none_or(|cluster| state.members.values().any(|member| member.cluster == cluster)) {
                // The next registration brings the topic back if the broker still has it.
                state.last_applied = None;
                self.mappings.remove(name, topic, &mut self.edits);
                if has_it(name) {
                    state.topics.note_deletion();
                    groups.push(name.clone());
                }
            }
        }
        groups.iter().for_each(|name| self.confirm_edit(name, topic, None));
        self.edits.push(Edit::RemoveTopic { topic: topic.to_owned(), groups });
    }

    pub fn edit_perm(&mut self, name: &str, edit: PermEdit) {
        let Some(state) = self.groups.get(name) else { return };
        // A slave that stands in takes no writes, and the master's return sets every permission anew.
        let stands_in = state.enable_acting_master && !state.members.contains_key(&MASTER_ID);
        if !(stands_in && edit == PermEdit::Restore) {
            self.edits.push(Edit::ChangePerm { group: name.to_owned(), edit });
        }
    }
}

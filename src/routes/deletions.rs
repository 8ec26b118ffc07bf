//! Noticing that a deleted topic is back, as it will be if a broker still has it.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::routes::store::Edit;
use crate::routes::{Event, Group};

/// How many deletions are remembered.
const CAPACITY: usize = 1024;

#[derive(Default)]
pub struct Deletions {
    /// By topic: the groups that may keep it, since it was deleted from another cluster.
    spared: HashMap<String, Vec<Arc<Group>>>,
    oldest_first: VecDeque<String>,
}

impl Deletions {
    pub fn remember(&mut self, topic: &str, spared: Vec<Arc<Group>>) {
        self.oldest_first.retain(|other| other != topic);
        if self.oldest_first.len() == CAPACITY {
            self.oldest_first.pop_front().map(|oldest| self.spared.remove(&oldest));
        }
        self.oldest_first.push_back(topic.to_owned());
        self.spared.insert(topic.to_owned(), spared);
    }

    pub fn observe(&mut self, edit: &Edit, events: &mut Vec<Event>) {
        let Edit::PlaceTopics { group, topics, .. } = edit else { return };
        if self.spared.is_empty() {
            return;
        }
        for (topic, _) in topics.iter() {
            let Some(spared) = self.spared.get(topic) else { continue };
            if spared.iter().all(|spared| spared.name() != group) {
                self.spared.remove(topic);
                events.push(Event::TopicReturned { topic: topic.to_owned(), name: group.clone() });
            }
        }
    }
}

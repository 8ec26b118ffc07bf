//! Noticing that a deleted topic is back, as it will be if a broker still has it.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::routes::Event;
use crate::routes::store::Edit;

/// How many deletions are remembered.
const CAPACITY: usize = 1024;

#[derive(Default)]
pub struct Deletions {
    /// By topic: the cluster that it was deleted from, or `None` for all.
    clusters: HashMap<String, Option<String>>,
    oldest_first: VecDeque<String>,
}

impl Deletions {
    pub fn remember(&mut self, topic: &str, cluster: Option<&str>) {
        self.oldest_first.retain(|other| other != topic);
        if self.oldest_first.len() == CAPACITY {
            self.oldest_first.pop_front().map(|oldest| self.clusters.remove(&oldest));
        }
        self.oldest_first.push_back(topic.to_owned());
        self.clusters.insert(topic.to_owned(), cluster.map(str::to_owned));
    }

    /// `is_in` says whether a group is in a cluster.
    pub fn observe(&mut self, edit: &Edit, is_in: impl Fn(&str, &str) -> bool, events: &mut Vec<Event>) {
        let Edit::PlaceTopics { group, topics, .. } = edit else { return };
        if self.clusters.is_empty() {
            return;
        }
        for (topic, _) in topics.iter() {
            let Some(cluster) = self.clusters.get(topic) else { continue };
            if cluster.as_ref().is_none_or(|cluster| is_in(group, cluster)) {
                self.clusters.remove(topic);
                events.push(Event::TopicReturned { topic: topic.to_owned(), name: group.clone() });
            }
        }
    }
}

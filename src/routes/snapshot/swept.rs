//! The last group of each topic that a sweep took out of the table, to tell an operator why it has no route.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::routes::NameHash;

/// Between this many and twice as many topics are remembered.
const GENERATION_SIZE: usize = 50_000;

#[derive(Default)]
pub(super) struct SweptTopics {
    newer: HashMap<NameHash, Arc<str>>,
    older: HashMap<NameHash, Arc<str>>,
}

impl SweptTopics {
    pub fn remember(&mut self, topic: &[u8], group: &Arc<str>) {
        if self.newer.len() == GENERATION_SIZE {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(NameHash::of_topic(topic), Arc::clone(group));
    }

    pub fn last_group(&self, topic: &str) -> Option<&Arc<str>> {
        [&self.newer, &self.older].into_iter().find_map(|topics| topics.get(&NameHash::of_topic(topic)))
    }
}

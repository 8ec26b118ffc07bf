//! Counting, searching and showing topics. A pass over the flat shards is quick enough to need no index.

use std::collections::BinaryHeap;

use memchr::memmem::Finder;
use serde::Serialize;

use crate::routes::{TopicFilter, View};

const MAX_SHOWN: usize = 50;

/// Counts again only when the routes have changed.
#[derive(Default)]
pub struct CachedTopicCount {
    generation: u64,
    count: usize,
}

impl CachedTopicCount {
    pub fn of(&mut self, routes: &View) -> usize {
        if self.generation != routes.generation() {
            *self = Self { generation: routes.generation(), count: 0 };
            routes.for_each_topic(&TopicFilter::All, |_| self.count += 1);
        }
        self.count
    }
}

#[derive(Serialize)]
pub struct TopicMatches {
    total: usize,
    topics: Vec<String>,
}

/// Topics whose names contain `text`, whatever the ASCII case: those that start with it first, then by name.
pub fn search(routes: &View, text: &str) -> TopicMatches {
    let wanted = text.trim().to_ascii_lowercase();
    let finder = Finder::new(&wanted);
    let (mut total, mut folded, mut best) = (0, String::new(), BinaryHeap::<(u8, String)>::new());
    routes.for_each_topic(&TopicFilter::All, |topic| {
        topic.clone_into(&mut folded);
        folded.make_ascii_lowercase();
        let Some(position) = finder.find(folded.as_bytes()) else { return };
        total += 1;
        let rank = u8::from(folded.len() > wanted.len()) + u8::from(position > 0);
        if best.len() < MAX_SHOWN || best.peek().is_some_and(|worst| (rank, topic) < (worst.0, &worst.1)) {
            best.push((rank, topic.to_owned()));
            if best.len() > MAX_SHOWN {
                best.pop();
            }
        }
    });
    TopicMatches { total, topics: best.into_sorted_vec().into_iter().map(|(_, topic)| topic).collect() }
}

use std::sync::{Arc, Weak};

use bytes::Bytes;

use crate::net::budget::{Budget, Charge, Held};
use crate::routes::{TopicFilter, View};
use crate::wire::JsonForm;

/// Keeps each encoded topic list while it is being sent, so that slow clients share one copy.
#[derive(Default)]
pub struct TopicListCache {
    lists: Vec<CachedList>,
}

struct CachedList {
    generation: u64,
    filter: TopicFilter,
    body: Weak<(Charge, Bytes)>,
}

impl TopicListCache {
    pub fn get_or_encode(&mut self, routes: &View, filter: TopicFilter, budget: &Budget) -> Held {
        let generation = routes.generation();
        self.lists.retain(|list| list.generation == generation && list.body.strong_count() > 0);
        if let Some(body) =
            self.lists.iter().filter(|list| list.filter == filter).find_map(|list| list.body.upgrade())
        {
            return Held(body);
        }
        let mut body = br#"{"topicList":["#.to_vec();
        routes.for_each_topic(&filter, |topic| {
            JsonForm::Legacy.write(topic, &mut body);
            body.push(b',');
        });
        body.pop_if(|byte| *byte == b',');
        body.extend_from_slice(b"]}");
        let body = budget.hold(body);
        self.lists.push(CachedList { generation, filter, body: Arc::downgrade(&body.0) });
        body
    }
}

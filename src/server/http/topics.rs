//! Counting, searching and showing topics. A pass over the flat shards is quick enough to need no index.

use std::collections::BinaryHeap;

use memchr::memmem::Finder;
use serde::Serialize;

use crate::routes::{TopicFilter, View};
use crate::server::diagnosis::{self, Diagnosis};
use crate::server::lookup::Lookup;
use crate::server::name_server::NameServer;
use crate::server::problems::problems;
use crate::util::nearest;
use crate::wire::body::Route;
use crate::wire::json;
use crate::wire::state::PastEvent;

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

/// As JSON, with the addresses that brokers registered.
pub fn route(server: &NameServer, topic: &str) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    server.lookup_view(&server.config.current()).write_route(&Lookup::of(topic), &mut body).then_some(body)
}

#[derive(Serialize)]
pub struct TopicReport {
    route: Option<Route>,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

/// What `waypost route` says.
pub fn diagnose(server: &NameServer, topic: &str, past: Vec<PastEvent>) -> TopicReport {
    let route = route(server, topic).map(|body| json::parse(&body).expect("a route reads back"));
    let diagnosis = match &route {
        Some(route) => Diagnosis::of_route(route, &diagnosis::hidden_groups(server, topic), problems(server)),
        None if !past.is_empty() => Diagnosis::of_past(past),
        None => Diagnosis::of_stranger(topic, &near_names(&server.routes.view(), topic), problems(server)),
    };
    TopicReport { route, diagnosis }
}

/// Shard by shard, so that it holds no copy of all names.
fn near_names(routes: &View, topic: &str) -> Vec<String> {
    let mut near = Vec::new();
    for shard in 0..routes.shard_count() {
        let mut names = Vec::new();
        routes.for_each_topic_in(shard, &TopicFilter::All, |name| names.push(name.to_owned()));
        near.extend(nearest(topic, names.iter().map(String::as_str)).into_iter().map(str::to_owned));
    }
    near
}

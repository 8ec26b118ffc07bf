//! The made-up fleets that all figures refer to. Everything follows from a group's or a topic's number.

use std::fmt::Write;

use smallvec::SmallVec;

use crate::wire::body::BrokerData;

/// A cluster's size, and the number of groups that a topic lives on.
const GROUPS_PER_TOPIC: usize = 4;

/// The topics that one changed registration resizes.
pub const RESIZED_TOPICS: usize = 100;

/// What a resize adds to a topic's queues. No topic starts with as many, so the two sizes can be told apart.
pub const RESIZE_STEP: i32 = 32;

pub const TOPIC_PREFIX: &str = "bench-topic-";

pub const ZONES: [&str; 2] = ["bench-zone-a", "bench-zone-b"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// Each topic is on the four groups of one cluster.
    Clustered,
    /// Each topic is on any four groups.
    Scattered,
    /// Each topic is on every group.
    Everywhere,
}

/// A group is a master and a slave. A topic has a 20-byte name and 1, 4, 8 or 16 queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload {
    pub groups: usize,
    pub topics: usize,
    pub spread: Spread,
    /// The groups are dealt out to this many zones, at most two.
    pub zones: usize,
}

impl Workload {
    pub const TYPICAL: Self = Self { groups: 16, topics: 20_000, spread: Spread::Clustered, zones: 0 };
    pub const LARGE: Self = Self { groups: 100, topics: 1_000_000, ..Self::TYPICAL };
    pub const SCATTERED: Self = Self { spread: Spread::Scattered, ..Self::LARGE };
    pub const WIDE: Self = Self { groups: 300, topics: 10_000, spread: Spread::Everywhere, zones: 0 };
    pub const MANY: Self = Self { groups: 5000, topics: 10_000, ..Self::TYPICAL };

    pub fn topic_name(topic: usize) -> String {
        format!("{TOPIC_PREFIX}{topic:08}")
    }

    pub fn queues_of(topic: usize) -> i32 {
        [1, 4, 8, 16][fastrand::Rng::with_seed(!(topic as u64)).usize(..4)]
    }

    pub fn zone_of(&self, group: usize) -> Option<&'static str> {
        Some(ZONES[group.checked_rem(self.zones)?])
    }

    /// In ascending order.
    pub fn groups_of(&self, topic: usize) -> SmallVec<[usize; GROUPS_PER_TOPIC]> {
        match self.spread {
            Spread::Clustered => {
                let first = topic % self.groups.div_ceil(GROUPS_PER_TOPIC) * GROUPS_PER_TOPIC;
                (first..self.groups.min(first + GROUPS_PER_TOPIC)).collect()
            }
            Spread::Scattered => {
                let (mut random, mut groups) = (fastrand::Rng::with_seed(topic as u64), SmallVec::new());
                while groups.len() < GROUPS_PER_TOPIC.min(self.groups) {
                    let group = random.usize(..self.groups);
                    if let Err(at) = groups.binary_search(&group) {
                        groups.insert(at, group);
                    }
                }
                groups
            }
            Spread::Everywhere => (0..self.groups).collect(),
        }
    }

    /// Each group's topics, in ascending order.
    pub fn topics_by_group(&self) -> Vec<Vec<u32>> {
        let mut by_group = vec![Vec::new(); self.groups];
        for topic in 0..self.topics {
            self.groups_of(topic).into_iter().for_each(|group| by_group[group].push(topic as u32));
        }
        by_group
    }

    /// Its addresses are on loopback, so a server or a client that dials them reaches no other host.
    pub fn group(group: usize) -> BrokerData {
        let address = |id| (id, format!("127.{}.{}.{}:10911", 1 + group / 250, 1 + group % 250, 1 + id));
        BrokerData {
            broker_addrs: [0, 1].map(address).into(),
            broker_name: format!("bench-{group:02}"),
            cluster: format!("bench-c{}", group / GROUPS_PER_TOPIC),
            enable_acting_master: false,
            zone_name: None,
        }
    }

    /// A registration's body as a 5.x broker writes it. An odd `revision` has its first topics resized.
    pub fn registration_body(topics: &[u32], revision: u64, stamp: u64) -> Vec<u8> {
        let mut body = String::with_capacity(512 + topics.len() * 190);
        let version = |counter, offset| {
            format!(r#"{{"counter":{counter},"stateVersion":0,"timestamp":{}}}"#, 1_700_000_000_000 + offset)
        };
        let (data, mapping) = (version(revision, 0), version(0, stamp));
        let _ = write!(
            body,
            r#"{{"filterServerList":[],"topicConfigSerializeWrapper":{{"dataVersion":{data},"mappingDataVersion":{mapping},"topicConfigTable":{{"#
        );
        for (position, &topic) in topics.iter().enumerate() {
            let (name, comma) = (Self::topic_name(topic as usize), if position == 0 { "" } else { "," });
            let resized = revision % 2 == 1 && position < RESIZED_TOPICS;
            let queues = Self::queues_of(topic as usize) + if resized { RESIZE_STEP } else { 0 };
            let _ = write!(
                body,
                r#"{comma}"{name}":{{"attributes":{{}},"order":false,"perm":6,"readQueueNums":{queues},"topicFilterType":"SINGLE_TAG","topicName":"{name}","topicSysFlag":0,"writeQueueNums":{queues}}}"#
            );
        }
        body.push_str(r#"},"topicQueueMappingDetailMap":{},"topicQueueMappingInfoMap":{}}}"#);
        body.into_bytes()
    }
}

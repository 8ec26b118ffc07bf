//! Drives the snapshot engine and the baseline with one script, and compares all that a reader can see after each
//! step. The property tests and a fuzzer supply the scripts.
//!
//! The universe is tiny, so that steps collide. The baseline reads every body in full; the snapshot engine takes
//! repeats by their digest, has few shards and few shared lists, and tidies only when the script says so.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::config::{EngineKind, Settings};
use crate::routes::{
    AddressMap, Broker, Changes, ClientAddress, Close, ConnectionId, NameHash, Origin, PermEdit, Registry,
    RouteQuery, TopicFilter, View,
};
use crate::wire::body::{DataVersion, QueueMapping, Route};
use crate::wire::registration::{BodyDigest, QueueConfig, RegistrationBody};
use crate::wire::{JsonForm, json, version};

pub const STEP_BYTES: usize = 8;

const TOPICS: [&str; 8] = ["t0", "t1", "t2", "t3", "t4", "", "主\"题", "rmq_sys_SYNC_BROKER_MEMBER_a"];
const NAMES: [&str; 3] = ["b", "a", "c/é"];
const CLUSTERS: [&str; 2] = ["east", "west"];
const OUTSIDER: ClientAddress = ClientAddress { source: None, dialled_port: Some(1) };
const ADDRESS_MAPS: [&str; 3] = ["", "port:1 a x", "port:2 a y\nport:1 a:1 x:9\nport:1 b z"];
const ZONES: [Option<&str>; 3] = [None, Some("near"), Some("FAR")];

/// Panics where the engines disagree. The first byte chooses the number of shards.
pub fn check(script: &[u8]) {
    let Some((shard_choice, steps)) = script.split_first() else { return };
    let mut pair = Pair {
        snapshots: Registry::with_shard_bits(u32::from(shard_choice % 4)),
        baseline: Registry::new(EngineKind::RwLock),
        settings: Settings::default(),
        now: Duration::ZERO,
        sent: Vec::new(),
    };
    let (snapshots, baseline) = (pair.snapshots.reader(), pair.baseline.reader());
    let mut seen = all_answers(&baseline.view());
    for &step in steps.as_chunks().0 {
        let held = snapshots.view();
        pair.take(step);
        pair.snapshots.publish();
        if step[0] > 170 {
            pair.snapshots.tidy(Duration::MAX);
        }
        assert_eq!(all_answers(&held), seen, "a held snapshot changed in step {step:?}");
        seen = all_answers(&baseline.view());
        assert_eq!(all_answers(&snapshots.view()), seen, "the engines differ after step {step:?}");
        check_changes(&pair.snapshots.changes().take(), &held, &snapshots.view());
        assert_eq!(pair.snapshots.take_events(), pair.baseline.take_events());
    }
    assert!((0..16).any(|_| !pair.snapshots.tidy(Duration::MAX)), "the sweep does not end");
    assert_eq!(all_answers(&snapshots.view()), seen, "the sweep changed what readers see");
}

/// The change log must lead to every route that differs, or a watch would miss it.
fn check_changes(changes: &Changes, before: &View, after: &View) {
    if before.group_generation() == after.group_generation() {
        assert_eq!(before.cluster_info(OUTSIDER), after.cluster_info(OUTSIDER));
    }
    let Changes::Named(names) = changes else { return };
    for topic in TOPICS {
        let mut is_named = names.contains(&NameHash::of_topic(topic));
        before.for_each_group_of(topic, |group| is_named |= names.contains(&NameHash::of_group(group)));
        assert!(is_named || routes(before, topic) == routes(after, topic), "{topic:?} changed unnoticed");
    }
}

struct Pair {
    snapshots: Registry,
    baseline: Registry,
    settings: Settings,
    now: Duration,
    /// Past registrations, for brokers to repeat.
    sent: Vec<[u8; STEP_BYTES]>,
}

fn pick<T: Copy, const N: usize>(choices: [T; N], byte: u8) -> T {
    choices[usize::from(byte) % N]
}

impl Pair {
    fn take(&mut self, step: [u8; STEP_BYTES]) {
        let [kind, a, b, c, d, ..] = step;
        let Broker { cluster, name, address, .. } = broker(step);
        let (topic, settings, now) = (pick(TOPICS, c), self.settings.clone(), self.now);
        match kind % 20 {
            0..=5 => {
                self.sent.push(step);
                self.register(step);
            }
            6..=9 => {
                if let Some(&past) = self.sent.iter().rev().nth(usize::from(a % 4)) {
                    self.register(past);
                }
            }
            10 => self.both(|registry| registry.unregister(&cluster, &name, &address)),
            11 => {
                let close = pick([Close::Plain, Close::Plain, Close::TimedOut(now)], b);
                self.both(|registry| registry.disconnect(ConnectionId(u64::from(a % 4)), close));
            }
            12 => {
                self.now += Duration::from_secs(u64::from(a % 64));
                let now = self.now;
                self.both(|registry| registry.expire(now));
                self.both(|registry| registry.review(now, Duration::from_secs(10)));
            }
            13 => self.both(|registry| registry.leases().renew(&cluster, &address, now)),
            14 => self.both(|registry| registry.delete_topic(topic, (d % 2 == 0).then_some(&cluster))),
            15 => {
                let entries = [a, b].map(|byte| queues(d).on(pick(NAMES, byte)));
                self.both(|registry| registry.register_topic(topic, &entries, &settings));
            }
            16 => self.both(|registry| {
                registry
                    .edit_perm(&name, pick([PermEdit::WipeWrite, PermEdit::AddWrite, PermEdit::Restore], c))
            }),
            17 if a % 2 == 0 => {
                let map = Arc::new(AddressMap::parse(pick(ADDRESS_MAPS, b)).expect("the maps are valid"));
                self.both(|registry| registry.set_address_map(map.clone()));
            }
            17 => self.settings.delete_topic_with_broker_registration ^= true,
            18 => {
                self.settings.max_topics = pick([5, 100, 100], a);
                self.settings.max_topic_group_pairs = pick([8, 100, 100], b);
                self.settings.max_queue_mappings = pick([1, 100, 100], c);
            }
            _ => drop(self.snapshots.tidy(Duration::ZERO)),
        }
    }

    fn both<T: PartialEq + std::fmt::Debug>(&mut self, change: impl Fn(&mut Registry) -> T) {
        assert_eq!(change(&mut self.snapshots), change(&mut self.baseline));
    }

    fn register(&mut self, step: [u8; STEP_BYTES]) {
        let (broker, body, settings) = (broker(step), body(step), &self.settings);
        let origin = Origin {
            connection: ConnectionId(u64::from(step[3] % 4)),
            sender: None,
            closed: step[3] > 250,
            now: self.now,
        };
        let digest = BodyDigest::of(format!("{body:?}").as_bytes(), version::OWN);
        let expected = self.baseline.register(&broker, body.clone(), None, origin, settings);
        let repeated = self.snapshots.repeat(&broker, digest, origin, settings);
        let in_full = || self.snapshots.register(&broker, body, Some(digest), origin, settings);
        assert_eq!(repeated.map_or_else(in_full, Ok), expected);
    }
}

/// Mostly a group's own addresses in its own cluster, and now and then another's.
fn broker([_, a, b, c, ..]: [u8; STEP_BYTES]) -> Broker {
    let (name, host) = (pick(NAMES, a), pick(NAMES, if a > 230 { a / 3 } else { a }));
    let id = b % 3;
    Broker {
        cluster: pick(CLUSTERS, if b > 230 { b / 3 } else { a % 3 }).to_owned(),
        name: name.to_owned(),
        id: id.into(),
        address: format!("{host}:{}", if b > 180 { b / 3 % 3 } else { id }),
        ha_address: Some(format!("{host}:ha")),
        zone: pick(ZONES, c).map(str::to_owned),
        enable_acting_master: pick([Some(true), Some(true), Some(false), None], c / 3),
        heartbeat_timeout: None,
    }
}

fn body([_, a, _, _, topics, shape, version, extras]: [u8; STEP_BYTES]) -> RegistrationBody {
    let chosen = (0..8u8).filter(|bit| topics & (1 << bit) != 0);
    let twice = (extras & 0b11 == 0).then_some((TOPICS[0], queues(extras)));
    let mapping = QueueMapping {
        bname: pick(NAMES, if extras > 240 { extras } else { a }).to_owned(),
        curr_id_map: BTreeMap::from([(shape.into(), 0)]),
        dirty: false,
        epoch: 1 << (shape % 60),
        scope: String::new(),
        topic: None,
        total_queues: 1,
    };
    RegistrationBody {
        data_version: DataVersion {
            counter: (version % 2).into(),
            state_version: (version / 200).into(),
            timestamp: 0,
        },
        topics: chosen
            .map(|bit| (pick(TOPICS, bit), queues(shape.rotate_left(bit.into()))))
            .chain(twice)
            .collect(),
        mappings: (extras & 0b1100 == 0)
            .then(|| (pick(TOPICS, shape % 2).to_owned(), mapping))
            .into_iter()
            .collect(),
        filter_servers: (extras & 0b11_0000 == 0).then(|| format!("filter:{shape}")).into_iter().collect(),
    }
}

fn queues(byte: u8) -> QueueConfig {
    let count = pick([4, 8], byte);
    QueueConfig::new(count, count, pick([6, 4, 7], byte), (byte / 64).into())
}

/// Every answer that a view can give, in a fixed order.
fn all_answers(view: &View) -> Vec<String> {
    let mut answers = vec![format!("{:?}", view.cluster_info(OUTSIDER))];
    answers.extend(TOPICS.iter().flat_map(|topic| routes(view, topic)));
    let in_cluster = CLUSTERS.map(|cluster| TopicFilter::InCluster(cluster.to_owned()));
    for filter in
        [TopicFilter::All, TopicFilter::Unit, TopicFilter::WithUnitSubscriptionOnly].iter().chain(&in_cluster)
    {
        let mut topics = view.topics(filter);
        topics.sort();
        answers.push(format!("{topics:?}"));
    }
    answers
}

/// A topic's route in each way that it can be asked for.
fn routes(view: &View, topic: &str) -> Vec<String> {
    let mut answers = Vec::new();
    let plain = RouteQuery {
        topic,
        form: JsonForm::Standard,
        zone: None,
        acting_master: false,
        order_topic_conf: None,
        client: ClientAddress::default(),
    };
    let acting = RouteQuery {
        form: JsonForm::Legacy,
        acting_master: true,
        order_topic_conf: Some("a:\"1"),
        client: OUTSIDER,
        ..plain
    };
    for query in [
        plain,
        acting,
        RouteQuery { zone: Some("NEAR"), client: OUTSIDER, ..plain },
        RouteQuery { zone: Some("far"), ..acting },
        RouteQuery { zone: Some("FAR"), form: JsonForm::Legacy, acting_master: true, ..plain },
    ] {
        let mut body = Vec::new();
        assert_eq!(view.write_route(&query, &mut body), !body.is_empty());
        // Only the order of filter servers is free.
        if memchr::memmem::find_iter(&body, b"filter:").nth(1).is_some() {
            let length = body.len();
            body = query.form.encode(&json::parse::<Route>(&body).expect("a route reads back"));
            assert_eq!(body.len(), length);
        }
        answers.push(String::from_utf8(body).expect("a route is text"));
    }
    answers
}

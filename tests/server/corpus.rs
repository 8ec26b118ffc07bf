//! Replays what the official server answered, in order, on one connection to a fresh server.
//!
//! `WAYPOST_CORPUS=FILE` replays another recording instead, and prints where Waypost differs from it.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::common::*;

const CORPUS: &str = include_str!("../corpus/java-5.5.1.jsonl");

/// What Waypost answers instead.
enum Instead {
    /// Code 1, with this in the remark.
    Error(&'static str),
    /// Code 0, with a body for which this holds.
    Success(fn(&str) -> bool),
}

use Instead::{Error, Success};

/// Each deliberate difference, under its name in `docs/compatibility.md`, with the exchanges that show it.
const DIFFERENCES: &[(&str, &[(&str, Instead)])] = &[
    (
        // Java's remark is an exception's text, or it takes a missing field for null and often reports success.
        "bad-input-is-refused",
        &[
            ("bad_register_not_json", Error("RegisterBrokerBody")),
            ("bad_register_cut_json", Error("RegisterBrokerBody")),
            ("bad_register_not_zlib", Error("compressed")),
            ("bad_register_cut_zlib", Error("zlib")),
            ("bad_register_no_broker_id", Error("brokerId")),
            ("bad_register_wordy_broker_id", Error("brokerId")),
            ("bad_register_no_cluster", Error("clusterName")),
            ("bad_route_no_topic", Error("topic")),
            ("bad_route_no_fields", Error("topic")),
            ("bad_kv_put_no_value", Error("value")),
            ("bad_kv_get_no_key", Error("key")),
            ("bad_kv_list_no_namespace", Error("namespace")),
            ("bad_data_version_not_json", Error("DataVersion")),
            ("bad_register_topic_not_json", Error("not a route")),
            ("bad_delete_topic_no_topic", Error("topic")),
            ("bad_wipe_no_broker_name", Error("brokerName")),
            ("bad_cluster_topics_no_cluster", Error("cluster")),
            ("bad_member_group_no_broker_name", Error("brokerName")),
            ("bad_heartbeat_no_address", Error("brokerAddr")),
        ],
    ),
    // Java leaves a group without addresses behind, on which its own client throws.
    (
        "refusal-changes-nothing",
        &[("fault_rejected_cluster_info", Success(|body| !body.contains("fault-lone")))],
    ),
    // 5.x brokers say `compressed=false` even when they compress, so Java turns them away.
    ("unflagged-zlib-is-read", &[("fault_unflagged_zlib", Success(|body| body == r#"{"table":{}}"#))]),
    // Java serves a new plain topic with the mappings of a deleted static one.
    ("mappings-follow-their-topic", &[("fault_mapping_route", Success(|body| !body.contains("Mapping")))]),
    // Java falls back to bare keys, which a client that asked for standard JSON cannot read.
    (
        "zones-keep-the-json-form",
        &[("zone_route_standard", Success(|body| body.contains(r#"{"0":"127.0.1.40"#)))],
    ),
    // Waypost has settings of its own, and keeps secrets and unknown keys to itself.
    ("own-settings-are-listed", &[("fresh_config", Success(|body| body.contains("\nrouteEngine=")))]),
    // Java echoes a number from its own counter.
    ("missing-opaque-is-zero", &[("header_minimal", Success(|body| body.contains("clusterAddrTable")))]),
];

#[derive(Deserialize)]
struct Exchange {
    name: String,
    #[serde(with = "hex")]
    request_hex: Vec<u8>,
    #[serde(with = "hex")]
    response_hex: Vec<u8>,
}

pub fn requests() -> impl Iterator<Item = Vec<u8>> {
    CORPUS.lines().map(|line| serde_json::from_str::<Exchange>(line).unwrap().request_hex)
}

/// All that a reply means. Lists are sets, and of several brokers the system topic list may name any.
fn meaning(reply: &Reply) -> Value {
    let mut body = json_of(&reply.body).unwrap_or_else(|| String::from_utf8_lossy(&reply.body).into());
    sort_lists(&mut body);
    if let Some(address) = body.get_mut("brokerAddr") {
        *address = "any".into();
    }
    json!({"header": reply.header, "body": body})
}

fn sort_lists(value: &mut Value) {
    match value {
        Value::Array(list) => list.sort_by_cached_key(Value::to_string),
        Value::Object(members) => members.values_mut().for_each(sort_lists),
        _ => {}
    }
}

#[test]
fn replies_match_the_official_server() {
    for engine in ["snapshot", "rwlock"] {
        with_each_worker_count(&[("routeEngine", engine)], |server| {
            let mut client = server.connect();
            let mut unexplained = Vec::new();
            let text = std::env::var("WAYPOST_CORPUS")
                .map_or(CORPUS.to_owned(), |path| std::fs::read_to_string(path).unwrap());
            for line in text.lines() {
                let Exchange { name, request_hex, response_hex } = serde_json::from_str(line).unwrap();
                client.send_bytes(&request_hex);
                if response_hex.is_empty() {
                    // This waits behind the connection's writes.
                    client.call(Request::get_kv("barrier", "barrier"));
                    continue;
                }
                let (reply, mut recorded) = (client.receive(), Reply::parse(&response_hex));
                recorded.header["version"] = 515.into();
                let differs = meaning(&reply) != meaning(&recorded);
                let instead =
                    DIFFERENCES.iter().flat_map(|(_, cases)| *cases).find(|(case, _)| *case == name);
                let as_expected = match instead {
                    None => !differs,
                    Some((_, Error(cause))) => differs && reply.code() == 1 && reply.remark().contains(cause),
                    Some((_, Success(holds))) => {
                        differs && reply.code() == 0 && holds(str::from_utf8(&reply.body).unwrap())
                    }
                };
                if !as_expected {
                    unexplained.push(format!(
                        "{name}\n  java    {}\n  waypost {}",
                        meaning(&recorded),
                        meaning(&reply)
                    ));
                }
            }
            assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
        });
    }
}

#[test]
fn every_difference_is_documented() {
    let page = include_str!("../../docs/compatibility.md");
    let missing: BTreeSet<_> = DIFFERENCES
        .iter()
        .map(|(name, _)| name)
        .filter(|name| !page.contains(&format!("`{name}`")))
        .collect();
    assert_eq!(missing, BTreeSet::new());
}

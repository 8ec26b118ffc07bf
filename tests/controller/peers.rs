//! Raft messages from a peer that has gone wrong.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::requests::*;

fn ballot(term: u64, candidate: u64) -> Value {
    json!({"term": term, "candidate": candidate, "won": true})
}

fn at(term: u64, leader: u64, index: u64) -> Value {
    json!({"term": term, "leader": leader, "index": index})
}

fn append(ballot: Value, after: Value, records: &[(Value, Value)], committed: Value) -> Value {
    let records = Vec::from_iter(records.iter().map(|(at, content)| json!({"at": at, "content": content})));
    json!({"append": {"ballot": ballot, "after": after, "records": records, "committed": committed}})
}

fn piece(voters: Value, offset: u64, base64: &str, done: bool) -> Value {
    let header = json!({"id": "6", "through": at(5, 1, 5), "voters": voters, "votersSince": at(0, 0, 0)});
    json!({"snapshot": {"ballot": ballot(5, 1), "header": header, "offset": offset, "base64": base64, "done": done}})
}

#[test]
fn a_malformed_message_is_refused_and_leaves_no_trace() {
    let mut cluster = Cluster::plan(2, &[]);
    cluster.start_node(0).unwrap();
    let mut peer = cluster.connect(0);
    let store = peer.call(probe()).json()["node"]["store"].as_u64().unwrap();
    let mut send = |body| peer.call(peer_message(body).field("toStore", store));
    let heartbeat = |ballot, after| append(ballot, after, &[], Value::Null);
    let record = |at_, content| append(ballot(5, 1), at(0, 0, 0), &[(at_, content)], Value::Null);
    let member = json!({"name": "n1", "address": "a:1", "store": 8});
    for (body, remark) in [
        (heartbeat(ballot(5, store), Value::Null), "not the sender's"),
        (heartbeat(ballot(u64::MAX, 1), Value::Null), "out of range"),
        (heartbeat(ballot(5, 1), at(5, 1, u64::MAX)), "out of range"),
        (heartbeat(ballot(5, 1), at(5, 1, 0)), "not the founding one"),
        (json!({"vote": {"ballot": ballot(5, 1), "last": null}}), "does not fit"),
        (record(at(5, 1, 1), json!({"voters": [[0, 1, 9]]})), "not the members"),
        (record(at(5, 1, 2), json!("blank")), "not consecutive"),
        (
            record(at(5, 1, 1), json!({"members": {"voters": [[7]], "nodes": {"8": member}}})),
            "not the members",
        ),
        (
            record(at(5, 1, 1), json!({"members": {"voters": [[]], "nodes": {"8": member}}})),
            "not the members",
        ),
        (record(at(6, 1, 1), json!("blank")), "newer than the ballot"),
        (append(ballot(5, 1), at(5, 1, 1), &[], at(4, 1, 99)), "another log"),
        (piece(json!([[0, 1]]), 1 << 40, "e30=", false), "too large"),
        (piece(json!([[0, 9]]), 0, "e30=", false), "not the members"),
        (piece(json!([[0, 1]]), 0, "e30=", true), "holds no state"),
    ] {
        send(body).assert_refused(1, remark);
    }
    assert!(send(piece(json!([[0, 1]]), 0, "e30=", false)).json()["seen"].is_object());
    assert_eq!(send(piece(json!([[0, 1]]), 3, "e30=", false)).json(), "startOver");
    let valid = || peer_message(heartbeat(ballot(5, 1), Value::Null));
    peer.call(valid()).assert_refused(1, "it names no store");
    peer.call(valid().field("toStore", 7)).assert_refused(1, "it is for store 7");

    cluster.stop_node(0);
    (0..2).for_each(|node| cluster.start_node(node).unwrap());
    let _brokers = cluster.found_pair();
}

use serde_json::{Value, json};

use super::route;
use crate::client::queues::PublishQueues;

fn two_groups() -> Value {
    route(2, &[("a", "a:1"), ("b", "b:1")])
}

/// Where the keys go whose Java hashes are 0, 1, 2 and so on; `-` for nowhere.
fn places(route: Value, count: u8) -> String {
    let queues = PublishQueues::new(&serde_json::from_value(route).unwrap());
    let place = |hash: u8| match queues.for_key(&char::from(hash).to_string()) {
        Some(queue) => format!("{}{}", queue.master.broker_name, queue.id),
        None => "-".to_owned(),
    };
    Vec::from_iter((0..count).map(place)).join(" ")
}

#[test]
fn a_plain_route_gives_the_writable_queues_of_masters() {
    assert_eq!(places(two_groups(), 5), "a0 a1 b0 b1 a0");
    let (mut read_only, mut masterless) = (two_groups(), two_groups());
    read_only["queueDatas"][0]["perm"] = json!(4);
    assert_eq!(places(read_only, 3), "b0 b1 b0");
    masterless["brokerDatas"][1]["brokerAddrs"] = json!({ "1": "b:2" });
    assert_eq!(places(masterless, 3), "a0 a1 a0");
    assert_eq!(places(route(0, &[("a", "a:1")]), 1), "-");
}

#[test]
fn an_ordered_topic_keeps_its_places_through_a_missing_master() {
    let with = |conf| {
        let mut route = two_groups();
        route["orderTopicConf"] = json!(conf);
        places(route, 5)
    };
    assert_eq!(with("b:1;gone:1;a:2"), "b0 - a0 a1 b0");
    assert_eq!(with(" b : 1 ;typo; a:x;a:1;"), "b0 a0 b0 a0 b0");
    assert_eq!(with(""), "a0 a1 b0 b1 a0");
}

#[test]
fn a_logical_queue_goes_to_the_highest_epoch() {
    let mut route = two_groups();
    route["topicQueueMappingByBroker"] = json!({
        "a": { "bname": "a", "epoch": 1i64 << 40, "totalQueues": 4, "currIdMap": { "1": 7 } },
        "b": { "bname": "b", "epoch": 1, "totalQueues": 3, "currIdMap": { "0": 5, "1": 6, "3": 7 } },
    });
    assert_eq!(places(route, 5), "b0 a1 - b3 b0");
}

#[test]
fn absurd_counts_take_bounded_memory() {
    assert_eq!(places(route(i32::MAX, &[("a", "a:1")]), 2), "a0 a1");
}

#[test]
fn sharding_keys_hash_as_java_strings() {
    let queues = PublishQueues::new(&serde_json::from_value(route(1000, &[("a", "a:1")])).unwrap());
    // Their hash codes: 99162322, -2147483648, and 1772899 from two surrogates.
    for (key, id) in [("hello", 322), ("polygenelubricants", 648), ("😀", 899)] {
        assert_eq!(queues.for_key(key).unwrap().id, id);
    }
}

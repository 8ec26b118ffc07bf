use std::io::Read;

use crate::common::*;
use crate::corpus;

#[test]
fn a_bad_frame_closes_its_own_connection_alone() {
    let frames: [&[u8]; 7] = [
        b"\xff\xff\xff\xff",
        b"\x01\x00\x00\x00",
        b"\0\0\0\x08\x07\0\0\x02",
        b"\0\0\0\x08\0\0\0\x09",
        b"\0\0\0\x08\0\0\0\x04{\"a\"",
        b"\0\0\0\x08\x01\0\0\x04\0\x69\0\0",
        b"GET / HTTP/1.1\r\n",
    ];
    with_each_worker_count(&[], |server| {
        let mut bystander = server.join(&Broker::master("a", ["orders"]));
        for frame in frames {
            let mut first = server.connect();
            first.send_bytes(frame);
            first.assert_closed();

            let mut later = server.connect();
            later.send_bytes(&[&Request::route("orders").frame(), frame].concat());
            later.receive().assert_success();
            later.assert_closed();
        }
        assert_eq!(bystander.groups_of("orders"), ["a"]);
    });
}

#[test]
fn a_bad_field_or_body_is_named_and_changes_nothing() {
    let broker = Broker::master("a", ["orders"]);
    let changed =
        Broker { queues: 9, data_version: 2, ..broker.clone() }.registration().field("__ZONE_NAME", "new");
    let cases = [
        (changed.clone().without("clusterName"), "clusterName"),
        (changed.clone().without("brokerName"), "brokerName"),
        (changed.clone().without("brokerAddr"), "brokerAddr"),
        (changed.clone().field("brokerId", "first"), "brokerId"),
        (changed.clone().field("heartbeatTimeoutMillis", "-1"), "heartbeatTimeoutMillis"),
        (changed.clone().field("bodyCrc32", "0x1"), "bodyCrc32"),
        (changed.clone().field("bodyCrc32", 1), "crc32 not match"),
        (changed.clone().body("{\"topicConfigSerializeWrapper\":"), "RegisterBrokerBody"),
        (
            changed.clone().body(r#"{"topicConfigSerializeWrapper":{"topicConfigTable":{"T":{}}}}"#),
            "topicName",
        ),
        (changed.body(*b"\x78\x9c\xff\xff"), "zlib"),
        (broker.request(104).without("brokerName"), "brokerName"),
        (broker.request(322).body("[1"), "DataVersion"),
        (broker.request(904).without("brokerAddr"), "brokerAddr"),
        (Request::new(105), "topic"),
        (Request::new(216), "topic"),
        (Request::new(205), "brokerName"),
        (Request::new(217).field("topic", "orders").body(r#"{"queueDatas":[{}]}"#), "brokerName"),
        (Request::put_kv("space", "key", "").without("value"), "value"),
    ];
    with_each_worker_count(&[], |server| {
        let mut client = server.join(&broker);
        let questions =
            [Request::route("orders"), Request::new(106), Request::new(219).field("namespace", "space")];
        let state = |client: &mut Client| questions.clone().map(|question| client.call(question).body);
        let before = state(&mut client);
        for (request, cause) in cases.clone() {
            client.call(request).assert_refused(1, cause);
            assert_eq!(state(&mut client), before, "after a bad {cause}");
        }
    });
}

#[test]
fn deep_nesting_is_skipped_without_recursion() {
    let server = TestServer::start(&[]);
    let nested = format!(r#"{{"unknown":{}{}}}"#, "[".repeat(1 << 20), "]".repeat(1 << 20));
    server.connect().call(Broker::master("a", ["orders"]).registration().body(nested)).assert_success();
}

/// A panic in any thread stops the whole server, which the last call would notice.
#[test]
fn damaged_requests_of_every_kind_leave_the_server_standing() {
    let server = TestServer::start(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    // A damaged 318 could turn notices on, and send them to a damaged address.
    let requests =
        corpus::requests().filter(|frame| !String::from_utf8_lossy(frame).contains(r#""code":318"#));
    let requests: Vec<_> = requests.filter(|frame| frame[8..10] != 318_i16.to_be_bytes()).collect();
    for _ in 0..3000 {
        let mut frame = random.choice(&requests).unwrap().clone();
        let at = random.usize(8..frame.len());
        frame[at] = *random.choice(b"-09\"\\{}[],:\0\xff").unwrap();
        let mut client = server.connect();
        client.send_bytes(&[frame, Request::get_kv("none", "none").frame()].concat());
        let _replied_or_closed = client.stream.read(&mut [0]);
    }
    assert_eq!(server.join(&Broker::master("last", ["orders"])).groups_of("last"), ["last"]);
}

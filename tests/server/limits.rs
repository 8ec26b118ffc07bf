use std::io::{Read, Write};

use serde_json::json;

use crate::common::*;

fn many_topics(count: usize) -> Broker {
    Broker::master("a", (0..count).map(|number| format!("topic-{number:0100}")))
}

#[test]
fn each_table_limit_is_refused_by_name() {
    let server = TestServer::start(&[
        ("maxTopics", "3"),
        ("maxBrokers", "2"),
        ("maxNameLength", "30"),
        ("maxKvBytes", "1024"),
    ]);
    let mut client = server.join(&Broker::master("a", ["orders"]));
    let long = "x".repeat(31);
    client.call(Broker::master("b", ["more"]).registration()).assert_refused(1, "maxTopics");
    client.call(Broker::master("b", [&long]).registration()).assert_refused(1, "maxNameLength");
    client.call(Request::route(&long)).assert_refused(1, "maxNameLength");
    let zoned = Request::route("orders").field("__ZONE_MODE", true).field("__ZONE_NAME", &long);
    client.call(zoned).assert_refused(1, "maxNameLength");
    let deletion = Request::new(216).field("topic", "orders").field("clusterName", &long);
    client.call(deletion).assert_refused(1, "maxNameLength");
    let mappings = json!({"topicQueueMappingInfoMap": {"orders": {"bname": long}}});
    let mapped = json!({"topicConfigSerializeWrapper": mappings}).to_string();
    client.call(Broker::master("b", ["orders"]).request(103).body(mapped)).assert_refused(1, "maxNameLength");
    let filtered = json!({"filterServerList": vec!["host:1"; 129]}).to_string();
    client.call(Broker::master("b", ["orders"]).request(103).body(filtered)).assert_refused(1, "128");
    client.call(Broker::master("b", ["orders"]).registration()).assert_success();
    client.call(Broker::master("b", ["orders"]).slave(1).registration()).assert_refused(1, "maxBrokers");
    client.call(Request::put_kv("space", "key", &"x".repeat(2000))).assert_refused(1, "maxKvBytes");
    assert_eq!(client.groups_of("orders"), ["a", "b"]);
}

#[test]
fn pairs_queue_counts_and_mappings_are_bounded_and_a_full_table_still_takes_repeats() {
    let limits = [("maxTopicGroupPairs", "5"), ("maxQueueConfigs", "2"), ("maxQueueMappings", "2")];
    let (server, first) = (TestServer::start(&limits), Broker::master("a", ["orders", "payments"]));
    let (mut client, other) = (server.join(&first), Broker::master("b", ["orders"]));
    let with = |wrapper| other.request(103).body(json!({"topicConfigSerializeWrapper": wrapper}).to_string());
    let larger = Broker::master("b", ["orders", "payments"]);
    client.call(larger.registration()).assert_refused(1, "maxTopicGroupPairs");
    let counts = json!({"x": {"topicName": "x", "readQueueNums": 1}, "y": {"topicName": "y"}});
    client.call(with(json!({"topicConfigTable": counts}))).assert_refused(1, "maxQueueConfigs");
    let mapping = json!({"orders": {"bname": "b", "currIdMap": {"0": 0, "1": 1, "2": 2}}});
    client.call(with(json!({"topicQueueMappingInfoMap": mapping}))).assert_refused(1, "maxQueueMappings");
    let many = serde_json::Map::from_iter((0..=100_000).map(|key| (key.to_string(), json!({"bname": ""}))));
    client.call(with(json!({"topicQueueMappingInfoMap": many}))).assert_refused(1, "more than 100000 queue");

    client.call(other.registration()).assert_success();
    client.call(Broker { data_version: 2, ..first }.registration()).assert_success();
    assert_eq!(client.groups_of("orders"), ["a", "b"]);
}

#[test]
fn a_broker_whose_registrations_are_refused_keeps_the_routes_that_it_has() {
    let server = TestServer::start(&[("maxTopics", "3"), ("scanNotActiveBrokerInterval", "10")]);
    let (grown, silent) =
        (Broker::master("a", ["orders", "more", "still-more"]), Broker::master("b", ["orders"]));
    let refused =
        [(grown.registration(), "maxTopics"), (grown.registration().body("{"), "RegisterBrokerBody")];
    let mut client = server.connect();
    for (registration, cause) in refused {
        // The silent one's lease starts later, so it would be the second to expire.
        for broker in [&Broker::master("a", ["orders"]), &silent] {
            client.call(broker.registration().field("heartbeatTimeoutMillis", 2000)).assert_success();
        }
        eventually("the silent one expires", || {
            client.call(registration.clone()).assert_refused(1, cause);
            !client.groups_of("orders").contains(&silent.name)
        });
        assert_eq!(client.groups_of("orders"), ["a"]);
    }
}

#[test]
fn brokers_that_a_lowered_limit_kept_can_return_with_what_they_had_and_no_more() {
    for limit in
        ["maxTopics=3", "maxTopicGroupPairs=3", "maxQueueConfigs=1", "maxBrokers=1", "maxNameLength=8"]
    {
        let (server, brokers) =
            (TestServer::start(&[]), ["a", "b"].map(|name| Broker::master(name, ["x", "y"])));
        let (connections, mut client) =
            (brokers.each_ref().map(|broker| server.join(broker)), server.connect());
        client.call(Request::new(318).body(limit)).assert_success();
        drop(connections);
        eventually("both have left", || client.groups_of("x").is_empty());

        let setting = limit.split('=').next().unwrap();
        let _a = server.join(&brokers[0]);
        client.call(Broker::master("b", ["x", "y", "z"]).registration()).assert_refused(1, setting);
        client.call(Broker::master("c", ["x", "y"]).registration()).assert_refused(1, setting);
        let _b = server.join(&brokers[1]);
        assert_eq!(client.groups_of("x"), ["a", "b"]);
    }
}

#[test]
fn the_frame_limit_can_be_raised() {
    let padded = Broker::master("a", ["orders"]).registration();
    let padded = padded.clone().body([padded.body, vec![b' '; 17 << 20]].concat());

    let stock = TestServer::start(&[]);
    let mut refused = stock.connect();
    refused.send_bytes(&padded.frame()[..8]);
    refused.assert_closed();

    TestServer::start(&[("frameMaxLength", "20000000")]).connect().call(padded).assert_success();
}

#[test]
fn connections_beyond_the_limit_are_closed_until_one_leaves() {
    let server = TestServer::start(&[("maxConnections", "1")]);
    let mut first = server.connect();
    first.call(Request::new(106)).assert_success();
    server.connect().assert_closed();
    drop(first);
    eventually("the seat is free", || {
        let mut stream = server.connect().stream;
        stream.write_all(&Request::new(106).frame()).is_ok()
            && stream.read(&mut [0]).is_ok_and(|count| count == 1)
    });
}

#[test]
fn a_half_sent_frame_times_out() {
    let server = TestServer::start(&[("frameTimeoutSeconds", "1")]);
    let mut idle = server.connect();
    let frame = Request::route("orders").frame();
    let mut stalled = [&frame[..20], b"\0", b"PROXY TCP4", b"\x16\x03\x01\x01\x00\x01"].map(|start| {
        let mut client = server.connect();
        client.send_bytes(start);
        client
    });
    stalled.iter_mut().for_each(Client::assert_closed);
    idle.call(Request::new(106)).assert_success();
}

#[test]
fn a_client_that_never_reads_costs_little_and_loses_nothing() {
    // Its replies come to some 200 MB. Buffering even 4 MB of them would get it closed.
    let server = TestServer::start(&[("maxBufferedBytes", "8000000"), ("workerThreads", "1")]);
    let broker = many_topics(5000);
    let mut others = server.join(&broker);
    let mut hoarders: Vec<_> = (0..20).map(|_| server.connect()).collect();
    for hoarder in &mut hoarders {
        hoarder.send_bytes(&Request::new(206).frame().repeat(20));
    }
    for _ in 0..200 {
        assert_eq!(others.groups_of("a"), ["a"]);
    }
    let whole = others.call(Request::new(206)).body;
    for hoarder in &mut hoarders {
        (0..20).for_each(|_| assert!(hoarder.receive().body == whole));
    }
}

#[test]
fn hoarders_of_memory_make_way_for_a_registration() {
    with_each_worker_count(&[("maxBufferedBytes", "4000000")], |server| {
        let endless = Request::new(103).body(vec![b' '; 8 << 20]).frame();
        let mut hoarders = [(); 2].map(|()| server.connect());
        for hoarder in &mut hoarders {
            hoarder.send_bytes(&endless[..1_500_000]);
            hoarder.stream.set_nonblocking(true).unwrap();
        }
        let mut broker = server.connect();
        eventually("a hoarder is closed", || {
            broker.call(many_topics(4000).registration()).assert_success();
            hoarders.iter_mut().any(|hoarder| {
                !hoarder
                    .stream
                    .read(&mut [0])
                    .is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
            })
        });
    });
}

#[test]
fn full_queues_answer_busy_but_never_refuse_a_close() {
    let server = TestServer::start(&[("maxBufferedBytes", "4096")]);
    let mut client = server.join(&Broker::master("a", ["orders"]));
    client.send_bytes(&Request::new(106).frame().repeat(20));
    let replies: Vec<_> = (0..20).map(|_| client.receive()).collect();
    replies.iter().find(|reply| reply.code() != 0).unwrap().assert_refused(2, "maxBufferedBytes");

    client.send_bytes(&Request::put_kv("space", "key", "value").oneway().frame().repeat(20));
    drop(client);
    let mut watcher = server.connect();
    eventually("the broker is gone", || watcher.groups_of("orders").is_empty());
}

#[test]
fn unread_questions_leave_room_for_a_registration() {
    let server = TestServer::start(&[("maxBufferedBytes", "2000000")]);
    let mut broker = server.join(&many_topics(2000));
    let _other = server.join(&Broker::master("b", ["orders"]));
    // A few lists fill a socket, and the questions behind them wait. Those of a dozen would fill the queues.
    let questions = Request::new(206).frame().repeat(250);
    let mut hoarders: Vec<_> = (0..20).map(|_| server.connect()).collect();
    let mut first_codes = Vec::new();
    for hoarder in &mut hoarders {
        hoarder.send_bytes(&questions);
        first_codes.push(hoarder.receive().code());
        broker.call(Broker::master("b", ["orders"]).registration()).assert_success();
    }
    assert!(first_codes.contains(&2), "{first_codes:?}");
}

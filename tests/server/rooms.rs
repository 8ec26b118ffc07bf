//! Whatever clients do, brokers have room.

use std::io::Write;

use crate::common::*;

#[test]
fn clients_that_fill_their_room_with_requests_of_any_kind_leave_the_brokers_theirs() {
    let server = TestServer::start(&[("maxBufferedBytes", "4000000")]);
    let a = Broker::master("a", (0..2000).map(|number| format!("topic-{number:0100}")));
    let mut broker = server.join(&a);
    let floods = [
        Request::new(22109).field("topic", "none"),
        Request::new(22108),
        Request::new(22110),
        Request::new(216).field("topic", "none"),
        Request::put_kv("space", "key", "value"),
    ];
    for (round, flood) in floods.iter().enumerate() {
        let mut crowd = Vec::from_iter((0..40).map(|_| server.connect()));
        for client in &mut crowd {
            let _closed_if_stuck = client.stream.write_all(&flood.frame().repeat(250));
            broker.call(Broker::master("b", [round]).registration()).assert_success();
            broker.call(Request::new(106)).assert_success();
        }
        let _new = server.join(&Broker::master(&format!("new-{round}"), 0..3000));
    }
    assert_eq!(broker.groups_of("a"), ["a"]);
}

#[test]
fn clients_that_do_not_read_never_cost_a_broker_its_half_sent_heartbeat() {
    with_each_worker_count(
        &[("maxBufferedBytes", "4000000"), ("serverSocketSndBufSize", "8192")],
        |server| {
            let a = Broker::master("a", ["orders"]);
            let (mut broker, heartbeat) = (server.join(&a), a.request(904).frame());
            broker.call(Request::put_kv("space", "key", &"x".repeat(1_500_000))).assert_success();
            broker.send_bytes(&heartbeat[..20]);
            let mut hoarders = [(); 4].map(|()| server.connect());
            for hoarder in &mut hoarders {
                hoarder.send(Request::get_kv("space", "key"));
                hoarder.stream.peek(&mut [0]).unwrap();
            }
            let sent = std::io::copy(&mut hoarders[0].stream, &mut std::io::sink());
            assert!(sent.is_ok_and(|bytes| bytes < 1_500_000), "the first hoarder should be closed");
            broker.send_bytes(&heartbeat[20..]);
            broker.receive().assert_success();
        },
    );
}

#[test]
fn those_who_do_not_read_a_large_reply_share_one_copy() {
    // Two copies of any of these would be too much.
    let server = TestServer::start(&[("maxBufferedBytes", "2000000"), ("serverSocketSndBufSize", "8192")]);
    let mut client = server.join(&Broker::master("a", (0..700).map(|number| format!("{number:01000}"))));
    client.call(Request::put_kv("space", "key", &"x".repeat(700_000))).assert_success();
    for question in [Request::new(22108), Request::new(206), Request::new(219).field("namespace", "space")] {
        let mut hoarders = [(); 20].map(|()| server.connect());
        hoarders.iter_mut().for_each(|hoarder| hoarder.send(question.clone()));
        let whole = server.connect().call(question).assert_success().body;
        assert!(whole.len() > 700_000 && hoarders.iter_mut().all(|hoarder| hoarder.receive().body == whole));
    }
}

#[test]
fn a_listed_broker_and_one_that_was_registered_get_in_when_clients_have_every_seat() {
    let (listed, known, stranger) = ([127, 0, 0, 2], [127, 0, 0, 3], [127, 0, 0, 4]);
    for (list, host) in [("127.0.0.2", listed), ("", known)] {
        let server = TestServer::start(&[("maxConnections", "2"), ("brokerAllowList", list)]);
        let (a, mut client) = (Broker::master("a", ["orders"]), server.connect());
        if host == known {
            connect_from(known, server.address()).call(a.registration()).assert_success();
            eventually("it has left", || client.groups_of("orders").is_empty());
        }
        let mut last = server.connect();
        last.call(Request::new(106)).assert_success();
        connect_from(stranger, server.address()).assert_closed();

        let [mut broker, mut neighbour] = [(); 2].map(|()| connect_from(host, server.address()));
        broker.call(a.registration()).assert_success();
        neighbour.assert_closed();
        broker.call(a.request(904)).assert_success();
        assert_eq!(client.groups_of("orders"), ["a"]);
    }
}

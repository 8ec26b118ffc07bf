use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use crate::common::*;

#[test]
fn a_write_is_visible_to_every_worker_once_it_is_acknowledged() {
    with_each_worker_count(&[], |server| {
        let mut readers: Vec<_> = (0..4).map(|_| server.connect()).collect();
        let mut writer = server.connect();
        for round in 1..100 {
            let broker =
                Broker { queues: round, data_version: round.into(), ..Broker::master("a", ["orders"]) };
            writer.call(broker.registration()).assert_success();
            for reader in &mut readers {
                assert_eq!(
                    reader.call(Request::route("orders")).json()["queueDatas"][0]["readQueueNums"],
                    round
                );
            }
        }
    });
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    with_each_worker_count(&[], |server| {
        let mut client = server.connect();
        for request in [Broker::master("a", ["orders"]).registration(), Request::route("orders")] {
            request.frame().iter().for_each(|&byte| client.send_bytes(&[byte]));
            client.receive().assert_success();
        }
    });
}

#[test]
fn a_deep_pipeline_of_mixed_requests_gets_each_reply_once() {
    with_each_worker_count(&[], |server| {
        let broker = Broker::master("a", ["orders"]);
        let mut client = server.join(&broker);
        let request = |opaque: i32| match opaque % 50 {
            0 => (Request::new(106), 0),
            1 => (Request::get_kv("none", "none"), 22),
            2 => (broker.request(904), 0),
            3 => (Request::route("unknown"), 17),
            _ => (Request::route("orders"), 0),
        };
        let stream: Vec<u8> =
            (0..20_000).flat_map(|opaque| request(opaque).0.with("opaque", opaque).frame()).collect();
        let mut sender = Client { stream: client.stream.try_clone().unwrap() };
        thread::scope(|scope| {
            scope.spawn(|| sender.send_bytes(&stream));
            let mut replies: Vec<_> =
                (0..20_000).map(|_| client.receive()).map(|reply| (reply.opaque(), reply.code())).collect();
            replies.sort_unstable();
            assert!(replies.into_iter().eq((0..20_000).map(|opaque| (opaque.into(), request(opaque).1))));
        });
    });
}

#[test]
fn long_routes_arrive_whole_and_in_order_though_the_socket_fills() {
    let server = TestServer::start(&[]);
    let names = (0..200).map(|number| format!("{number:0>100}"));
    let _brokers = Vec::from_iter(names.map(|name| server.join(&Broker::master(&name, ["orders"]))));
    let mut client = server.connect();
    let route = client.call(Request::route("orders")).assert_success().json();
    // Once the table is quiet, a look-up that comes alone is answered straight from the snapshot.
    thread::sleep(Duration::from_secs(1));
    for opaque in 0..200 {
        client.send(Request::route("orders").with("opaque", opaque));
        thread::sleep(Duration::from_millis(2));
    }
    for opaque in 0..200 {
        let reply = client.receive();
        assert!(reply.opaque() == opaque && reply.json() == route, "reply {opaque} is wrong");
    }
}

#[test]
fn a_oneway_request_acts_and_is_never_answered() {
    with_each_worker_count(&[], |server| {
        let mut client = server.connect();
        for request in [
            Request::put_kv("space", "key", "value"),
            Request::new(9999),
            Request::route("x"),
            Request::new(103),
        ] {
            client.send(request.oneway());
        }
        let reply = client.call(Request::get_kv("space", "key").with("opaque", 7));
        assert_eq!((reply.opaque(), reply.field("value")), (7, Some("value")));
    });
}

#[test]
fn replies_take_the_header_form_of_the_server() {
    let server = TestServer::start(&[("rocketmq.serialize.type", "ROCKETMQ")]);
    let mut client = server.connect();
    client.send(Request::new(206).with("opaque", 9));
    let header = "0000 00 0203 00000009 00000001 00000000 00000000".replace(' ', "");
    assert_eq!(
        hex::encode(client.receive_frame()),
        format!("0000002901000015{header}{}", hex::encode(r#"{"topicList":[]}"#))
    );
}

#[test]
fn look_ups_wait_for_service_and_nothing_else_does() {
    let server = TestServer::start(&[("needWaitForService", "true"), ("waitSecondsForService", "3600")]);
    let mut client = server.join(&Broker::master("a", ["orders"]));
    client.call(Request::route("orders")).assert_refused(1, "name server not ready");
    client.call(Request::new(318).body("waitSecondsForService=0")).assert_success();
    assert_eq!(client.groups_of("orders"), ["a"]);
}

#[test]
fn kv_values_outlive_the_server() {
    let first = TestServer::start(&[]);
    first.connect().call(Request::put_kv("space", "key", "välue\n")).assert_success();
    first.server.stop();
    let second = TestServer::start_in(first.home, &[]);
    assert_eq!(second.connect().call(Request::get_kv("space", "key")).field("value"), Some("välue\n"));
}

#[test]
fn stopping_closes_the_connections_and_the_port() {
    let server = TestServer::start(&[]);
    let (address, mut client) = (server.address(), server.join(&Broker::master("a", ["orders"])));
    server.server.stop();
    client.assert_closed();
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn a_graceful_stop_closes_idle_clients_and_serves_routes_to_the_end() {
    let server = TestServer::start(&[("enableShutdownGracefully", "true"), ("shutdownWaitTimeSeconds", "8")]);
    let (address, mut broker) = (server.address(), server.join(&Broker::master("a", ["orders"])));
    let mut idle = server.connect();
    assert_eq!(idle.groups_of("orders"), ["a"]);
    let stopping = thread::spawn(|| server.server.stop());
    idle.assert_closed();
    let mut starting = Client::connect(address);
    assert_eq!(starting.groups_of("orders"), ["a"]);
    thread::sleep(std::time::Duration::from_millis(2500));
    broker.call(Request::new(106)).assert_success();
    assert_eq!(starting.groups_of("orders"), ["a"]);
    stopping.join().unwrap();
    broker.assert_closed();
}

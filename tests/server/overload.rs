//! Overload slows peers down, and removes none.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use crate::common::*;

fn padded(request: Request, bytes: usize) -> Request {
    request.clone().body([request.body, vec![b' '; bytes]].concat())
}

/// A registration that inflates to this many bytes.
fn compressed(name: &str, bytes: usize) -> Request {
    let blob = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let mut body = ZlibEncoder::new(Vec::new(), Compression::fast());
    let version = blob(&[b"{}", &*vec![b' '; bytes]].concat());
    body.write_all(&[&*version, &[0; 4], &blob(b"[]"), &[0; 4]].concat()).unwrap();
    Broker::master(name, ["orders"]).request(103).body(body.finish().unwrap())
}

#[test]
fn a_burst_of_ten_times_the_budget_is_answered_in_full() {
    with_each_worker_count(&[("maxBufferedBytes", "8000000")], |server| {
        let (server, names) = (&server, Vec::from_iter((10..90).map(|number| format!("b{number}"))));
        let register = |name| {
            let mut client = server.connect();
            client.call(padded(Broker::master(name, ["orders"]).registration(), 1_000_000)).assert_success();
            client
        };
        let mut clients: Vec<_> = thread::scope(|scope| {
            let senders: Vec<_> = names.iter().map(|name| scope.spawn(move || register(name))).collect();
            senders.into_iter().map(|sender| sender.join().unwrap()).collect()
        });
        assert_eq!(clients[0].groups_of("orders"), names);
    });
}

#[test]
fn senders_that_trickle_keep_nobody_out_and_are_served_in_the_end() {
    let server = TestServer::start(&[]);
    let frame = |name: &str| padded(Broker::master(name, ["orders"]).registration(), 1_000_000).frame();
    let mut slow: Vec<_> =
        (0..12).map(|number| (server.connect(), frame(&format!("slow{number:02}")))).collect();
    slow.iter_mut().for_each(|(client, frame)| client.send_bytes(&frame[..100_000]));
    let mut quick = server.connect();
    quick.send_bytes(&frame("quick"));
    quick.receive().assert_success();
    for (client, frame) in &mut slow {
        client.send_bytes(&frame[100_000..]);
        client.receive().assert_success();
    }
    assert_eq!(quick.groups_of("orders").len(), 13);
}

#[test]
fn a_sender_that_trickles_keeps_nobody_out_while_memory_is_short() {
    // This budget admits one of these frames at a time, and two half frames make memory short.
    let server = TestServer::start(&[("maxBufferedBytes", "16000000")]);
    let frame = |name| padded(Broker::master(name, ["orders"]).registration(), 3_000_000).frame();
    let (slow_frame, is_done) = (frame("slow"), AtomicBool::new(false));
    let (mut stalled, mut slow) = ([(); 2].map(|()| server.connect()), server.connect());
    stalled.iter_mut().for_each(|client| client.send_bytes(&slow_frame[..2_500_000]));
    slow.send_bytes(&slow_frame[..1_000_000]);
    thread::scope(|scope| {
        scope.spawn(|| {
            for piece in slow_frame[1_000_000..].chunks(400).take_while(|_| !is_done.load(Relaxed)) {
                slow.send_bytes(piece);
                thread::sleep(Duration::from_millis(10));
            }
        });
        let mut quick = server.connect();
        quick.send_bytes(&frame("quick"));
        quick.receive().assert_success();
        is_done.store(true, Relaxed);
        assert_eq!(quick.groups_of("orders"), ["quick"]);
    });
}

#[test]
fn bodies_that_wait_to_be_inflated_keep_nobody_out() {
    let server = TestServer::start(&[]);
    let mut frame = compressed("a", 24_000_000);
    frame.body.resize(400_000, 0);
    let mut waiting = [(); 12].map(|()| server.connect());
    waiting.iter_mut().for_each(|client| client.send(frame.clone()));
    server.connect().call(padded(Broker::master("b", ["orders"]).registration(), 400_000)).assert_success();
    // If they kept their four permits, it would be admitted only when nine of them are done.
    waiting.iter().for_each(|client| client.stream.set_nonblocking(true).unwrap());
    assert!(waiting.iter().filter(|client| client.stream.peek(&mut [0]).is_ok()).count() < 8);
}

#[test]
fn peers_that_send_a_large_header_and_read_nothing_keep_nobody_out() {
    let server = TestServer::start(&[]);
    let mut broker = server.join(&Broker::master("a", 0..20_000));
    let mut large = Request::route("orders");
    large.header["skipped"] = vec![0; 240_000].into();
    let stream = [Request::new(206).frame().repeat(100), large.frame()].concat();
    let mut stuck = [(); 12].map(|()| server.connect());
    for client in &mut stuck {
        client.stream.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
        let _ = client.stream.write_all(&stream);
    }
    broker.call(padded(Broker::master("b", ["orders"]).registration(), 200_000)).assert_success();
}

#[test]
fn time_held_back_counts_against_neither_a_frame_nor_a_lease() {
    // This budget admits one of these frames at a time.
    let settings = [
        ("maxBufferedBytes", "8000000"),
        ("frameTimeoutSeconds", "1"),
        ("scanNotActiveBrokerInterval", "50"),
    ];
    let (server, broker) = (TestServer::start(&settings), Broker::master("a", ["orders"]));
    let registration = broker.registration().field("heartbeatTimeoutMillis", 1500);
    let (mut ahead, mut behind) = (server.connect(), server.connect());
    let long = padded(Broker::master("b", ["other"]).registration(), 16_000_000).frame();
    let (start, rest) = long.split_at(8_000_000);
    let waiting = [padded(registration.clone(), 9_000_000).frame(), broker.request(904).frame()].concat();
    ahead.send_bytes(start);
    behind.call(registration).assert_success();
    thread::scope(|scope| {
        scope.spawn(|| behind.send_bytes(&waiting));
        // It keeps its place for longer than the other's lease and the frame time-out.
        for piece in rest.chunks(60_000) {
            ahead.send_bytes(piece);
            thread::sleep(Duration::from_millis(16));
            assert_eq!(server.connect().groups_of("orders"), ["a"]);
        }
    });
    ahead.receive().assert_success();
    (0..2).for_each(|_| drop(behind.receive().assert_success()));
}

#[test]
fn a_body_that_inflates_beyond_its_share_of_memory_is_refused_by_name() {
    let server = TestServer::start(&[("maxBufferedBytes", "32000000")]);
    let mut client = server.connect();
    client.call(compressed("a", 7_000_000)).assert_success();
    client.call(compressed("b", 9_000_000)).assert_refused(1, "maxBufferedBytes");
}

#[test]
fn a_huge_header_is_served_in_its_turn_while_its_worker_serves_others() {
    let server = TestServer::start(&[("workerThreads", "1")]);
    let (mut other, mut client) = (server.join(&Broker::master("a", ["orders"])), server.connect());
    let mut huge = Request::route("orders").with("opaque", 1);
    huge.header["skipped"] = vec![0; 500_000].into();
    let (frames, is_done) =
        ([huge.frame(), Request::route("absent").with("opaque", 2).frame()].concat(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                assert_eq!(other.groups_of("orders"), ["a"]);
            }
        });
        client.send_bytes(&frames);
        let replies = [(); 2].map(|()| client.receive()).map(|reply| (reply.opaque(), reply.code()));
        is_done.store(true, Relaxed);
        assert_eq!(replies, [(1, 0), (2, 17)]);
    });
}

#[test]
fn cluster_info_and_ordered_topics_follow_each_change_though_they_are_encoded_once() {
    let (server, broker) = (TestServer::start(&[]), Broker::master("a", ["orders"]));
    let mut client = server.join(&broker);
    for (id, value) in (1..).zip(["short".to_owned(), "long".repeat(10_000), "longer".repeat(10_000)]) {
        client.call(Request::put_kv("ORDER_TOPIC_CONFIG", "orders", &value)).assert_success();
        for _ in 0..2 {
            assert_eq!(client.call(broker.slave(id).registration()).json()["table"]["orders"], value);
            let info = client.call(Request::new(106)).json();
            assert_eq!(
                info["brokerAddrTable"]["a"]["brokerAddrs"][format!("bare {id}")],
                broker.slave(id).address
            );
        }
    }
}

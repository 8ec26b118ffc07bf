use std::collections::BTreeSet;
use std::thread;

use crate::common::{Broker, Client, Reply, Request, TestServer, eventually, with_each_worker_count};

fn watch(topic: &str) -> Request {
    Request::new(22105).field("topic", topic).field("holdMillis", 60_000).with("opaque", 7)
}

fn digest(reply: &Reply) -> &str {
    reply.field("routeDigest").expect("the reply should have a digest")
}

/// Asks for the present answer, then waits for the next.
fn park(client: &mut Client, request: &Request) {
    let present = client.call(request.clone());
    client.send(request.clone().field("routeDigest", digest(&present)));
    assert_unanswered(client);
}

/// A reply that the worker gave at once would come before that of this later request.
#[track_caller]
fn assert_unanswered(client: &mut Client) {
    assert_eq!(client.call(Request::route("any").with("opaque", 8)).opaque(), 8);
}

/// A watch that is parked before `change` then gets what a look-up gets, which is something new.
#[track_caller]
fn assert_follows<T>(server: &TestServer, request: &Request, change: impl FnOnce() -> T) -> T {
    let (mut watcher, look_up) = (server.connect(), request.clone().with("code", 105));
    let before = watcher.call(look_up.clone());
    park(&mut watcher, request);
    let outcome = change();
    let (told, after) = (watcher.receive(), watcher.call(look_up));
    assert_eq!(
        (told.opaque(), told.code(), told.remark(), &told.body),
        (7, after.code(), after.remark(), &after.body)
    );
    assert_ne!(told.body, before.body);
    outcome
}

fn set(server: &TestServer, setting: &str) {
    server.connect().call(Request::new(318).body(setting)).assert_success();
}

#[test]
fn a_watch_follows_brokers_and_admins() {
    let test = |server: TestServer| {
        let (orders, a) = (watch("orders"), Broker::master("a", ["orders"]));
        let admin = |request| server.connect().call(request).assert_success();
        let mut master = assert_follows(&server, &orders, || server.join(&a));
        let slave = assert_follows(&server, &orders, || server.join(&a.slave(1)));
        assert_follows(&server, &orders, || drop(slave));
        assert_follows(&server, &orders, || admin(a.request(205)));
        assert_follows(&server, &orders, || admin(a.request(327)));
        assert_follows(&server, &orders, || admin(Request::new(216).field("topic", "orders")));
        assert_follows(&server, &orders, || master.call(a.registration()));
        let resized = Broker { queues: 8, data_version: 2, ..a.clone() };
        assert_follows(&server, &orders, || master.call(resized.registration()));
        assert_follows(&server, &orders, || master.call(a.request(104)));
    };
    with_each_worker_count(&[], test);
    test(TestServer::start(&[("routeEngine", "rwlock")]));
}

#[test]
fn a_watch_follows_an_expiry() {
    let server = TestServer::start(&[("scanNotActiveBrokerInterval", "20")]);
    let a = Broker::master("a", ["orders"]);
    let mut master = server.join(&a);
    assert_follows(&server, &watch("orders"), || {
        master.call(a.registration().field("heartbeatTimeoutMillis", 1))
    });
}

#[test]
fn a_watch_follows_order_topic_config_and_settings() {
    let (server, orders) = (TestServer::start(&[]), watch("orders"));
    let mut slave = server.connect();
    let registration = Broker::master("a", ["orders"]).slave(1).registration();
    slave.call(registration.field("enableActingMaster", true)).assert_success();
    assert_follows(&server, &orders, || set(&server, "supportActingMaster=true"));

    let put = |conf| server.connect().call(Request::put_kv("ORDER_TOPIC_CONFIG", "orders", conf));
    put("a:4");
    assert_follows(&server, &orders, || set(&server, "orderMessageEnable=true"));
    assert_follows(&server, &orders, || put("a:2"));
    let delete = Request::get_kv("ORDER_TOPIC_CONFIG", "orders").with("code", 102);
    assert_follows(&server, &orders, || server.connect().call(delete));
    assert_follows(&server, &orders, || set(&server, "needWaitForService=true\nwaitSecondsForService=3600"));
    server.connect().call(orders).assert_refused(1, "name server not ready");
}

#[test]
fn a_watch_hears_only_of_its_own_topic_and_zone() {
    let server = TestServer::start(&[]);
    let join = |name, topic, zone| {
        let mut broker = server.connect();
        broker.call(Broker::master(name, [topic]).registration().field("__ZONE_NAME", zone)).assert_success();
        broker
    };
    let _a = join("a", "orders", "east");
    let in_the_east = watch("orders").field("__ZONE_MODE", true).field("__ZONE_NAME", "east");
    assert_follows(&server, &in_the_east, || {
        let elsewhere = assert_follows(&server, &watch("orders"), || {
            [join("b", "mail", "east"), join("c", "orders", "west")]
        });
        (elsewhere, join("d", "orders", "east"))
    });
}

#[test]
fn a_digest_means_the_same_on_every_server() {
    let (one, two) = (TestServer::start(&[]), TestServer::start(&[]));
    let (a, b) = (Broker::master("a", ["orders"]), Broker::master("b", ["orders"]));
    let _brokers = [one.join(&a), one.join(&b), two.join(&b), two.join(&a)];
    assert_eq!(digest(&one.connect().call(watch("orders"))), digest(&two.connect().call(watch("orders"))));
}

#[test]
fn an_unchanged_route_comes_after_the_hold_and_before_the_idle_close() {
    for (idle_seconds, hold) in [("120", 1), ("4", u64::MAX)] {
        let server = TestServer::start(&[("serverChannelMaxIdleTimeSeconds", idle_seconds)]);
        let mut client = server.connect();
        let first = client.call(watch("orders"));
        let second =
            client.call(watch("orders").field("routeDigest", digest(&first)).field("holdMillis", hold));
        assert_eq!((second.code(), digest(&second)), (17, digest(&first)));
    }
}

#[test]
fn beyond_the_bound_a_watch_is_a_look_up_until_a_seat_is_free() {
    let server = TestServer::start(&[("maxRouteWatches", "1")]);
    let (_a, mut first, mut second) =
        (server.join(&Broker::master("a", ["orders"])), server.connect(), server.connect());
    park(&mut first, &watch("orders"));
    let present = second.call(watch("orders"));
    let again = watch("orders").field("routeDigest", digest(&present)).field("holdMillis", 1);
    let refused = second.call(again.clone());
    assert_eq!((refused.field("routeDigest"), &refused.body), (None, &present.body));
    drop(first);
    eventually("the seat is free", || second.call(again.clone()).field("routeDigest").is_some());
}

#[test]
fn one_connection_takes_only_a_share_of_the_watches_and_of_their_memory() {
    for (limit, most) in [(("maxRouteWatches", "100"), 25), (("maxBufferedBytes", "1000000"), 30)] {
        let server = TestServer::start(&[limit]);
        let (mut greedy, request) = (server.connect(), watch(&"x".repeat(1000)));
        let request = request.clone().field("routeDigest", digest(&greedy.call(request)));
        greedy.send_bytes(
            &[request.frame().repeat(200), Request::route("any").with("opaque", 8).frame()].concat(),
        );
        let polling = (0..).take_while(|_| greedy.receive().opaque() == 7).count();
        assert!((200 - most..200).contains(&polling), "{polling} have to poll");
        assert_follows(&server, &watch("orders"), || server.join(&Broker::master("a", ["orders"])));
    }
}

#[test]
fn a_late_reader_gets_every_reply_once_and_is_not_buffered_for() {
    const WATCHES: i32 = 4000;
    let server = TestServer::start(&[("maxBufferedBytes", "56000000"), ("orderMessageEnable", "true")]);
    let (_a, mut watcher) = (server.join(&Broker::master("a", ["orders"])), server.connect());
    let request = watch("orders").field("routeDigest", digest(&watcher.call(watch("orders"))));
    (0..WATCHES).for_each(|number| watcher.send(request.clone().with("opaque", 100 + number)));
    assert_unanswered(&mut watcher);
    // The replies come to 64 MB.
    let grow = Request::put_kv("ORDER_TOPIC_CONFIG", "orders", &"a:1;".repeat(4000));
    assert_follows(&server, &watch("orders"), || server.connect().call(grow));
    let opaques = BTreeSet::from_iter((0..WATCHES).map(|_| watcher.receive().assert_success().opaque()));
    assert_eq!(opaques.len(), WATCHES as usize);
    assert_unanswered(&mut watcher);
}

#[test]
fn the_reply_to_a_closed_connection_reaches_no_other() {
    let server = TestServer::start(&[("workerThreads", "1")]);
    let mut gone = server.connect();
    park(&mut gone, &watch("orders"));
    gone.send_bytes(&[0xFF; 8]);
    gone.assert_closed();
    let mut successor = server.connect();
    successor.call(Request::new(106));
    let _a = assert_follows(&server, &watch("orders"), || server.join(&Broker::master("a", ["orders"])));
    assert_unanswered(&mut successor);
}

#[test]
fn a_graceful_stop_sends_watchers_away() {
    let server = TestServer::start(&[("enableShutdownGracefully", "true"), ("shutdownWaitTimeSeconds", "4")]);
    let mut watcher = server.connect();
    park(&mut watcher, &watch("orders"));
    thread::scope(|scope| {
        scope.spawn(|| server.server.stop());
        assert_eq!(watcher.receive().code(), 1500);
    });
}

#[test]
fn a_watch_that_cannot_be_kept_says_why() {
    let server = TestServer::start(&[]);
    let mut client = server.connect();
    client.call(watch("orders").without("topic")).assert_refused(1, "topic");
    client.call(watch("orders").field("holdMillis", "soon")).assert_refused(1, "holdMillis");
    client
        .call(watch("orders").field("__ZONE_MODE", true).field("__ZONE_NAME", "z".repeat(100_000)))
        .assert_refused(1, "__ZONE_NAME");
    assert_eq!(client.call(watch("orders").field("routeDigest", "anything")).code(), 17);

    let testing = TestServer::start(&[
        ("clusterTest", "true"),
        ("rocketmq.namesrv.addr", &server.address().to_string()),
    ]);
    assert_eq!(testing.connect().call(watch("orders")).code(), 3);
}

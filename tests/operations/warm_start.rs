use std::net::SocketAddr;

use serde_json::Value;

use crate::common::{Broker, Request, TestServer, eventually};
use crate::peers;
use crate::process::Home;
use crate::web::{HTTP, api, get};

const ORDER: &str = "ORDER_TOPIC_CONFIG";

fn list(peers: &[SocketAddr]) -> String {
    peers.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(";")
}

fn start_from(peers: &[SocketAddr], settings: &[(&str, &str)]) -> TestServer {
    let peers = list(peers);
    let own = [HTTP, ("warmStartPeers", &peers), ("waitSecondsForService", "3600")];
    TestServer::start(&[&own, settings].concat())
}

/// It takes its brokers to have had time to register.
fn filled_peer() -> TestServer {
    TestServer::start(&[("waitSecondsForService", "0")])
}

fn route(server: &TestServer, topic: &str) -> Value {
    server.connect().call(Request::route(topic)).assert_success().json()
}

#[test]
fn the_first_answers_are_the_peers_and_the_server_is_ready() {
    let peer = filled_peer();
    let (a, b) = (Broker::master("a", 0..1000), Broker { queues: 8, ..Broker::master("b", 500..1500) });
    let _brokers = [peer.join(&a), peer.join(&a.slave(1)), peer.join(&b)];
    peer.connect().call(Request::put_kv(ORDER, "7", "a:4"));

    let server = start_from(&[peer.address()], &[]);
    let (mut original, mut copy) = (peer.connect(), server.connect());
    let others = [Request::new(106), a.request(901), Request::get_kv(ORDER, "7")];
    for request in (0..1501).map(|topic| Request::route(&topic.to_string())).chain(others) {
        let (expected, actual) = (original.call(request.clone()), copy.call(request));
        assert_eq!((actual.header, actual.body), (expected.header, expected.body));
    }
    assert_eq!(get(&server, "/readyz").0, 200);
    assert_eq!(copy.call(a.request(322)).field("changed"), Some("true"));
    assert_eq!(api(&server, "status")["groups"][0]["brokers"][0]["heartbeatAgeMillis"], Value::Null);
}

#[test]
fn half_filled_peers_are_united_and_a_stand_in_is_not_taken_for_a_master() {
    let acting = [("supportActingMaster", "true")];
    let (first, second, a) =
        (TestServer::start(&acting), TestServer::start(&acting), Broker::master("a", ["t"]));
    let (mut slave, _b) = (first.connect(), first.join(&Broker::master("b", ["t"])));
    slave.call(a.slave(1).registration().field("enableActingMaster", true));
    let _master = second.join(&a);

    let of_first = route(&start_from(&[first.address()], &[]), "t");
    assert_eq!(of_first["brokerDatas"][0]["brokerAddrs"].to_string(), r#"{"1":"a-1.invalid:10911"}"#);

    let united = route(&start_from(&[first.address(), second.address()], &[]), "t");
    assert_eq!(united["brokerDatas"][0]["brokerAddrs"].as_object().unwrap().len(), 2);
    assert_eq!([&united["queueDatas"][0]["perm"], &united["queueDatas"][1]["perm"]], [6, 6]);
}

#[test]
fn a_later_order_topic_and_a_held_drain_win_over_the_peers() {
    let (peer, a, hold) = (filled_peer(), Broker::master("a", ["t"]), ("holdWipedWritePerm", "true"));
    let _a = peer.join(&a);
    peer.connect().call(Request::put_kv(ORDER, "t", "theirs"));
    let before = TestServer::start(&[hold]);
    std::thread::sleep(std::time::Duration::from_millis(2));
    before.connect().call(Request::put_kv(ORDER, "t", "ours"));
    before.connect().call(a.request(205));
    drop(before.server);

    let server = TestServer::start_in(before.home, &[hold, ("warmStartPeers", &list(&[peer.address()]))]);
    assert_eq!(server.connect().call(Request::get_kv(ORDER, "t")).field("value"), Some("ours"));
    assert_eq!(route(&server, "t")["queueDatas"][0]["perm"], 4);
}

fn in_epoch(broker: &Broker, epoch: u32) -> Request {
    let request = broker.registration();
    let body = String::from_utf8(request.body.clone()).unwrap();
    request.body(body.replace(r#""counter":1"#, &format!(r#""counter":1,"stateVersion":{epoch}"#)))
}

#[test]
fn the_later_master_wins_over_a_stale_peer_and_over_its_deposed_predecessor() {
    let (stale, fresh, old) = (filled_peer(), filled_peer(), Broker::master("a", ["t", "u"]));
    let new = Broker { address: "new.invalid:10911".into(), ..Broker::master("a", ["t"]) };
    let (mut to_stale, mut to_fresh) = (stale.connect(), fresh.connect());
    to_stale.call(in_epoch(&old, 1)).assert_success();
    to_fresh.call(in_epoch(&new, 2)).assert_success();
    let server = start_from(&[stale.address(), fresh.address()], &[]);
    let (copy_of_copy, mut deposed) = (start_from(&[server.address()], &[]), server.connect());
    deposed.call(in_epoch(&old, 1)).assert_success();
    let mut deposed_again = copy_of_copy.connect();
    deposed_again.call(in_epoch(&old, 1)).assert_success();
    for server in [server, copy_of_copy] {
        assert_eq!(route(&server, "t")["brokerDatas"][0]["brokerAddrs"]["0"], new.address);
    }
}

#[test]
fn a_dead_broker_leaves_each_copy_but_a_peers_restart_takes_nobody() {
    let (peer, a, b) = (filled_peer(), Broker::master("a", ["t"]), Broker::master("b", ["t"]));
    let (_lives, dies, port) = (peer.join(&a), peer.join(&b), peer.address().port().to_string());
    let first = start_from(&[peer.address()], &[]);
    let second = start_from(&[first.address()], &[]);
    let state = second.connect().call(Request::new(22107)).json();
    assert!(state["groups"][0]["members"]["0"]["copyAgeMillis"].is_u64(), "{state}");
    drop(dies);
    eventually("it has left both", || second.connect().groups_of("t") == ["a"]);
    eventually("it is noted", || {
        api(&first, "changes")["changes"][0]["message"].to_string().contains("has dropped it")
    });

    drop(peer);
    let peer = TestServer::start(&[("listenPort", &port), HTTP]);
    let polls = || get(&peer, "/metrics").1.contains(r#"requests_total{code="22120",result="success"} 3"#);
    eventually("the empty peer has been asked in two rounds", polls);
    assert_eq!(first.connect().groups_of("t"), ["a"]);
}

#[test]
fn a_copy_follows_a_fail_over_and_keeps_a_broker_that_one_peer_still_has() {
    let (peers, a, b) =
        ([filled_peer(), filled_peer()], Broker::master("a", ["t"]), Broker::master("b", ["t"]));
    let [blip, lasting] = peers.each_ref().map(|peer| peer.join(&b));
    let (_master, mut slave) = (peers[0].join(&a), peers[0].join(&a.slave(1)));
    let server = start_from(&peers.each_ref().map(TestServer::address), &[]);
    let master = || route(&server, "t")["brokerDatas"][0]["brokerAddrs"]["0"].clone();
    drop(blip);
    eventually("one peer has lost it", || peers[0].connect().groups_of("t") == ["a"]);
    slave.call(in_epoch(&Broker { id: 0, ..a.slave(1) }, 2)).assert_success();
    eventually("the fail-over shows", || master() == a.slave(1).address);
    assert_eq!(server.connect().groups_of("t"), ["a", "b"]);
    drop(lasting);
    eventually("it goes with the last peer's word", || server.connect().groups_of("t") == ["a"]);
}

#[test]
fn a_copy_hides_neither_a_lost_group_nor_a_cold_peer_nor_that_nobody_registers() {
    let (peer, a) =
        (TestServer::start(&[HTTP, ("waitSecondsForService", "3600")]), Broker::master("a", ["t"]));
    let _a = peer.join(&a);
    drop(peer.join(&Broker::master("lost", ["u"])));
    eventually("it is lost", || api(&peer, "status")["lostGroups"]["lost"].is_object());
    let server = start_from(&[peer.address()], &[]);
    assert_eq!(api(&server, "status")["lostGroups"], api(&peer, "status")["lostGroups"]);
    assert_eq!(get(&server, "/readyz").0, 503);
    server.connect().call(Request::new(318).body("waitSecondsForService=0")).assert_success();
    assert!(get(&server, "/readyz").1.contains("none has registered here"));

    peer.connect().call(Request::new(318).body("waitSecondsForService=0")).assert_success();
    let server = start_from(&[peer.address()], &[("waitSecondsForService", "0")]);
    assert!(get(&server, "/readyz").1.contains("none has registered here"));
    let _a = server.join(&a);
    eventually("it is ready", || get(&server, "/readyz").0 == 200);
}

#[test]
fn a_drain_that_was_set_or_lifted_meanwhile_is_copied_and_an_old_one_does_not_return() {
    let (hold, a) = (("holdWipedWritePerm", "true"), Broker::master("a", ["t"]));
    let restart = |TestServer { server, home }, peer: &TestServer| {
        drop(server);
        TestServer::start_in(home, &[hold, ("warmStartPeers", &list(&[peer.address()]))])
    };
    let perm_once_registered =
        |server: &TestServer| (server.join(&a), route(server, "t")["queueDatas"][0]["perm"].clone()).1;
    let peer = TestServer::start(&[hold]);
    let _a = peer.join(&a);
    peer.connect().call(a.request(205)).assert_success();
    let server = restart(TestServer::start(&[hold]), &peer);
    assert_eq!(perm_once_registered(&server), 4);

    std::thread::sleep(std::time::Duration::from_millis(2));
    peer.connect().call(a.request(327)).assert_success();
    let peer = restart(peer, &server);
    let server = restart(server, &peer);
    assert_eq!([&peer, &server].map(perm_once_registered), [6, 6]);
}

#[test]
fn a_peer_that_tells_only_its_state_still_gives_its_held_drains() {
    let (hold, a) = (("holdWipedWritePerm", "true"), Broker::master("a", ["t"]));
    let peer = TestServer::start(&[hold]);
    let (_at_peer, address) = (peer.join(&a), peer.address());
    peer.connect().call(a.request(205)).assert_success();
    let server = start_from(&[peers::relay_below(22_110, move |_| Some(address))], &[hold]);
    let _here = server.join(&a);
    assert_eq!(route(&server, "t")["queueDatas"][0]["perm"], 4);
}

#[test]
#[cfg(target_os = "linux")]
fn health_checks_answer_during_the_copy() {
    let ((_listener, hung), (_reserved, http)) = (peers::hung(), peers::dead());
    let status = |path| crate::web::exchange(http, &format!("GET {path} HTTP/1.0\r\n\r\n"));
    std::thread::scope(|scope| {
        let starting = scope.spawn(|| start_from(&[hung], &[("httpListenAddress", &http.to_string())]));
        eventually("HTTP is open", || std::net::TcpStream::connect(http).is_ok());
        assert_eq!(
            (status("/healthz").0, status("/readyz").1),
            (200, "the server is copying the routes of its peers\n".into())
        );
        starting.join().unwrap();
    });
}

#[test]
fn dead_and_hung_peers_do_not_spoil_a_good_one() {
    let (peer, (_socket, dead), (_listener, hung)) = (filled_peer(), peers::dead(), peers::hung());
    let _a = peer.join(&Broker::master("a", ["t"]));
    let server = start_from(&[dead, hung, peer.address()], &[]);
    assert_eq!(server.connect().groups_of("t"), ["a"]);
    assert_eq!(get(&server, "/readyz").0, 200);
}

#[test]
fn a_copy_that_breaks_off_is_served_but_not_trusted() {
    let peer = filled_peer();
    let (_a, address) = (peer.join(&Broker::master("a", ["t", "lost"])), peer.address());
    let stalling = peers::relay(move |request| (request.field("topic") != Some("lost")).then_some(address));
    let server = start_from(&[stalling], &[]);
    assert_eq!(server.connect().groups_of("t"), ["a"]);
    assert_eq!(get(&server, "/readyz").0, 503);
}

#[test]
fn a_count_of_one_is_logged_without_a_plural() {
    let (peer, a, home) = (filled_peer(), Broker::master("a", ["t"]), Home::new());
    let (_a, address) = (peer.join(&a), peer.address());
    let stalling = peers::relay(move |request| (request.field("topic") != Some("a")).then_some(address));
    let server = home.serve(home.waypost().arg(format!("-DwarmStartPeers={stalling}")));
    server.connect().call(a.request(205)).assert_success();
    for count in ["(routes: 1)", "(broker groups: 1)", "(topics: 1)"] {
        eventually(count, || home.read("stderr").contains(count));
    }
}

#[test]
fn a_copy_keeps_to_the_limits() {
    let peer = filled_peer();
    let _a = peer.join(&Broker::master("a", ["t", &"x".repeat(100)]));
    for limit in [("maxNameLength", "99"), ("maxTopics", "2"), ("maxNameLength", "5")] {
        let status = api(&start_from(&[peer.address()], &[limit]), "status");
        assert_eq!((&status["topics"], &status["ready"]), (&0.into(), &false.into()));
        assert!(status["problems"].to_string().contains(limit.0), "{status}");
    }
}

#[test]
#[cfg(target_os = "linux")] // Elsewhere a port cannot be reserved for a server that has yet to bind it.
fn servers_that_list_themselves_and_start_together_start_cold() {
    let (_reserved, addresses): (Vec<_>, Vec<_>) = (0..3).map(|_| peers::dead()).unzip();
    let start = |own: &SocketAddr| start_from(&addresses, &[("listenPort", &own.port().to_string())]);
    std::thread::scope(|scope| {
        let starting: Vec<_> = addresses.iter().map(|own| scope.spawn(|| start(own))).collect();
        for server in starting {
            assert_eq!(get(&server.join().unwrap(), "/readyz").0, 503);
        }
    });
}

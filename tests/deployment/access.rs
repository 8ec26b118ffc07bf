//! Allow lists, and the record of who changed what.

use std::net::TcpListener;

use crate::common::{Broker, Client, Request, TestServer};
use crate::process::Home;

const HERE: &str = "127.0.0.0/8";
const ELSEWHERE: &str = "192.0.2.0/24";

fn broker_requests() -> [Request; 4] {
    let broker = Broker::master("a", ["orders"]);
    [broker.registration(), broker.request(322), broker.request(904), broker.request(104)]
}

fn admin_changes() -> [Request; 7] {
    [
        Request::put_kv("ns", "k", "v"),
        Request::new(102).field("namespace", "ns").field("key", "k"),
        Request::new(216).field("topic", "orders"),
        Request::new(205).field("brokerName", "a"),
        Request::new(327).field("brokerName", "a"),
        Request::new(318).body("orderMessageEnable=true"),
        Request::new(217).field("topic", "orders").body(r#"{"queueDatas":[]}"#),
    ]
}

#[test]
fn each_list_guards_its_own_requests() {
    for (brokers, admins) in [(HERE, HERE), (HERE, ELSEWHERE), (ELSEWHERE, HERE), (ELSEWHERE, ELSEWHERE)] {
        let server = TestServer::start(&[("brokerAllowList", brokers), ("adminAllowList", admins)]);
        let mut client = server.connect();
        let mut check = |request, is_allowed, list| match client.call(request) {
            reply if is_allowed => drop(reply.assert_success()),
            reply => reply.assert_refused(16, list),
        };
        let [admin_only @ .., register_topic] = admin_changes();
        for request in broker_requests() {
            check(request, brokers == HERE, "brokerAllowList");
        }
        for request in admin_only.into_iter().chain([319, 22106].map(Request::new)) {
            check(request, admins == HERE, "adminAllowList");
        }
        check(register_topic, brokers == HERE || admins == HERE, "brokerAllowList or adminAllowList");
        check(Request::new(106), true, "");
        assert_eq!(client.call(Request::route("orders")).code(), 17);
        assert_eq!(server.home.path().join("kvConfig.json").exists(), admins == HERE);
    }
}

#[test]
fn neither_a_proxy_header_nor_oneway_gets_past_a_list() {
    let server = TestServer::start(&[("brokerAllowList", HERE), ("adminAllowList", ELSEWHERE)]);
    let mut client = server.connect();
    client.send_bytes(b"PROXY TCP4 192.0.2.1 192.0.2.2 5000 9876\r\n");
    let broker = Broker::master("a", ["orders"]);
    client.call(broker.registration()).assert_success();
    let delete = Request::new(216).field("topic", "orders");
    client.call(delete.clone()).assert_refused(16, "127.0.0.1 is not in adminAllowList");
    client.send(delete.oneway());
    // Writes of one connection apply in order, so this one comes after the deletion.
    client.call(Broker::master("b", ["other"]).registration()).assert_success();
    assert_eq!(client.groups_of("orders"), ["a"]);
}

/// The interop suite has the public addresses that need a network namespace.
#[test]
fn with_no_list_a_balancer_passes_on_only_the_changes_of_private_sources() {
    let through = |server: &TestServer, family: &str, source: &str| {
        let mut client = server.connect();
        client.send_bytes(format!("PROXY {family} {source} {source} 5000 9876\r\n").as_bytes());
        client
    };
    let (stock, broker) = (TestServer::start(&[]), Broker::master("a", ["orders"]));
    for (family, source) in [("TCP4", "203.0.113.7"), ("TCP6", "2001:db8::7"), ("TCP6", "::ffff:cb00:7107")] {
        let mut client = through(&stock, family, source);
        for request in broker_requests() {
            client.call(request).assert_refused(16, "list it in brokerAllowList");
        }
        for request in admin_changes() {
            client.call(request).assert_refused(16, "adminAllowList");
        }
        assert_eq!(client.call(Request::route("orders")).code(), 17);
        assert!(client.call(Request::new(22110)).json().to_string().contains("broker_refused"));
    }
    for (family, source) in [("TCP4", "10.1.2.3"), ("TCP6", "fd00::7"), ("TCP6", "::ffff:a01:203")] {
        through(&stock, family, source).call(broker.registration()).assert_success();
    }
    let open = TestServer::start(&[("brokerAllowList", "0.0.0.0/0")]);
    let mut client = through(&open, "TCP4", "203.0.113.7");
    client.call(broker.registration()).assert_success();
    client.call(Request::put_kv("ns", "k", "v")).assert_refused(16, "adminAllowList");
}

#[test]
fn on_an_extra_port_only_a_signature_gives_a_role() {
    let host = format!("127.{}.9.10", std::process::id() % 250 + 1);
    for keys in ["-DcredentialsFile=", "-DcredentialsFile=keys"] {
        let (home, extra) = (Home::new(), TcpListener::bind((&*host, 0)).unwrap().local_addr().unwrap());
        home.write("keys", "both hush broker\nboth hush admin");
        let ports = [format!("-DbindAddress={host}"), format!("-DextraListenPorts={}", extra.port())];
        let flags = [keys, "-DenforceCredentials=false", "-DadminAllowList=0.0.0.0/0"];
        let server = home.serve(home.waypost().args(ports).args(flags));
        let (mut inside, mut outside) = (server.connect(), Client::connect(extra));
        for request in broker_requests().into_iter().chain(admin_changes()) {
            outside.call(request.clone()).assert_refused(16, "extraListenPorts");
            let signed = outside.call(request.clone().signed("both", "hush"));
            assert_eq!(signed.code(), if keys.ends_with("keys") { 0 } else { 16 });
            inside.call(request).assert_success();
        }
        outside.call(Request::new(106)).assert_success();
    }
}

#[test]
fn every_admin_change_is_logged_with_its_peer() {
    let home = Home::new();
    let server = home.serve(home.waypost().args(["-DadminAllowList=127.0.0.1"]));
    let mut client = server.connect();
    client.send_bytes(b"PROXY TCP4 192.0.2.1 192.0.2.2 5000 9876\r\n");
    for request in admin_changes() {
        client.call(request).assert_success();
    }
    server.stop();
    let (log, socket) = (home.read("stderr"), client.stream.local_addr().unwrap().to_string());
    let records = log.lines().filter(|line| line.contains(&socket) && line.contains("192.0.2.1:5000"));
    assert_eq!(records.count(), admin_changes().len(), "{log}");
}

#[test]
fn a_peers_text_cannot_forge_a_log_line() {
    let home = Home::new();
    let server = home.serve(home.waypost().env("RUST_LOG", "debug"));
    let (mut client, name) = (server.connect(), "x\r\nFORGED\u{1b}[2J");
    client.call(Request::put_kv(name, name, name)).assert_success();
    client.call(Request::new(216).field("topic", name).field("clusterName", name)).assert_success();
    client.call(Broker::master(name, ["orders"]).registration()).assert_success();
    server.stop();
    let log = home.read("stderr");
    assert!(log.contains("FORGED") && !log.contains("\nFORGED") && !log.contains(['\r', '\u{1b}']), "{log}");
}

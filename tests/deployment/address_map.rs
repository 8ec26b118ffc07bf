//! `brokerAddressMapFile` and `extraListenPorts`.

use std::net::{SocketAddr, TcpListener};

use crate::common::*;
use crate::process::{Home, Serving, WAYPOST, run};

const OUTSIDE: [u8; 4] = [127, 0, 0, 2];
const MAP: &str =
    "\u{feff}# Clients\tBroker\tIs told\r\n127.0.0.2\ta-0.invalid\tmq.example  # the master\r\n";

fn serve(home: &Home, map: &str, flags: &[&str]) -> (Serving, [Client; 2]) {
    home.write("map", map);
    let server = home.serve(home.waypost().arg("-DbrokerAddressMapFile=map").args(flags));
    let master = Broker::master("a", ["orders", "rmq_sys_SYNC_BROKER_MEMBER_a"]);
    let brokers = [master.clone(), master.slave(1)].map(|broker| {
        let mut client = server.connect();
        client.call(broker.registration()).assert_success();
        client
    });
    (server, brokers)
}

fn text(client: &mut Client, request: Request) -> String {
    let reply = client.call(request).assert_success();
    format!("{}{}", reply.header, String::from_utf8(reply.body).unwrap())
}

#[test]
fn clients_and_tools_are_told_the_mapped_address_and_brokers_the_true_one() {
    for engine in ["-DrouteEngine=snapshot", "-DrouteEngine=rwlock"] {
        let home = Home::new();
        let (server, _brokers) = serve(&home, MAP, &[engine]);
        let (mut inside, mut outside) = (server.connect(), connect_from(OUTSIDE, server.address));
        let (route, watch) = (Request::route("orders"), Request::new(22105).field("topic", "orders"));
        for request in
            [route.clone(), route.with("version", 317), watch, Request::new(106), Request::new(304)]
        {
            let (own, told) = (text(&mut inside, request.clone()), text(&mut outside, request));
            assert!(own.contains("a-0.invalid:10911") && !own.contains("mq.example"), "{own}");
            assert!(told.contains("mq.example:10911") && !told.contains("a-0.invalid"), "{told}");
        }
        let slave = Broker::master("a", ["orders"]).slave(2);
        let (members, watch) =
            (Request::route("rmq_sys_SYNC_BROKER_MEMBER_a"), Request::new(22105).field("topic", "orders"));
        let once_registered = [Request::route("orders"), watch, Request::new(106), Request::new(304)];
        for request in [slave.request(901), members, slave.registration()].into_iter().chain(once_registered)
        {
            assert!(text(&mut outside, request).contains("a-0.invalid:10911"));
        }
        inside = server.connect();
        inside.send_bytes(b"PROXY TCP4 127.0.0.2 192.0.2.2 5000 9876\r\n");
        assert!(text(&mut inside, Request::route("orders")).contains("mq.example"));
    }
}

#[test]
fn a_further_port_has_its_own_rules_which_a_warm_start_does_not_copy() {
    let host = format!("127.{}.9.9", std::process::id() % 250 + 1);
    let extra: SocketAddr = TcpListener::bind((&*host, 0)).unwrap().local_addr().unwrap();
    let (home, flags) =
        (Home::new(), [format!("-DbindAddress={host}"), format!("-DextraListenPorts={}", extra.port())]);
    let map = format!("port:{} a-0.invalid:10911 mq.example:30911\nport:1 a b", extra.port());
    let (server, _brokers) = serve(&home, &map, &[&flags[0], &flags[1]]);
    home.await_log("port:1, which is not listenPort or in extraListenPorts");
    assert!(text(&mut Client::connect(extra), Request::route("orders")).contains("mq.example:30911"));
    assert!(!text(&mut server.connect(), Request::route("orders")).contains("mq.example"));

    let copy = TestServer::start(&[("warmStartPeers", &extra.to_string())]);
    assert!(text(&mut copy.connect(), Request::route("orders")).contains("a-0.invalid:10911"));

    let (shell, flags) =
        (Home::new(), format!("route orders -n {} --on-port {}", server.address, extra.port()));
    assert_eq!(run(shell.command(WAYPOST).args(flags.split(' '))), 0);
    assert!(shell.read("stdout").contains("mq.example:30911"), "{}", shell.read("stdout"));
}

#[test]
fn an_edit_wakes_watches_and_a_bad_one_changes_nothing() {
    let home = Home::new();
    let (server, _brokers) = serve(&home, "", &[]);
    let (mut outside, watch) =
        (connect_from(OUTSIDE, server.address), Request::new(22105).field("topic", "orders"));
    assert!(!text(&mut outside, Request::new(106)).contains("mq.example"));
    let present = outside.call(watch.clone());
    outside
        .send(watch.field("routeDigest", present.field("routeDigest").unwrap()).field("holdMillis", 60_000));
    home.write("map", MAP);
    assert_eq!(outside.receive().json()["brokerDatas"][0]["brokerAddrs"]["0"], "mq.example:10911");

    home.write("map", "\n127.0.0.2 a-0.invalid");
    home.await_log("line 2: expected three words");
    assert!(text(&mut outside, Request::new(106)).contains("mq.example"));
    server.stop();
    assert_eq!(run(home.waypost().arg("-DbrokerAddressMapFile=map")), 255);
    assert!(home.read("stderr").contains("brokerAddressMapFile map: line 2"));
}

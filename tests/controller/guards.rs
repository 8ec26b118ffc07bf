//! What the Controller refuses: at its start, and on its port.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};

use socket2::{Domain, Socket, Type};

use crate::cluster::Cluster;
use crate::common::{Client, PATIENCE, Request, eventually};
use crate::requests::*;

const NO_PERMISSION: i64 = 16;

fn connect_from(source: &str, address: SocketAddr) -> Client {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::new(source.parse().unwrap(), 0).into()).unwrap();
    socket.connect(&address.into()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    Client { stream: TcpStream::from(socket) }
}

#[test]
fn the_directory_of_a_java_controller_is_refused_untouched() {
    for folder in ["dledger-n0", "raft_meta"] {
        let mut cluster = Cluster::plan(1, &[]);
        fs::create_dir_all(cluster.store(0).join(folder)).unwrap();
        let error = cluster.start_node(0).unwrap_err().to_string();
        assert!(error.contains("Java Controller") && error.contains("export-controller"), "{error}");
        assert_eq!(fs::read_dir(cluster.store(0)).unwrap().count(), 1);
    }
}

#[test]
fn a_taken_port_stops_the_start() {
    let mut cluster = Cluster::plan(1, &[]);
    let _squatter = TcpListener::bind(cluster.address(0)).unwrap();
    assert!(cluster.start_node(0).unwrap_err().to_string().contains("cannot listen"));
}

#[test]
fn raft_messages_are_taken_only_from_peers() {
    let mut cluster = Cluster::plan(2, &[]);
    cluster.start_node(0).unwrap();
    cluster.connect(0).call(probe()).assert_success();
    connect_from("127.0.0.2", cluster.address(0))
        .call(probe())
        .assert_refused(NO_PERMISSION, "not an address of n1");
    for (field, value, remark) in [
        ("raftVersion", "1", "its raftVersion"),
        ("raftVersion", "3", "its raftVersion"),
        ("group", "other", "its group"),
        ("from", "n2", "not another member"),
        ("to", "n1", "its to"),
        ("from", "n0", "not another member"),
    ] {
        cluster.connect(0).call(probe().field(field, value)).assert_refused(NO_PERMISSION, remark);
    }
    cluster.connect(0).call(probe().body("{}")).assert_refused(1, "expected");

    cluster.stop_node(0);
    cluster.settings.push(("controllerPeerAllowList".into(), "127.0.0.2".into()));
    cluster.start_node(0).unwrap();
    connect_from("127.0.0.2", cluster.address(0)).call(probe()).assert_success();
    cluster.connect(0).call(probe()).assert_refused(NO_PERMISSION, "controllerPeerAllowList");
}

#[test]
fn a_peer_is_known_by_its_host_name() {
    let mut cluster = Cluster::plan(2, &[]);
    let stand_in = TcpListener::bind("127.0.0.1:0").unwrap();
    let peers = format!("n0-{};n1-localhost:{}", cluster.address(0), stand_in.local_addr().unwrap().port());
    cluster.settings.push(("controllerDLegerPeers".into(), peers));
    cluster.start_node(0).unwrap();
    eventually("the name is resolved", || cluster.connect(0).call(probe()).code() == 0);
    connect_from("127.0.0.2", cluster.address(0))
        .call(probe())
        .assert_refused(NO_PERMISSION, "n1 (localhost)");
}

#[test]
fn only_a_peer_gets_past_the_limit_on_connections() {
    let mut cluster = Cluster::plan(2, &[("maxConnections", "1")]);
    cluster.start_node(0).unwrap();
    let mut first = cluster.connect(0);
    first.call(metadata()).assert_success();
    connect_from("127.0.0.2", cluster.address(0)).assert_closed();
    let mut neighbour = cluster.connect(0);
    neighbour.send(metadata());
    neighbour.assert_closed();
    cluster.connect(0).assert_closed();

    cluster.settings.clear();
    cluster.start_node(1).unwrap();
    eventually("there is a leader", || first.call(metadata()).field("controllerLeaderId").is_some());
}

#[test]
fn the_allow_lists_go_by_the_socket_and_leave_reading_open() {
    let cluster = Cluster::start(1, &[("brokerAllowList", "127.0.0.2"), ("adminAllowList", "127.0.0.3")]);
    let for_brokers = [heartbeat(1), apply_id(NAME, 1, NOWHERE), register(1, NOWHERE), widen(&[1])];
    let for_admins = [elect(1).field("designateElect", true), clean(), update_config("")];
    let for_admins =
        Vec::from_iter(for_admins.into_iter().chain([1010, 23011, 23012, 23013].map(Request::new)));
    for (source, is_broker, is_admin) in
        [("127.0.0.1", false, false), ("127.0.0.2", true, false), ("127.0.0.3", false, true)]
    {
        let mut client = connect_from(source, cluster.address(0));
        client.send_bytes(b"PROXY TCP4 127.0.0.3 127.0.0.1 1 2\r\n");
        let mut may = |request: &Request| client.call(request.clone()).code() != NO_PERMISSION;
        assert!(for_brokers.iter().all(|request| may(request) == is_broker), "{source}");
        assert!(for_admins.iter().all(|request| may(request) == is_admin), "{source}");
        assert_eq!(may(&elect(1)), is_broker || is_admin, "{source}");
        assert!([metadata(), replica_info(), next_id(NAME), status()].iter().all(may), "{source}");
    }
}

#[test]
fn a_bad_request_is_named_and_the_connection_goes_on() {
    let cluster = Cluster::start(1, &[("maxNameLength", "20"), ("maxBrokers", "2")]);
    let _brokers = cluster.found_pair();
    let mut client = cluster.connect(0);
    for (request, code, remark) in [
        (Request::route("topic"), 3, "105 not supported"),
        (heartbeat(1).without("brokerId"), 2005, "empty brokerId"),
        (heartbeat(1).field("maxOffset", "far"), 1, "maxOffset"),
        (heartbeat(3), 1, "maxBrokers"),
        (register(1, "a:1").without("brokerAddress"), 1, "brokerAddress"),
        (next_id(&"x".repeat(21)), 1, "brokerName"),
        (widen(&[1]).body("{}"), 1, "syncStateSet"),
        (Request::new(1006).body("[]"), 1, "no broker group"),
        (Request::new(1006).body(vec![b' '; 262_145]), 1, "at most 262144"),
        (widen(&[1]).body(vec![b' '; 16_385]), 1, "at most 16384"),
        (clean().field("brokerControllerIdsToClean", "1,2"), 2009, "as in 1;2"),
        (update_config("controllerDLegerPeers=n0-a:1"), NO_PERMISSION, "black list"),
    ] {
        client.call(request).assert_refused(code, remark);
    }
    cluster.call(apply_id("broker-b", 1, "a:1")).assert_refused(1, "maxBrokers");
    assert_eq!(cluster.master(), (1, 1));
}

/// Its refusal would count as its silence, and depose it.
#[test]
fn a_replica_is_heard_even_if_strangers_fill_the_table() {
    let cluster = Cluster::start(1, &[("maxBrokers", "2")]);
    cluster.call(apply_id(NAME, 1, NOWHERE)).assert_success();
    let _strangers = [8, 9].map(|id| cluster.keep_alive(&heartbeat(id)));
    let _replica = cluster.keep_alive(&heartbeat(1));
    cluster.call(heartbeat(1).field("clusterName", "other")).assert_refused(1, "maxBrokers");
    cluster.call(elect(1));
    assert_eq!(cluster.master(), (1, 1));
}

#[test]
fn a_connection_is_closed_at_each_limit() {
    let frame = metadata().body(vec![0; 100_000]).frame();
    for (setting, bytes) in [
        (("frameMaxLength", "1048576"), &(2_u32 << 20).to_be_bytes()[..]),
        (("frameTimeoutSeconds", "1"), &frame[..20]),
        (("frameTimeoutSeconds", "1"), b"PROXY"),
        (("maxBufferedBytes", "1024"), &frame[..10_000]),
        (("serverChannelMaxIdleTimeSeconds", "1"), b""),
        (("tls.server.mode", "disabled"), b"\x16\x03\x01\x02\x00\x01"),
    ] {
        println!("with {setting:?}");
        let cluster = Cluster::start(1, &[("frameTimeoutSeconds", "600"), setting]);
        let mut client = cluster.connect(0);
        client.send_bytes(bytes);
        client.assert_closed();
    }
}

#[test]
fn each_port_has_its_own_limit_on_connections() {
    let cluster = Cluster::start(1, &[("maxConnections", "1")]);
    let mut at_name_server = Client::connect(cluster.server(0).local_addr());
    assert_eq!(at_name_server.call(Request::route("topic")).code(), 17);
    let mut first = cluster.connect(0);
    eventually("it leads", || first.call(metadata()).field("isLeader") == Some("true"));
    cluster.connect(0).assert_closed();
}

#[test]
fn a_broker_from_a_public_address_is_refused_and_is_a_problem_until_it_gets_in() {
    let cluster = Cluster::start(1, &[]);
    let heartbeat = Request::new(904).field("brokerName", "far");
    let mut at_name_server = Client::connect(cluster.server(0).local_addr());
    let mut is_problem =
        || at_name_server.call(Request::new(22110)).json().to_string().contains("broker_refused");
    let mut balanced = cluster.connect(0);
    balanced.send_bytes(b"PROXY TCP4 203.0.113.7 192.0.2.2 5000 9878\r\n");
    balanced.call(heartbeat.clone()).assert_refused(NO_PERMISSION, "list it in brokerAllowList");
    balanced.call(Request::new(1010)).assert_refused(NO_PERMISSION, "list it in adminAllowList");
    balanced.call(metadata()).assert_success();
    assert!(is_problem());
    assert_ne!(cluster.connect(0).call(heartbeat).code(), NO_PERMISSION);
    assert!(!is_problem());
}

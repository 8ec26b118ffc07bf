//! A store that an earlier release wrote, and one that can no longer be written.

use std::fs::{self, File};
use std::io;

use flate2::read::GzDecoder;

use crate::cluster::{Cluster, NOT_LEADER};
use crate::common::{Client, Request, eventually};
use crate::requests::*;

/// Release 9da051f wrote these, so never rewrite them. The first has a vote, a snapshot with `broker-a`, a purged log,
/// and `tail` in the entries after that. In the group of three, the last node was killed before `tail`.
const ALONE: &[u8] = include_bytes!("store-format-1.redb.gz");
const THREE: [&[u8]; 3] = [
    include_bytes!("store-format-1-n0.redb.gz"),
    include_bytes!("store-format-1-n1.redb.gz"),
    include_bytes!("store-format-1-n2.redb.gz"),
];

fn with_stores(stores: &[&[u8]]) -> Cluster {
    let cluster = Cluster::plan(stores.len(), &[]);
    for (node, store) in stores.iter().enumerate() {
        fs::create_dir(cluster.store(node)).unwrap();
        let mut file = File::create(cluster.store(node).join("waypost-controller.redb")).unwrap();
        io::copy(&mut GzDecoder::new(*store), &mut file).unwrap();
    }
    cluster
}

fn assert_is_whole(cluster: &Cluster) {
    assert_eq!(cluster.master(), (1, 1));
    let info = cluster.call(replica_info());
    assert_eq!(info.field("masterAddress"), Some("broker-1:1"));
    assert_eq!(info.body, br#"{"syncStateSet":[1,2],"syncStateSetEpoch":2}"#);
    assert_eq!(cluster.call(next_id("tail")).field("nextBrokerId"), Some("2"));
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let mut cluster = with_stores(&[ALONE]);
    for _ in 0..2 {
        cluster.start_node(0).unwrap();
        assert_is_whole(&cluster);
        cluster.call(apply_id("new", 1, "broker:2")).assert_success();
        cluster.stop_node(0);
    }
}

#[test]
fn three_stores_of_format_1_become_one_group() {
    let mut cluster = with_stores(&THREE);
    [0, 2].into_iter().for_each(|node| cluster.start_node(node).unwrap());
    assert_is_whole(&cluster);
    cluster.shorten_list(1, 2);
    assert!(cluster.start_node(1).unwrap_err().to_string().contains(r#"needs the address of "n2""#));
    let peers = (0..3).map(|node| format!("n{node}-{};", cluster.address(node))).collect();
    cluster.settings.push(("controllerDLegerPeers".into(), peers));
    cluster.start_node(1).unwrap();
    for node in 0..3 {
        cluster.await_voters(3);
        cluster.stop_node(node);
        fs::remove_dir_all(cluster.store(node)).unwrap();
        cluster.start_node(node).unwrap();
        eventually("it votes", || !cluster.warnings(node).contains("this Controller"));
    }
    assert_is_whole(&cluster);
}

#[test]
fn a_disk_that_is_lost_during_the_upgrade_is_refilled() {
    let mut cluster = with_stores(&THREE);
    fs::remove_dir_all(cluster.store(1)).unwrap();
    (0..3).for_each(|node| cluster.start_node(node).unwrap());
    cluster.await_voters(3);
    cluster.stop_node(0);
    assert_is_whole(&cluster);
}

#[test]
fn a_survivor_of_format_1_stays_out_of_a_new_group() {
    let mut cluster = with_stores(&THREE);
    for node in 1..3 {
        fs::remove_dir_all(cluster.store(node)).unwrap();
        cluster.start_node(node).unwrap();
    }
    cluster.leader();
    cluster.start_node(0).unwrap();
    eventually("all warn", || (0..3).all(|node| cluster.warnings(node).contains("a store of another group")));
    assert_eq!(cluster.connect(0).call(metadata()).field("controllerLeaderId"), None);
}

#[test]
fn a_damaged_store_stops_only_the_controller_and_is_named() {
    let mut cluster = Cluster::start(1, &[]);
    cluster.call(apply_id(NAME, 1, "broker-1:1")).assert_success();
    cluster.stop_node(0);
    let whole = fs::read(cluster.store_file(0)).unwrap();
    let name = |at: &usize| whole[*at..].starts_with(NAME.as_bytes());
    let (mut flipped, mut zeroed) = (whole.clone(), whole.clone());
    for at in (0..whole.len()).filter(name) {
        flipped[at] ^= 1;
        zeroed[at / 4096 * 4096..][..4096].fill(0);
    }
    for damaged in [flipped, zeroed, Vec::new(), b"not a database".repeat(1000)] {
        fs::write(cluster.store_file(0), damaged).unwrap();
        cluster.start_node(0).unwrap();
        let warnings = cluster.warnings(0);
        assert!(
            warnings.contains(&format!("cannot open the store {}", cluster.store_file(0).display())),
            "{warnings}"
        );
        assert_eq!(cluster.connect(0).call(metadata()).field("controllerLeaderId"), None);
        cluster.connect(0).call(replica_info()).assert_refused(NOT_LEADER, "not in leader state");
        assert_eq!(Client::connect(cluster.server(0).local_addr()).call(Request::route("topic")).code(), 17);
        cluster.stop_node(0);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_stops_only_the_controller_and_leaves_a_store_that_opens() {
    use std::net::{SocketAddr, TcpStream};
    use std::process::{Child, Command, Stdio};

    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use crate::common::Broker;

    struct KilledOnDrop(Child);
    impl Drop for KilledOnDrop {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }

    let mut cluster = Cluster::plan(1, &[]);
    let [name_server, http] = [29_876, 29_877].map(|port| SocketAddr::new(cluster.address(0).ip(), port));
    cluster.settings.push(("listenPort".into(), name_server.port().to_string()));
    cluster.settings.push(("httpListenAddress".into(), http.to_string()));
    let start = |blocks: &str| {
        let mut command = Command::new("sh");
        let script = format!(r#"trap '' XFSZ && ulimit -f {blocks} && exec "$@""#);
        command.args(["-c", &script, "sh", env!("CARGO_BIN_EXE_waypost")]);
        command.args(cluster.settings_of(0).iter().map(|(key, value)| format!("-D{key}={value}")));
        let process = KilledOnDrop(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("it listens", || {
            [name_server, http, cluster.address(0)].iter().all(|address| TcpStream::connect(address).is_ok())
        });
        process
    };
    let first = start("1");
    assert!(cluster.warnings(0).contains("cannot open the store"));
    drop(first);

    let process = start("unlimited");
    let mut client = cluster.connect(0);
    eventually("it serves", || client.call(apply_id(NAME, 1, "broker:1")).code() == 0);

    // From here on, every write to a file fails.
    let nothing = Rlimit { current: Some(0), maximum: Some(0) };
    prlimit(Some(Pid::from_child(&process.0)), Resource::Fsize, nothing).unwrap();
    assert_ne!(client.call(apply_id(NAME, 2, "broker:2")).code(), 0);
    eventually("the metrics show it", || {
        let mut scraper = Client::connect(http);
        scraper.send_bytes(b"GET /metrics HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n");
        io::read_to_string(scraper.stream).unwrap().contains("\nwaypost_controller_stopped 1\n")
    });
    client.call(replica_info()).assert_refused(NOT_LEADER, "not in leader state");
    let mut broker = Client::connect(name_server);
    broker.call(Broker::master(NAME, ["orders"]).registration()).assert_success();
    eventually("the route is served", || broker.groups_of("orders") == [NAME]);

    drop(process);
    cluster.start_node(0).unwrap();
    assert_eq!(cluster.call(next_id(NAME)).field("nextBrokerId"), Some("2"));
}

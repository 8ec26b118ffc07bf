//! What makes one node elect a master, and what it tells the brokers.

use std::net::TcpListener;

use crate::cluster::Cluster;
use crate::common::{Client, Request, eventually};
use crate::requests::*;

#[test]
fn a_dead_master_is_replaced_and_the_slave_is_told() {
    let cluster = Cluster::start(1, &[]);
    let [master, slave] = cluster.found_pair();
    assert_eq!(slave.port.next_notice().field("masterBrokerId"), Some("1"));
    drop(master);

    let (notice, address) = (slave.port.next_notice(), slave.port.address.to_string());
    assert_eq!((notice.code(), &notice.header["flag"]), (1008, &2.into()));
    let fields = ["masterBrokerId", "masterAddress", "masterEpoch", "syncStateSetEpoch"];
    assert_eq!(fields.map(|name| notice.field(name).unwrap()), ["2", &address, "2", "3"]);
    assert_eq!(notice.body, br#"{"syncStateSet":[2],"syncStateSetEpoch":3}"#);
}

#[test]
fn a_master_that_answers_outlives_its_connection() {
    let cluster = Cluster::start(1, &[]);
    let [mut master, _slave] = cluster.found_pair();
    master.heartbeats.clear();
    eventually("it is asked", || cluster.warnings(0).contains("runs, but no Controller gets its heartbeats"));
    assert_eq!(cluster.master(), (1, 1));
    drop(master);
    eventually("the slave is elected", || cluster.master() == (2, 2));
}

#[test]
fn a_silent_master_is_replaced() {
    let cluster = Cluster::start(1, &[]);
    let [mut master, _slave] = cluster.found_pair();
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    cluster.call(register(1, &frozen.local_addr().unwrap().to_string())).assert_success();
    master.heartbeats[0].send(heartbeat(1).field("heartbeatTimeoutMills", 50).oneway());
    eventually("the slave is elected", || cluster.master() == (2, 2));
}

#[test]
fn a_replica_that_is_not_in_sync_wins_only_an_unclean_election() {
    let cluster = Cluster::start(1, &[]);
    let [master, slave] = cluster.found_pair();
    cluster.call(apply_id(NAME, 3, NOWHERE)).assert_success();
    let _behind = cluster.keep_alive(&heartbeat(3));
    drop((slave, master));
    eventually("there is no master", || cluster.master().0 == 0);
    cluster.call(elect(3)).assert_refused(2012, "Failed to elect");

    cluster.call(update_config("enableElectUncleanMaster=true")).assert_success();
    let settings = cluster.call(Request::new(1010)).assert_success().body;
    assert!(String::from_utf8(settings).unwrap().contains("enableElectUncleanMaster=true\n"));
    assert_eq!(cluster.call(elect(3)).assert_success().field("masterAddress"), Some(NOWHERE));
}

#[test]
fn an_unclean_election_revives_a_group_whose_set_was_cleaned_away() {
    let cluster = Cluster::start(1, &[]);
    let _brokers = cluster.found_pair();
    cluster.call(apply_id(NAME, 3, NOWHERE)).assert_success();
    let _behind = cluster.keep_alive(&heartbeat(3));
    let clean_living = || clean().field("isCleanLivingBroker", true);
    cluster.call(clean_living().field("brokerControllerIdsToClean", "1;2")).assert_success();
    let designate = || elect(3).field("designateElect", true);
    cluster.call(designate()).assert_refused(2012, "Failed to elect");

    cluster.call(update_config("enableElectUncleanMaster=true")).assert_success();
    cluster.call(designate()).assert_success();
    cluster.call(update_config("enableElectUncleanMaster=false")).assert_success();
    assert_eq!(cluster.master(), (3, 3));

    cluster.call(clean_living()).assert_success();
    cluster.call(apply_id(NAME, 1, NOWHERE)).assert_success();
    assert_eq!(cluster.master(), (0, 0));
}

#[test]
fn a_live_broker_is_not_cleaned_for_want_of_a_cluster_name() {
    let cluster = Cluster::start(1, &[]);
    let _brokers = cluster.found_pair();
    let clean_slave = clean().without("clusterName").field("brokerControllerIdsToClean", "2;");
    cluster.call(clean_slave).assert_refused(2009, "still alive");
}

fn http_get(cluster: &Cluster, path: &str) -> String {
    let mut http = Client::connect(cluster.server(0).http_addr().unwrap());
    http.send_bytes(format!("GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").as_bytes());
    std::io::read_to_string(http.stream).unwrap()
}

#[test]
fn elections_are_held_and_released_on_a_running_node() {
    let cluster = Cluster::start(1, &[("httpListenAddress", "127.0.0.1:0")]);
    let [master, _slave] = cluster.found_pair();
    cluster.call(update_config("electMasterMaxRetryCount=0")).assert_success();
    drop(master);
    eventually("the fault shows", || http_get(&cluster, "/metrics").contains("_groups_without_master 1\n"));
    assert_eq!(cluster.master(), (1, 1));
    assert!(http_get(&cluster, "/metrics").contains("_elections_held 1\n"));
    let page = http_get(&cluster, "/api/v1/status");
    let status: serde_json::Value = serde_json::from_str(page.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert!(status["warnings"].to_string().contains("electMasterMaxRetryCount is 0"), "{status}");

    cluster.call(update_config("electMasterMaxRetryCount=3")).assert_success();
    eventually("the slave is elected", || cluster.master() == (2, 2));
    assert!(cluster.warnings(0).contains("the master alone is in sync"));
    eventually("the cause shows", || {
        http_get(&cluster, "/api/v1/changes").contains("since its process is gone")
    });
}

#[test]
fn followers_report_the_dead_masters_that_only_the_leaders_scan_finds() {
    let cluster = Cluster::start(3, &[("electMasterMaxRetryCount", "0")]);
    let [master, _slave] = cluster.found_pair();
    let all_have = |names: serde_json::Value| {
        let masterless = |node| cluster.connect(node).call(status()).json()["groupsWithoutMaster"].take();
        eventually("all agree", || (0..3).all(|node| masterless(node) == names));
    };
    drop(master);
    all_have(serde_json::json!([NAME]));
    assert_eq!(cluster.master(), (1, 1));
    assert!((0..3).all(|node| cluster.warnings(node).contains("has no live master")));
    cluster.call(update_config("electMasterMaxRetryCount=3")).assert_success();
    all_have(serde_json::json!([]));
}

#[test]
fn a_broker_is_not_given_a_role_in_an_epoch_that_is_over() {
    let cluster = Cluster::start(1, &[]);
    let [master, mut slave] = cluster.found_pair();
    slave.heartbeats[0].call(heartbeat(2).field("epoch", 4)).assert_success();
    assert_eq!(
        cluster.call(register(1, &master.port.address.to_string())).assert_success().field("masterEpoch"),
        None
    );
    cluster.call(elect(1)).assert_refused(2012, "the state is in doubt");
    let appoint = |id| elect(id).field("designateElect", true);
    cluster.call(appoint(1)).assert_refused(2012, "behind replica 2 at offset -1 in epoch 4");
    cluster.call(appoint(2)).assert_success();
    assert_eq!(cluster.master(), (2, 15));
}

#[test]
fn the_leader_the_term_and_elections_show_over_http() {
    let cluster = Cluster::start(1, &[("httpListenAddress", "127.0.0.1:0")]);
    let [master, _slave] = cluster.found_pair();
    cluster.call(elect(2)).assert_refused(2011, "still alive");
    let get = |path| http_get(&cluster, path);
    let status = r#""controller":{"id":"n0","leader":"n0","term":1,"stopped":false,"elections":{"elected":1,"kept":1,"failed":0},"#;
    eventually("the status shows it", || get("/api/v1/status").contains(status));
    let change = format!(
        r#""kind":"election","message":"elected \"{}\" master of \"broker-a\" in epoch 1: 127."#,
        master.port.address
    );
    assert!(get("/api/v1/changes").contains(&change));
    let samples = [
        "is_leader 1",
        "has_leader 1",
        "stopped 0",
        "term 1",
        r#"elections_total{result="elected"} 1"#,
        "peers_unreachable 0",
        "elections_held 0",
        "groups_without_master 0",
        "groups_with_set_of_one 0",
        "groups_behind_brokers 0",
        "warnings 0",
    ];
    eventually("the metrics show it", || {
        let metrics = get("/metrics");
        samples.iter().all(|sample| metrics.contains(&format!("\nwaypost_controller_{sample}\n")))
    });
    for name in samples.map(|sample| sample.split([' ', '{']).next().unwrap()) {
        assert!(
            include_str!("../../docs/controller.md").contains(&format!("`waypost_controller_{name}`")),
            "{name}"
        );
    }
}

//! `waypost controller`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::cluster::Cluster;
use crate::common::eventually;
use crate::requests::*;

/// The exit status, and all that it printed.
fn run(arguments: &[&str]) -> (i32, String) {
    let output =
        Command::new(env!("CARGO_BIN_EXE_waypost")).arg("controller").args(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn through(cluster: &Cluster, node: usize, arguments: &[&str]) -> (i32, String) {
    run(&[arguments, &["-a", &cluster.address(node).to_string()]].concat())
}

#[track_caller]
fn assert_says((status, text): (i32, String), expected: i32, words: &str) {
    let cells = Vec::from_iter(text.split(' ').filter(|cell| !cell.is_empty())).join(" ");
    assert!(status == expected && cells.contains(words), "{status}: {text}");
}

#[test]
fn an_operator_looks_elects_and_hands_over_through_any_node() {
    let cluster = Cluster::start(3, &[]);
    let [master, _slave] = cluster.found_pair();
    let _told = [1, 2].map(|id| cluster.keep_alive(&heartbeat(id).field("epoch", 1).field("maxOffset", 900)));
    let follower = (cluster.leader() + 1) % 3;
    eventually("the follower knows the leader", || cluster.warnings(follower) == "[]");
    assert_says(
        through(&cluster, follower, &["status"]),
        0,
        &format!("broker-a 1 1 {} master yes n0,n1,n2 1 900\n", master.port.address),
    );
    assert_says(
        through(&cluster, follower, &["elect", NAME, "2"]),
        0,
        "2 is the master of broker-a in epoch 2",
    );
    assert_says(through(&cluster, follower, &["elect", NAME, "7"]), 255, "replica 7 is not in this group");
    let controller = cluster.address(follower).to_string();
    assert_says(run(&["elect", "-a", &controller, "--", NAME, "-1"]), 255, "replica -1 is not in this group");
    assert_says(
        through(&cluster, follower, &["elect", NAME, "1", "--timeout", "0"]),
        255,
        "is not in the sync-state set",
    );
    assert_says(through(&cluster, follower, &["status"]), 1, "the master alone is in sync");
    assert_says(through(&cluster, follower, &["status", "--jsno"]), 2, "--jsno");

    let name = format!("n{follower}");
    assert_says(through(&cluster, follower, &["transfer", &name]), 0, &format!("{name} leads"));
    assert_eq!(cluster.leader(), follower);
    assert_says(through(&cluster, follower, &["transfer", "n9"]), 255, "is not a voter");
    assert_says(through(&cluster, follower, &["transfer", &"n".repeat(2000)]), 255, "maxNameLength");
    let json: serde_json::Value =
        serde_json::from_str(&through(&cluster, follower, &["status", "--json"]).1).unwrap();
    assert_eq!((&json["leader"], &json["groups"][0]["master"]), (&name.into(), &2.into()));
    assert_says(through(&cluster, follower, &["elect", NAME, "1", "--force"]), 0, "1 is the master");
}

#[test]
fn a_switch_over_waits_for_the_replica_to_catch_up() {
    let cluster = Cluster::start(1, &[]);
    let [mut master, mut slave] = cluster.found_pair();
    let at = |id, offset| {
        heartbeat(id).field("epoch", 1).field("maxOffset", offset).field("confirmOffset", offset)
    };
    master.heartbeats[0].call(at(1, 900)).assert_success();
    slave.heartbeats[0].call(at(2, 100)).assert_success();
    assert_says(through(&cluster, 0, &["elect", NAME, "2", "--timeout", "0"]), 255, "lacks 800 bytes");

    let mut command = Command::new(env!("CARGO_BIN_EXE_waypost"));
    command.args(["controller", "elect", NAME, "2", "-a", &cluster.address(0).to_string()]);
    let mut waiting = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let first_line = BufReader::new(waiting.stderr.as_mut().unwrap()).lines().next();
    assert_eq!(
        (&*first_line.unwrap().unwrap(), cluster.master()),
        ("waiting for 2 to catch up with 1", (1, 1))
    );
    slave.heartbeats[0].call(at(2, 900)).assert_success();
    assert!(waiting.wait().unwrap().success());
    assert_eq!(cluster.master(), (2, 2));
}

#[test]
fn one_node_grows_to_three_and_leaves_them_the_state() {
    let mut cluster = Cluster::plan(3, &[]);
    cluster.shorten_list(0, 1);
    cluster.start_node(0).unwrap();
    let _brokers = cluster.found_pair();
    (1..3).for_each(|node| cluster.start_node(node).unwrap());
    eventually("they wait", || (1..3).all(|node| cluster.warnings(node).contains("not another member")));
    for node in 1..3 {
        let (name, address) = (format!("n{node}"), cluster.address(node).to_string());
        assert_says(through(&cluster, 0, &["add", &name, &address]), 0, "votes");
    }
    assert!(cluster.warnings(0).contains("but the members are"));
    assert_says(through(&cluster, 0, &["add", "n1", "127.0.0.1:1"]), 255, "the leader knows n1 at");
    assert_says(through(&cluster, 0, &["remove", "n9"]), 255, "is not a member");

    assert_says(through(&cluster, 0, &["remove", "n0"]), 0, "n0 is removed");
    cluster.stop_node(0);
    cluster.await_voters(2);
    assert_eq!(cluster.master(), (1, 1));
}

#[test]
fn a_group_is_recovered_from_its_last_store() {
    let mut cluster = Cluster::start(3, &[]);
    let _brokers = cluster.found_pair();
    let survivor = cluster.leader();
    let recover = |cluster: &Cluster, node| {
        let settings =
            Vec::from_iter(cluster.settings_of(node).iter().map(|(key, value)| format!("-D{key}={value}")));
        run(&Vec::from_iter(["recover"].into_iter().chain(settings.iter().map(String::as_str))))
    };
    assert_says(recover(&cluster, survivor), 255, "another process has it open");
    let follower = (survivor + 1) % 3;
    cluster.stop_node(follower);
    assert_says(recover(&cluster, follower), 255, "still runs at");
    for lost in (0..3).filter(|&node| node != survivor) {
        cluster.stop_node(lost);
        fs::remove_dir_all(cluster.store(lost)).unwrap();
        assert_says(recover(&cluster, lost), 255, "there is no store");
    }
    eventually("it shows", || {
        through(&cluster, survivor, &["status"]).1.contains("no leader with a majority")
    });
    cluster.stop_node(survivor);

    assert_says(recover(&cluster, survivor), 0, "the store has 1 broker group,");
    (0..3).for_each(|step| cluster.start_node((survivor + step) % 3).unwrap());
    cluster.await_voters(3);
    assert_eq!(cluster.master(), (1, 1));
}

//! Three nodes that lose each other, their processes and their disks.

use std::fs;

use crate::cluster::{Cluster, NOT_LEADER};
use crate::common::eventually;
use crate::requests::*;

#[test]
fn followers_name_the_leader_and_decide_nothing() {
    let cluster = Cluster::start(3, &[("processReadEvent", "true")]);
    eventually("all name one leader, and the others refuse", || {
        let leader = cluster.leader();
        (0..3).all(|node| {
            let mut client = cluster.connect(node);
            let (metadata, next_id) = (client.call(metadata()), client.call(next_id(NAME)));
            metadata.field("controllerLeaderId") == Some(&format!("n{leader}"))
                && metadata.field("isLeader") == Some(&(node == leader).to_string())
                && next_id.code() == if node == leader { 0 } else { NOT_LEADER }
        })
    });
}

#[test]
fn a_leader_that_is_cut_off_elects_no_one() {
    let cluster = Cluster::start(3, &[]);
    let [mut master, _slave] = cluster.found_pair();
    let lonely = cluster.leader();
    cluster.cut_off(lonely, true);
    // It loses the master while it may still believe that it leads.
    drop(master.heartbeats.remove(lonely));
    let mut client = cluster.connect(lonely);
    eventually("it names no leader", || client.call(metadata()).field("controllerLeaderAddress").is_none());
    client.call(elect(2)).assert_refused(NOT_LEADER, "not in leader state");
    client.call(replica_info()).assert_refused(NOT_LEADER, "not in leader state");

    cluster.call(register(2, NOWHERE)).assert_success();
    let _back = cluster.keep_alive(&heartbeat(1));
    cluster.cut_off(lonely, false);
    eventually("it rejoins", || client.call(metadata()).field("controllerLeaderAddress").is_some());
    assert_eq!(cluster.master(), (1, 1));
}

#[test]
fn a_new_leader_replaces_a_master_that_died_with_the_old_one() {
    let mut cluster = Cluster::start(3, &[]);
    let [master, _slave] = cluster.found_pair();
    cluster.stop_node(cluster.leader());
    drop(master);
    eventually("the slave is elected", || cluster.master() == (2, 2));
}

#[test]
fn a_node_with_a_new_disk_is_filled_from_a_snapshot_and_can_carry_the_group() {
    let mut cluster = Cluster::start(3, &[]);
    let _brokers = cluster.found_pair();
    // Enough to compact the log, and for a snapshot of several pieces.
    let name = |number| format!("{number:0500}");
    for number in 0..650 {
        cluster.call(apply_id(&name(number), 1, "broker:1")).assert_success();
    }
    let leader = cluster.leader();
    let (wiped, other) = ((leader + 1) % 3, (leader + 2) % 3);
    cluster.stop_node(wiped);
    fs::remove_dir_all(cluster.store(wiped)).unwrap();
    cluster.start_node(wiped).unwrap();
    cluster.await_voters(3);
    cluster.stop_node(other);
    cluster.call(apply_id("last", 1, "broker:1")).assert_success();

    // `other` lacks the last entry, so only the node that was wiped can lead now.
    cluster.stop_node(leader);
    cluster.stop_node(wiped);
    cluster.start_node(wiped).unwrap();
    cluster.start_node(other).unwrap();
    assert_eq!(cluster.master(), (1, 1));
    for name in [name(0), name(649), "last".to_owned()] {
        assert_eq!(cluster.call(next_id(&name)).field("nextBrokerId"), Some("2"));
    }
}

#[test]
fn a_link_slower_than_the_heartbeats_carries_changes() {
    // A heartbeat interval is 400 ms, and a vote may take 1200.
    let mut cluster = Cluster::plan(2, &[("jRaftElectionTimeoutMs", "2400")]);
    cluster.delay(0, 250);
    (0..2).for_each(|node| cluster.start_node(node).unwrap());
    cluster.call(apply_id(NAME, 1, "broker:1")).assert_success();
}

#[test]
fn the_state_is_whole_after_all_restart() {
    for size in [1, 3] {
        let mut cluster = Cluster::start(size, &[]);
        let _brokers = cluster.found_pair();
        let before = cluster.call(replica_info());
        (0..size).for_each(|node| cluster.stop_node(node));
        (0..size).for_each(|node| cluster.start_node(node).unwrap());
        let after = cluster.call(replica_info());
        assert_eq!((after.header, after.body), (before.header, before.body));
    }
}

#[test]
fn three_nodes_may_share_a_store_path() {
    let mut cluster = Cluster::plan(3, &[]);
    cluster.settings.push(("controllerStorePath".into(), cluster.store(0).display().to_string()));
    for _ in 0..2 {
        (0..3).for_each(|node| cluster.start_node(node).unwrap());
        cluster.await_voters(3);
        (0..3).for_each(|node| cluster.stop_node(node));
    }
}

#[test]
fn peers_speak_tls_where_it_is_enforced() {
    let mut cluster = Cluster::plan(2, &[("tls.server.mode", "enforcing")]);
    assert!(cluster.start_node(0).unwrap_err().to_string().contains("tls.enable"));
    cluster.settings.push(("tls.enable".into(), "true".into()));
    cluster.start_node(0).unwrap();
    let mut plain = cluster.connect(0);
    plain.send(metadata());
    plain.assert_closed();

    // The second node takes plain text from this test, and has a majority only through TLS.
    cluster.settings.push(("tls.server.mode".into(), "permissive".into()));
    cluster.start_node(1).unwrap();
    eventually("there is a leader", || {
        cluster.connect(1).call(metadata()).field("controllerLeaderId").is_some()
    });
}

//! Stores that are old, foreign or failing.

use super::*;

#[test]
fn a_state_from_a_backup_issues_no_epoch_twice() {
    story(async |world| {
        let [restored, lagging, complete] = world.found().await;
        world.start_pair(None).await;
        let backup = world.disk(restored);
        world.crash(lagging);
        for _ in 2..=4 {
            world.fail_over().await;
        }
        world.isolate(complete);
        world.history.lock().forget_states();
        world.restore(restored, backup);
        world.start(lagging);
        world.until("the state follows the brokers", || world.master() == Some((2, 4))).await;
        world.until_both_are_in_sync().await;
        world.fail_over().await;
        assert_eq!(world.master(), Some((1, 5)));

        // The node that has the lost entries does not take the others' on top of them.
        world.links().heal();
        world.until_the_leader_warns("from a backup").await;
        world.replace_disk(complete);
        world.until_voters(0..3).await;
    });
}

#[test]
fn a_follower_from_a_backup_is_refilled() {
    story(async |world| {
        let [_, follower, _] = world.found().await;
        let backup = world.disk(follower);
        world.start_pair(None).await;
        world.restore(follower, backup);
        seconds(1).await;
        world.until("it has every change", || world.has_every_acknowledged_change(follower)).await;
    });
}

#[test]
fn a_follower_that_answers_but_stores_nothing_is_a_warning() {
    story(async |world| {
        let [leader, follower, _] = world.found().await;
        world.machine(follower, |machine| machine.is_disk_hung = true);
        assert!(world.write().await);
        seconds(5).await;
        assert!(world.warns(leader, "does not confirm"));
    });
}

#[test]
fn a_node_whose_disk_hangs_says_so_and_is_unhealthy() {
    story(async |world| {
        let [node] = world.found().await;
        seconds(60).await;
        assert_eq!(world.monitor(node).liveness(), Ok(()));
        world.machine(node, |machine| machine.is_disk_hung = true);
        assert!(!world.write().await);
        seconds(10).await;
        assert!(world.warns(node, "disk"));
        assert!(world.monitor(node).liveness().unwrap_err().contains("disk"));
    });
}

#[test]
fn the_store_of_another_cluster_is_neither_served_nor_touched() {
    let other_cluster = World::run(99, Options::default(), async |world| {
        world.found::<3>().await;
        world.commit_changes(30).await;
        world.disk(0)
    });
    let foreign = other_cluster.unwrap();
    story(async |world| {
        world.found::<3>().await;
        world.restore(0, foreign.clone());
        seconds(30).await;
        assert_eq!(world.disk(0), foreign);
        let leader = world.leader().unwrap();
        assert!(leader != 0 && world.node(leader).unwrap().state.borrow().groups.is_empty());
        assert!(world.warns(leader, "n0 has a store of another group"));
    });
}

#[test]
fn one_surviving_store_recovers_the_group() {
    story(async |world| {
        let [survivor, first, second] = world.found().await;
        world.start_pair(None).await;
        world.crash(survivor);
        [first, second].into_iter().for_each(|node| world.wipe(node));
        let (executor, offline) = (world.clone(), world.clone());
        let recovered = Tasks::new(move |task| executor.spawn(0, task)).spawn(async move {
            let list = PeerList::new(offline.config(survivor).settings()).unwrap();
            recovery::recover(offline.open_store(survivor, &list).await, &list).await.unwrap()
        });
        assert_eq!(recovered.await.unwrap().groups[GROUP].in_sync.len(), 2);
        (0..3).for_each(|node| world.start(node));
        world.until_voters(0..3).await;
        assert_eq!(world.master(), Some((1, 1)));
    });
}

#[test]
fn a_disk_error_while_a_snapshot_is_installed_stops_the_node_and_says_why() {
    story(async |world| {
        let [leader, follower, _] = world.found().await;
        world.crash(follower);
        world.commit_changes(30).await;
        world.start(follower);
        world.machine(follower, |machine| {
            machine.failing_writes = Some(|change| matches!(change, Change::Put("snapshot", _)))
        });
        seconds(3).await;
        let status = world.monitor(follower).status();
        assert!(status.stopped && status.leader.is_none());
        assert!(world.warns(follower, "the disk is broken") && world.warns(leader, "the disk is broken"));
    });
}

#[test]
fn a_panic_stops_the_node_and_the_others_go_on() {
    let outcome = World::run(0, Options::default(), async |world| {
        let [leader, ..] = world.found::<3>().await;
        world.node(leader).unwrap().leadership.tasks.spawn(async { panic!("a bug") });
        seconds(5).await;
        assert!(world.warns(leader, "it panicked: a bug") && world.monitor(leader).status().leader.is_none());
        assert!(world.write().await);
    });
    assert!(outcome.unwrap_err().contains("stopped: it panicked"));
}

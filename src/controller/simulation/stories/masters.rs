//! Who counts as dead.

use super::*;

#[test]
fn a_follower_that_was_cut_off_changes_nothing() {
    story(async |world| {
        let [leader, follower, _] = world.found().await;
        world.start_pair(None).await;
        let term = world.monitor(leader).status().term;
        for outage in [5, 15] {
            world.isolate(follower);
            seconds(outage).await;
            assert!(world.warns(leader, "out of reach") && world.warns(follower, "no leader"));
            world.links().heal();
            seconds(8).await;
            assert_eq!(
                (world.leader(), world.monitor(leader).status().term, world.master()),
                (Some(leader), term, Some((1, 1)))
            );
        }
        assert_eq!(world.monitor(follower).status().warnings, [""; 0]);
    });
}

#[test]
fn a_master_that_only_the_leader_has_lost_stays() {
    story(async |world| {
        let [leader, ..] = world.found::<3>().await;
        world.start_pair(None).await;
        world.cut(Host::Broker(0), Host::Node(leader));
        seconds(40).await;
        assert_eq!(world.master(), Some((1, 1)));
        world.kill_broker(0, true);
        assert!(world.until("the slave is elected", || world.master() == Some((2, 2))).await < AT_ONCE);
    });
}

#[test]
fn brokers_may_talk_to_one_follower_only() {
    story(async |world| {
        let [_, follower, _] = world.found().await;
        world.add_broker(GROUP, 1, Some(follower));
        world.add_broker(GROUP, 2, Some(follower));
        world.until_both_are_in_sync().await;
        seconds(12).await;
        assert!(world.fail_over().await < AT_ONCE);
    });
}

#[test]
fn a_master_outlives_the_one_node_that_heard_it() {
    story(async |world| {
        world.found::<3>().await;
        world.start_pair(Some(0)).await;
        for _ in 0..3 {
            let hearer = world.brokers.lock()[0].balanced_to.unwrap();
            world.crash(hearer);
            seconds(20).await;
            world.start(hearer);
            seconds(20).await;
        }
        assert_eq!(world.master(), Some((1, 1)));
    });
}

#[test]
fn a_master_that_dies_with_the_leader_is_replaced_as_soon_as_there_is_a_new_one() {
    story(async |world| {
        let [leader, ..] = world.found::<3>().await;
        world.start_pair(None).await;
        world.crash(leader);
        world.kill_broker(0, true);
        world.until("there is a leader", || world.leader().is_some()).await;
        assert!(world.until("the slave is elected", || world.master() == Some((2, 2))).await < AT_ONCE);
        assert!(world.history.lock().elections[1].ends_with("lost the master, since its connection closed"));
    });
}

#[test]
fn nodes_that_were_all_paused_or_cut_off_depose_nobody() {
    story(async |world| {
        let nodes = world.found::<3>().await;
        world.start_pair(None).await;
        nodes.into_iter().for_each(|node| world.pause(node));
        seconds(30).await;
        nodes.into_iter().for_each(|node| world.resume(node));
        seconds(20).await;
        for outage in [5, 30] {
            nodes.into_iter().for_each(|node| world.isolate(node));
            seconds(outage).await;
            world.links().heal();
            seconds(20).await;
        }
        assert_eq!(world.master(), Some((1, 1)));
    });
}

#[test]
fn a_node_that_restarts_over_and_over_does_not_hold_up_a_fail_over_for_good() {
    story(async |world| {
        let [_, follower, _] = world.found().await;
        world.start_pair(None).await;
        world.kill_broker(0, false);
        for _ in 0..15 {
            world.start(follower);
            seconds(3).await;
        }
        assert_eq!(world.master(), Some((2, 2)));
    });
}

#[test]
fn held_elections_leave_a_dead_master_in_place() {
    story(async |world| {
        world.machine(0, |machine| machine.settings = vec![("electMasterMaxRetryCount", "0")]);
        world.found::<1>().await;
        world.start_pair(None).await;
        world.kill_broker(0, true);
        seconds(40).await;
        assert_eq!(world.master(), Some((1, 1)));
        assert!(world.warns(0, "electMasterMaxRetryCount") && world.warns(0, "no live master"));

        world.machine(0, |machine| machine.settings.clear());
        world.start(0);
        world.until("the slave is elected", || world.master() == Some((2, 2))).await;
    });
}

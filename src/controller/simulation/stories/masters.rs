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
        // The leader cannot see that its port refuses.
        world.kill_broker(0, true);
        assert!(
            world.until("the slave is elected", || world.master() == Some((2, 2))).await
                < Duration::from_secs(9)
        );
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
        assert!(world.history.lock().elections[1].ends_with("lost the master, since its process is gone"));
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

#[test]
fn a_master_whose_connections_are_reset_stays() {
    story(async |world| {
        world.found::<3>().await;
        world.start_pair(None).await;
        for _ in 0..6 {
            world.reset_connections(0);
            seconds(10).await;
        }
        assert_eq!(world.master(), Some((1, 1)));
    });
}

#[test]
fn a_master_that_no_node_reaches_stays_while_it_feeds_its_slave() {
    // An idle master shows itself only in the slave's answers, and under access control only in its heartbeats.
    for has_idle_producers in [false, true] {
        story_with(Options { has_idle_producers, ..Options::default() }, async |world| {
            let [leader, ..] = world.found::<3>().await;
            world.start_pair(None).await;
            world.broker(GROUP, 2).has_access_control = !has_idle_producers;
            world.cut_from_all_nodes(0);
            seconds(60).await;
            assert_eq!(world.master(), Some((1, 1)));
            assert!(world.warns(leader, "no Controller gets its heartbeats"));

            world.kill_broker(0, false);
            let took = world.until("the slave is elected", || world.master() == Some((2, 2))).await;
            assert!(took < Duration::from_secs(9), "{took:?}");
        });
    }
}

#[test]
fn a_refusal_is_no_verdict_on_a_master_whose_address_always_refuses() {
    story(async |world| {
        let [leader, ..] = world.found::<3>().await;
        world.add_broker(GROUP, 1, None);
        world.broker(GROUP, 1).is_walled = true;
        world.until("there is a master", || world.master() == Some((1, 1))).await;
        world.add_broker(GROUP, 2, None);
        seconds(20).await;
        assert!(world.warns(leader, "cannot ask the master"));
        world.reset_connections(0);
        seconds(20).await;
        assert_eq!(world.master(), Some((1, 1)));
        world.fail_over().await;
    });
}

#[test]
fn asking_adds_little_to_the_time_out_of_a_master_whose_host_is_lost() {
    story(async |world| {
        world.found::<3>().await;
        world.start_pair(None).await;
        world.kill_broker(0, false);
        let took = world.until("the slave is elected", || world.master() == Some((2, 2))).await;
        assert!(took < Duration::from_secs(11), "{took:?}");
    });
}

#[test]
fn a_deposed_master_that_cannot_poll_is_told_until_it_has_heard() {
    story(async |world| {
        world.found::<3>().await;
        world.start_pair(None).await;
        world.cut_from_all_nodes(0);
        world.cut(Host::Broker(0), Host::Broker(1));
        world.until("the slave is elected", || world.master() == Some((2, 2))).await;
        seconds(20).await;
        let process = world.brokers.lock()[0].process.unwrap();
        world.executor.pause(process);
        world.links().heal();
        world.until("it steps down", || !world.broker(GROUP, 1).is_master()).await;
    });
}

#[test]
fn a_slave_that_no_node_hears_is_a_warning() {
    story(async |world| {
        let [leader, ..] = world.found::<3>().await;
        world.start_pair(None).await;
        world.cut_from_all_nodes(1);
        seconds(11).await;
        assert!(world.warns(leader, "no Controller hears a slave that is in sync"));
    });
}

#[test]
fn a_node_that_cannot_call_out_holds_up_nothing_and_is_a_warning() {
    story(async |world| {
        let [leader, mute, _] = world.found().await;
        world.start_pair(None).await;
        world.machine(mute, |machine| machine.cannot_dial = true);
        seconds(5).await;
        assert!(world.warns(leader, "can be called, but cannot call"));
        assert!(world.fail_over().await < AT_ONCE);
    });
}

#[test]
fn the_masters_of_many_groups_are_replaced_together_despite_a_far_node_and_slow_disks() {
    // One election after another would take 20 s.
    const GROUPS: usize = 60;
    let script = async |world: &World| {
        let [leader, far, _] = world.found().await;
        let names = Vec::from_iter((0..GROUPS).map(|number| &*format!("group-{number}").leak()));
        let groups = || world.node(leader).unwrap().state.borrow().groups.clone();
        for id in 1..=2 {
            names.iter().for_each(|name| world.add_broker(name, id, None));
            let are_in_sync =
                || groups().values().filter(|group| group.in_sync.len() == id as usize).count() == GROUPS;
            world.until("all are in sync", are_in_sync).await;
        }
        seconds(8).await;
        world.links().slow_down(Host::Node(far), Duration::from_millis(150));
        (0..3).for_each(|node| world.machine(node, |machine| machine.sync_time = Duration::from_millis(10)));
        (0..GROUPS).for_each(|broker| world.kill_broker(broker, true));
        world.until("all are replaced", || groups().values().all(|group| group.master == Some(2))).await
    };
    let took = World::run(0, Options::default(), script).unwrap();
    assert!(took < Duration::from_secs(2), "{took:?}");
}

#[test]
fn a_planned_change_of_the_master_loses_nothing() {
    story(async |world| {
        world.found::<3>().await;
        world.start_pair(None).await;
        for id in [2, 1, 2] {
            assert_eq!(world.elect(id, false).await, Ok(()));
            world.until_both_are_in_sync().await;
        }
        assert_eq!(world.lost_messages(), 0);
    });
}

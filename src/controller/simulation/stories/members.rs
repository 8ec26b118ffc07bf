//! Who counts as a member, and who leads.

use tokio::time::sleep;

use super::*;
use crate::controller::status::Role;

#[test]
fn an_empty_node_does_not_elect_one_that_missed_epochs() {
    story(async |world| {
        let [old_leader, wiped, complete] = world.found().await;
        world.start_pair(None).await;
        world.crash(old_leader);
        for _ in 2..=4 {
            world.fail_over().await;
        }
        world.crash(complete);
        world.replace_disk(wiped);
        world.start(old_leader);
        world.stays_without_a_leader().await;
        assert!(world.warns(wiped, "waits for a leader"));

        world.start(complete);
        world.until_voters(0..3).await;
        assert_eq!(world.master(), Some((2, 4)));
    });
}

#[test]
fn a_node_that_is_half_refilled_does_not_vote_after_a_restart() {
    story(async |world| {
        let [leader, wiped, behind] = world.found().await;
        world.crash(behind);
        world.commit_changes(5).await;
        world.replace_disk(wiped);
        world.start(behind);
        world.cut(Host::Node(leader), Host::Node(behind));
        seconds(5).await;
        world.crash(leader);
        world.start(wiped);
        world.stays_without_a_leader().await;

        world.links().heal();
        world.start(leader);
        world.until_voters(0..3).await;
        world
            .until("all have every change", || (0..3).all(|node| world.has_every_acknowledged_change(node)))
            .await;
    });
}

#[test]
fn two_new_nodes_wait_beside_one_that_runs_alone() {
    story(async |world| {
        world.found::<1>().await;
        (1..3).for_each(|node| world.start_among(node, 0..3));
        seconds(30).await;
        assert!(
            (1..3).all(|node| world.warns(node, "waits for a leader") && world.disk(node).log.is_empty())
        );
    });
}

#[test]
fn an_empty_node_whose_list_is_out_of_date_founds_nothing() {
    story(async |world| {
        world.found::<3>().await;
        world.start_among(0, [0]);
        seconds(5).await;
        assert!(world.warns(1, "n0 was started with the list n0, but"));
        world.replace_disk(0);
        seconds(20).await;
        assert!(world.warns(0, "missing from its peer list") && world.disk(0).log.is_empty());
    });
}

#[test]
fn a_node_that_missed_the_id_of_its_group_can_still_be_elected() {
    story(async |world| {
        let [leader, ahead, behind] = world.found().await;
        world.crash(behind);
        assert!(world.write().await);
        world.crash(leader);
        let mut without_id = world.disk(ahead);
        without_id.values.remove("groupId");
        world.restore(ahead, without_id);
        world.start(behind);
        world.until("it leads", || world.leader() == Some(ahead)).await;
    });
}

#[test]
fn the_survivor_of_two_refills_the_other() {
    story(async |world| {
        for wiped in world.found::<2>().await {
            assert!(world.write().await);
            world.replace_disk(wiped);
            world.until_voters(0..2).await;
            world.until("it has every change", || world.has_every_acknowledged_change(wiped)).await;
        }
    });
}

#[test]
fn a_group_grows_to_five_and_back_while_brokers_fail_over() {
    story(async |world| {
        world.found::<1>().await;
        world.start_pair(None).await;
        for node in 1..5 {
            world.start_among(node, 0..=node);
            tokio::join!(biased; async { world.change_members(node, true).await.unwrap().unwrap() }, world.fail_over());
            world.until_voters(0..=node).await;
        }
        for node in 0..4 {
            let remove = async {
                while world.change_members(node, false).await != Some(Ok(())) {
                    seconds(1).await;
                }
            };
            tokio::join!(biased; remove, world.fail_over());
            world.until_voters(node + 1..5).await;
            world.crash(node);
        }
        assert_eq!(world.master(), Some((1, 9)));
    });
}

#[test]
fn a_removal_that_would_cost_the_majority_is_refused() {
    story(async |world| {
        let [_, down, healthy] = world.found().await;
        world.crash(down);
        assert!(world.change_members(healthy, false).await.unwrap().unwrap_err().contains("only 1 of 2"));
        world.change_members(down, false).await.unwrap().unwrap();
        world.start(down);
        seconds(3).await;
        assert!(world.warns(down, "not a member"));
    });
}

#[test]
fn three_of_five_elect_while_the_old_leader_still_reaches_one_of_them() {
    story(async |world| {
        let [leader, down, _, second, third] = world.found().await;
        world.crash(down);
        [second, third].into_iter().for_each(|node| world.cut(Host::Node(leader), Host::Node(node)));
        let took = world.until("another leads", || world.leader().is_some_and(|other| other != leader)).await;
        assert!(took < Duration::from_secs(10), "{took:?}");
    });
}

#[test]
fn a_leader_that_is_stopped_hands_over_first() {
    story(async |world| {
        let [leader, ..] = world.found::<3>().await;
        seconds(1).await;
        world.stop(leader).await;
        assert!(world.until("another leads", || world.leader().is_some()).await < AT_ONCE);
    });
}

#[test]
fn a_hand_over_to_a_node_that_has_just_died_ends_in_an_election() {
    story(async |world| {
        let [leader, other] = world.found().await;
        seconds(1).await;
        world.crash(other);
        assert!(world.hand_over(leader, other).await.unwrap_err().contains("did not take over"));
        world.start(other);
        world.until_voters(0..2).await;
    });
}

#[test]
fn a_hand_over_waits_a_moment_for_a_voter_that_is_behind() {
    story(async |world| {
        let [leader, behind, _] = world.found().await;
        seconds(1).await;
        world.pause(behind);
        assert!(world.write().await);
        let resume = async {
            sleep(AT_ONCE).await;
            world.resume(behind);
        };
        let (outcome, ()) = tokio::join!(biased; world.hand_over(leader, behind), resume);
        assert_eq!(outcome, Ok(name(behind)));

        world.until("it leads", || world.leader() == Some(behind)).await;
        world.machine(leader, |machine| machine.is_disk_hung = true);
        assert!(world.write().await);
        assert!(world.hand_over(behind, leader).await.unwrap_err().contains("is not a voter"));
        assert_eq!(world.leader(), Some(behind));
    });
}

#[test]
fn a_new_node_can_take_over_as_soon_as_it_shows_as_a_voter() {
    story(async |world| {
        world.found::<1>().await;
        world.start_among(1, 0..2);
        world.links().disturb(0.0, 50);
        world.change_members(1, true).await.unwrap().unwrap();
        while world.monitor(0).status().nodes[1].role == Role::Learner {
            sleep(Duration::from_millis(1)).await;
        }
        assert_eq!(world.hand_over(0, 1).await, Ok(name(1)));
    });
}

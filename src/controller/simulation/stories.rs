//! Each way in which a Controller could make an incident worse, as a script.

use std::collections::BTreeSet;
use std::time::Duration;

use super::network::Host;
use super::world::{Options, World, name, seconds};
use crate::controller::peer_list::PeerList;
use crate::controller::raft::recovery;
use crate::controller::raft::rows::{Change, Rows};
use crate::controller::rules::{BrokerId, Command, Election};
use crate::controller::tasks::Tasks;

const GROUP: &str = "broker-a";
/// Well below a heartbeat time-out and an election time-out.
const AT_ONCE: Duration = Duration::from_millis(200);

/// With several seeds, so that no story rests on the order in which things happen to happen.
fn story(script: impl AsyncFn(&World)) {
    for seed in 0..2 {
        println!("seed {seed}");
        World::run(seed, Options::default(), &script).unwrap();
    }
}

impl World {
    async fn until(&self, what: &str, holds: impl Fn() -> bool) -> Duration {
        self.wait_until(holds).await.unwrap_or_else(|| panic!("never: {what}"))
    }

    /// Gives the leader first.
    async fn found<const SIZE: usize>(&self) -> [usize; SIZE] {
        (0..SIZE).for_each(|node| self.start_among(node, 0..SIZE));
        self.until_voters(0..SIZE).await;
        let leader = self.leader().unwrap();
        std::array::from_fn(|step| (leader + step) % SIZE)
    }

    async fn until_voters(&self, voters: impl IntoIterator<Item = usize>) {
        let voters = BTreeSet::from_iter(voters);
        self.until("the voters are settled", || self.settled_voters().as_ref() == Some(&voters)).await;
    }

    /// Broker 0 is master 1, and broker 1 is slave 2. Every node has had the time to hear them.
    async fn start_pair(&self, balanced_to: Option<usize>) {
        self.add_broker(GROUP, 1, balanced_to);
        self.until("there is a master", || self.master() == Some((1, 1))).await;
        self.add_broker(GROUP, 2, balanced_to);
        self.until_both_are_in_sync().await;
        seconds(12).await;
    }

    async fn until_both_are_in_sync(&self) {
        let size = || Some(self.node(self.leader()?)?.state.borrow().groups.get(GROUP)?.in_sync.len());
        self.until("the slave is in sync", || size() == Some(2)).await;
    }

    /// Its id and its epoch.
    fn master(&self) -> Option<(BrokerId, i32)> {
        let group = self.node(self.leader()?)?.state.borrow().groups.get(GROUP)?.clone();
        Some((group.master?, group.master_epoch))
    }

    /// Kills the master, waits for its successor, and brings it back as a slave. Gives the time without a master.
    async fn fail_over(&self) -> Duration {
        self.until("there is a master", || self.master().is_some()).await;
        let (master, _) = self.master().unwrap();
        self.kill_broker(master as usize - 1, true);
        let took =
            self.until("the slave is elected", || self.master().is_some_and(|(id, _)| id != master)).await;
        self.start_broker(master as usize - 1);
        self.until_both_are_in_sync().await;
        seconds(12).await;
        took
    }

    async fn stays_without_a_leader(&self) {
        assert_eq!(self.wait_until(|| self.leader().is_some()).await, None);
    }

    fn warns(&self, node: usize, words: &str) -> bool {
        self.status(node).warnings.iter().any(|warning| warning.contains(words))
    }

    fn disk(&self, node: usize) -> Rows {
        self.machine(node, |machine| machine.disk.clone())
    }

    fn restore(&self, node: usize, copy: Rows) {
        self.crash(node);
        self.machine(node, |machine| machine.disk = copy);
        self.start(node);
    }

    fn replace_disk(&self, node: usize) {
        self.restore(node, Rows::default());
    }
}

#[test]
fn a_follower_that_was_cut_off_changes_nothing() {
    story(async |world| {
        let [leader, follower, _] = world.found().await;
        world.start_pair(None).await;
        let term = world.status(leader).term;
        for outage in [5, 15] {
            world.isolate(follower);
            seconds(outage).await;
            assert!(world.warns(leader, "out of reach") && world.warns(follower, "no leader"));
            world.links().heal();
            seconds(8).await;
            assert_eq!(
                (world.leader(), world.status(leader).term, world.master()),
                (Some(leader), term, Some((1, 1)))
            );
        }
        assert_eq!(world.status(follower).warnings, [""; 0]);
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
        for _ in 0..5 {
            assert!(world.write().await);
        }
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
        world
            .until("it warns", || {
                world.leader().is_some_and(|leader| world.warns(leader, "behind the brokers"))
            })
            .await;

        seconds(10).await;
        let elect = Command::Elect(Election { broker: Some(2), designated: true });
        world.execute(Host::Operator, GROUP, elect).await.unwrap().verdict.unwrap();
        assert_eq!(world.master(), Some((2, 5)));

        // The node that has the lost entries does not take the others' on top of them.
        world.links().heal();
        world
            .until("it warns", || world.leader().is_some_and(|leader| world.warns(leader, "from a backup")))
            .await;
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
        assert!(world.warns(1, r#"n0 was started with the list ["n0"]"#));
        world.replace_disk(0);
        seconds(20).await;
        assert!(world.warns(0, "missing from its peer list") && world.disk(0).log.is_empty());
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
fn two_empty_nodes_do_not_overwrite_the_survivor() {
    story(async |world| {
        let [survivor, first, second] = world.found().await;
        assert!(world.write().await);
        world.crash(survivor);
        let before = world.disk(survivor);
        world.history.lock().forget_states();
        [first, second].into_iter().for_each(|node| world.replace_disk(node));
        world.until("the two found a group", || world.leader().is_some()).await;
        world.start(survivor);
        seconds(30).await;
        assert_eq!(world.disk(survivor), before);
        assert!((0..3).all(|node| world.warns(node, "a store of another group")));
        assert_eq!(world.status(survivor).leader, None);
    });
}

#[test]
fn the_store_of_another_cluster_is_neither_served_nor_touched() {
    let other_cluster = World::run(99, Options::default(), async |world| {
        world.found::<3>().await;
        for _ in 0..30 {
            assert!(world.write().await);
        }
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
        seconds(3).await;
        assert!(world.change_members(healthy, false).await.unwrap().unwrap_err().contains("only 1 of 2"));
        world.change_members(down, false).await.unwrap().unwrap();
        world.start(down);
        seconds(3).await;
        assert!(world.warns(down, "not a member"));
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
        let hand_over = world.ask(Host::Operator, leader, move |node| async move {
            node.leadership.hand_over(Some(&name(other))).await
        });
        assert!(hand_over.await.unwrap().unwrap_err().contains("did not take over"));
        world.start(other);
        world.until_voters(0..2).await;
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
fn a_disk_error_while_a_snapshot_is_installed_stops_the_node_and_says_why() {
    story(async |world| {
        let [leader, follower, _] = world.found().await;
        world.crash(follower);
        for _ in 0..30 {
            assert!(world.write().await);
        }
        world.start(follower);
        world.machine(follower, |machine| {
            machine.failing_writes = Some(|change| matches!(change, Change::Put("snapshot", _)))
        });
        seconds(3).await;
        let status = world.status(follower);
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
        assert!(world.warns(leader, "it panicked: a bug") && world.status(leader).leader.is_none());
        assert!(world.write().await);
    });
    assert!(outcome.unwrap_err().contains("stopped: it panicked"));
}

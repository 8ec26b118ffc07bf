//! Stores that are lost or out of date, under brokers that go on.

use super::*;
use crate::controller::rules::Unfit;

impl World {
    fn restart_empty(&self) {
        self.lose_all_stores();
        (0..3).for_each(|node| self.start(node));
    }

    /// As an export does, with `controllerImportPath` left in place.
    fn keep_an_export(&self) {
        let state = self.node(self.leader().unwrap()).unwrap().state.borrow().clone();
        let import = State { revision: 0, ..state }.put_in_doubt();
        (0..3).for_each(|node| self.machine(node, |machine| machine.import = Some(import.clone())));
    }

    async fn expect_that_the_slave_is_not_elected(&self) {
        self.kill_broker(0, true);
        self.links().heal();
        seconds(30).await;
        assert!(!self.broker(GROUP, 2).is_master());
        assert!(!self.monitor(self.leader().unwrap()).status().warnings.is_empty());
        self.start_broker(0);
        self.until("the master is back", || self.broker(GROUP, 1).is_master()).await;
        self.until_both_are_in_sync().await;
        assert_eq!(self.lost_messages(), 0);
    }
}

#[test]
fn fail_over_goes_on_however_often_all_stores_are_lost() {
    for balanced_to in [None, Some(1)] {
        story(async |world| {
            world.found::<3>().await;
            world.start_pair(balanced_to).await;
            for _ in 0..3 {
                let master = world.master();
                world.restart_empty();
                world.until("the group is rebuilt", || world.master() == master).await;
                world.until_both_are_in_sync().await;
                seconds(5).await;
                assert!(world.fail_over().await < AT_ONCE);
            }
            assert_eq!(world.lost_messages(), 0);
        });
    }
}

#[test]
fn brokers_that_start_again_with_the_empty_nodes_wait_for_each_other() {
    story(async |world| {
        world.found::<3>().await;
        world.start_pair(None).await;
        world.stall_replication().await;
        (0..2).for_each(|broker| world.kill_broker(broker, true));
        world.restart_empty();
        world.start_broker(1);
        world.expect_that_the_slave_is_not_elected().await;
    });
}

#[test]
fn an_import_that_is_left_over_does_not_undo_a_shrink() {
    // The master dies before any node hears it, just after, and much later.
    for delay in [0, 3, 20] {
        story(async |world| {
            world.found::<3>().await;
            world.start_pair(None).await;
            world.keep_an_export();
            world.stall_replication().await;
            world.restart_empty();
            seconds(delay).await;
            world.expect_that_the_slave_is_not_elected().await;
        });
    }
}

#[test]
fn a_backup_beside_a_lagging_node_does_not_undo_a_shrink() {
    for has_access_control in [false, true] {
        story(async |world| {
            let [restored, lagging, complete] = world.found().await;
            world.start_pair(None).await;
            (1..=2).for_each(|id| world.broker(GROUP, id).has_access_control = has_access_control);
            let backup = world.disk(restored);
            world.crash(lagging);
            world.stall_replication().await;
            world.crash(complete);
            world.history.lock().forget_states();
            world.restore(restored, backup);
            world.start(lagging);
            seconds(8).await;
            world.expect_that_the_slave_is_not_elected().await;
        });
    }
}

#[test]
fn a_master_that_dropped_its_slave_while_there_was_no_leader_is_not_replaced_by_it() {
    story(async |world| {
        let [_, first, second] = world.found().await;
        world.start_pair(None).await;
        [first, second].into_iter().for_each(|node| world.crash(node));
        world.cut(Host::Broker(0), Host::Broker(1));
        seconds(30).await;
        world.kill_broker(0, true);
        [first, second].into_iter().for_each(|node| world.start(node));
        world.expect_that_the_slave_is_not_elected().await;
    });
}

#[test]
fn two_empty_nodes_rebuild_the_groups_and_leave_the_survivor_untouched() {
    story(async |world| {
        let [survivor, first, second] = world.found().await;
        world.start_pair(None).await;
        world.crash(survivor);
        let before = world.disk(survivor);
        world.history.lock().forget_states();
        [first, second].into_iter().for_each(|node| world.replace_disk(node));
        world.until_both_are_in_sync().await;
        world.start(survivor);
        seconds(30).await;
        assert_eq!(world.disk(survivor), before);
        assert!((0..3).all(|node| world.warns(node, "a store of another group")));
        assert_eq!(world.monitor(survivor).status().leader, None);
        assert!(world.fail_over().await < AT_ONCE);
    });
}

#[test]
fn an_admin_elects_a_replica_that_is_behind_only_by_force() {
    let outcome = World::run(0, Options::default(), async |world| {
        world.found::<3>().await;
        world.start_pair(None).await;
        world.keep_an_export();
        world.kill_broker(0, true);
        seconds(10).await;
        world.cut(Host::Broker(0), Host::Broker(1));
        world.start_broker(0);
        // Nobody can be asked, so the old export stays in doubt.
        (1..=2).for_each(|id| world.broker(GROUP, id).has_access_control = true);
        seconds(10).await;
        world.restart_empty();
        world.until_the_leader_warns("may be behind the brokers").await;
        seconds(10).await;
        assert_eq!(world.master(), Some((1, 1)));
        assert!(matches!(
            world.elect(1, false).await,
            Err(Rejection::Unfit(1, Unfit::BehindReplica(_, 2, _)))
        ));

        assert_eq!(world.elect(1, true).await, Ok(()));
        assert!(world.history.lock().elections.last().unwrap().contains("bytes behind"));
        world.until("it has heard", || world.broker(GROUP, 1).is_master()).await;
        world.links().heal();
        world.until_both_are_in_sync().await;
    });
    assert!(outcome.unwrap_err().contains("dropped a message"));
}

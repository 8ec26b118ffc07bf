use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use tokio::time::Instant;

use super::*;

const NAME: &str = "broker-a";

fn rank(epoch: i32, max_offset: i64, priority: i32) -> Rank {
    Rank { epoch, max_offset, priority: Reverse(priority) }
}

fn apply_id(id: BrokerId) -> Command {
    Command::ApplyId { cluster: "c".into(), id, check_code: format!("host-{id}:1;0") }
}

fn elect(broker: Option<BrokerId>) -> Command {
    Command::Elect(broker.map_or(Election::Controller, Election::Broker))
}

fn appoint(id: BrokerId, is_forced: bool) -> Command {
    Command::Elect(Election::Admin { id, is_forced })
}

/// `confirms`: each has acknowledged all that it has.
fn heard(replicas: impl IntoIterator<Item = (BrokerId, Rank)>, confirms: bool) -> Findings {
    let mut findings = Findings::default();
    for (id, rank) in replicas {
        let confirm_offset = if confirms { rank.max_offset } else { -1 };
        findings
            .entry(id)
            .note(&Heartbeat { rank, confirm_offset, ..Heartbeat::default() }, Some(&"n0".into()));
    }
    findings
}

fn clean(ids: &[BrokerId], even_if_alive: bool) -> Command {
    Command::Clean { ids: ids.iter().copied().collect(), even_if_alive }
}

#[derive(Default)]
struct Sim {
    slot: Option<ReplicaGroup>,
    conditions: Conditions,
}

impl Sim {
    /// Three live replicas, all in sync with master 1.
    fn running() -> Self {
        let mut sim = Self::default();
        sim.conditions.findings = heard((1..=3).map(|id| (id, rank(0, 0, 0))), false);
        let widen =
            Command::AlterInSync { master: 1, master_epoch: 1, members: [1, 2, 3].into(), in_sync_epoch: 1 };
        for command in [apply_id(1), apply_id(2), apply_id(3), elect(Some(1)), widen] {
            sim.run(&command).unwrap();
        }
        sim
    }

    fn run(&mut self, command: &Command) -> Result<(), Rejection> {
        command.run(NAME, &mut self.slot, &self.conditions)
    }

    fn group(&self) -> &ReplicaGroup {
        self.slot.as_ref().unwrap()
    }
}

#[test]
fn candidates_rank_by_epoch_then_offset_then_priority() {
    for (second, third, winner) in [
        (rank(1, 900, 0), rank(2, 100, 9), 3),
        (rank(1, 100, 0), rank(1, 101, 9), 3),
        (rank(1, 100, 2), rank(1, 100, 1), 3),
        (rank(1, 100, 1), rank(1, 100, 1), 2),
        // Upstream cuts the difference to 32 bits, and elects the other.
        (rank(1, 0, 0), rank(1, 3 << 30, 0), 3),
    ] {
        let mut sim = Sim::running();
        sim.slot.as_mut().unwrap().master_epoch = 2;
        sim.conditions.findings = heard([(2, second), (3, third)], false);
        sim.run(&elect(None)).unwrap();
        assert_eq!(sim.group().master, Some(winner), "{second:?} against {third:?}");
    }
}

#[test]
fn a_first_election_needs_a_registered_broker_and_a_failed_one_leaves_it_open() {
    let mut sim = Sim::default();
    sim.run(&apply_id(1)).unwrap();
    assert_eq!(sim.run(&elect(Some(7))), Err(Rejection::UnknownId(7, NAME.into())));
    assert_eq!(sim.run(&elect(None)), Err(Rejection::MasterNotAvailable));
    sim.run(&elect(Some(1))).unwrap();
    assert_eq!((sim.group().master, sim.group().master_epoch), (Some(1), 1));
}

#[test]
fn the_next_id_is_never_one_that_is_taken() {
    let mut sim = Sim::running();
    sim.run(&apply_id(5)).unwrap();
    assert_eq!(sim.group().next_id, 6);
    assert_eq!(sim.run(&apply_id(0)), Err(Rejection::IdTaken(0, NAME.into())));
}

#[test]
fn a_full_controller_still_takes_a_repeated_application() {
    let mut sim = Sim::running();
    sim.conditions.is_full = true;
    assert_eq!((sim.run(&apply_id(3)), sim.run(&apply_id(4))), (Ok(()), Err(Rejection::Full)));
}

#[test]
fn cleaning_living_brokers_takes_only_those_named() {
    let mut sim = Sim::running();
    assert_eq!(sim.run(&clean(&[3], false)), Err(Rejection::ReplicaAlive(3, NAME.into())));
    sim.run(&clean(&[3], true)).unwrap();
    assert_eq!((sim.group().master, sim.group().replicas.len()), (Some(1), 2));
}

#[test]
fn cleaning_the_whole_set_keeps_the_epochs() {
    let mut sim = Sim::running();
    sim.run(&apply_id(4)).unwrap();
    sim.run(&clean(&[1, 2, 3], true)).unwrap();
    let group = sim.group();
    assert_eq!((group.master, group.master_epoch, group.in_sync_epoch, group.next_id), (None, 2, 2, 5));
}

fn hear(
    liveness: &mut Liveness,
    id: BrokerId,
    rank: Rank,
    connection: u64,
    limit: usize,
) -> Result<bool, Rejection> {
    let (broker, now) = (Identity { cluster: "c".into(), name: NAME.into(), id }, liveness.last_tick());
    liveness.hear(broker, Heartbeat { rank, ..Heartbeat::default() }, connection, now, limit)
}

fn findings(liveness: &mut Liveness, cluster: &str) -> Findings {
    let sightings = liveness.sightings(&[(NAME.into(), cluster.into())].into(), liveness.last_tick());
    Evidence { nodes: [("n0".into(), sightings)].into(), is_from_majority: true }.findings(NAME)
}

/// Lets time pass for a node that runs. Gives the number of brokers that it lost.
fn pass(liveness: &mut Liveness, millis: u64, groups: &Groups) -> usize {
    let tick = |_| liveness.tick(liveness.last_tick() + Duration::from_millis(100), groups).0.len();
    (0..millis / 100).map(tick).sum()
}

#[test]
fn only_its_latest_connection_ends_a_lease_and_ends_all_on_it() {
    let now = Instant::now();
    let mut liveness = Liveness::new(now);
    for (id, connection) in [(1, 1), (1, 2), (1, 1), (2, 2), (3, 3)] {
        hear(&mut liveness, id, rank(1, 0, 0), connection, 3).unwrap();
    }
    assert_eq!(hear(&mut liveness, 4, rank(1, 0, 0), 3, 3), Err(Rejection::Full));
    assert_eq!(liveness.disconnect(1, now), []);
    assert_eq!(liveness.disconnect(2, now).len(), 2);
    let found = findings(&mut liveness, "c");
    assert_eq!(
        [1, 2, 3].map(|id| (found.of(id).was_just_lost, found.of(id).is_heard())),
        [(true, false), (true, false), (false, true)]
    );
    assert_eq!(findings(&mut liveness, "another cluster").iter().count(), 0);
}

#[test]
fn progress_falls_back_only_on_a_new_connection() {
    let now = Instant::now();
    let mut liveness = Liveness::new(now);
    for (heard, connection, held) in [
        (rank(2, 500, 1), 1, rank(2, 500, 1)),
        (rank(2, 400, 7), 1, rank(2, 500, 7)),
        (rank(1, 0, 7), 2, rank(1, 0, 7)),
    ] {
        hear(&mut liveness, 1, heard, connection, 1).unwrap();
        assert_eq!(findings(&mut liveness, "c").of(1).rank(), Some(held));
    }
}

#[test]
fn a_silent_broker_expires_at_its_deadline_and_its_last_word_stays_while_it_is_a_replica() {
    let (now, groups) = (Instant::now(), Groups::from([(NAME.into(), Sim::running().slot.unwrap())]));
    let mut liveness = Liveness::new(now);
    hear(&mut liveness, 1, rank(1, 7, 0), 1, 1).unwrap();
    assert_eq!(liveness.next_deadline(), Some(now + Duration::from_secs(10)));
    assert_eq!(pass(&mut liveness, 9900, &groups), 0);
    assert_eq!(pass(&mut liveness, 100, &groups), 1);
    assert!(findings(&mut liveness, "c").of(1).was_just_lost);
    pass(&mut liveness, 10_000, &groups);
    let found = findings(&mut liveness, "c");
    assert_eq!((found.of(1).was_just_lost, found.of(1).rank()), (false, Some(rank(1, 7, 0))));
    pass(&mut liveness, 100, &Groups::new());
    assert_eq!(findings(&mut liveness, "c").iter().count(), 0);
}

#[test]
fn a_master_that_may_live_is_replaced_only_by_an_admin() {
    let mut sim = Sim::running();
    sim.conditions.findings.entry(1).heard_by.clear();
    sim.conditions.master_may_live = true;
    assert_eq!(sim.run(&elect(Some(2))), Err(Rejection::MasterStillExists(1, NAME.into())));
    sim.run(&appoint(2, false)).unwrap();
}

#[test]
fn each_refusal_of_an_admin_names_its_rule() {
    let mut sim = Sim::running();
    sim.run(&apply_id(4)).unwrap();
    sim.conditions.findings = heard([(1, rank(1, 900, 0)), (2, rank(1, 100, 0)), (4, rank(1, 900, 0))], true);
    for (id, why) in
        [(-1, Unfit::NoReplica), (3, Unfit::Unheard), (4, Unfit::NotInSync), (2, Unfit::Behind(800))]
    {
        assert_eq!(sim.run(&appoint(id, false)), Err(Rejection::Unfit(id, why)));
    }
    sim.slot.as_mut().unwrap().in_doubt = true;
    assert_eq!(sim.run(&appoint(4, false)), Err(Rejection::Unfit(4, Unfit::MayBeBehind(3))));
    assert_eq!(sim.run(&appoint(3, true)), Err(Rejection::Unfit(3, Unfit::Unheard)));
    sim.run(&appoint(2, true)).unwrap();
}

#[test]
fn a_member_that_is_behind_wins_only_if_the_master_has_confirmed_the_set() {
    for (set_is_confirmed, master, in_sync) in [(true, Some(2), vec![2]), (false, None, vec![1, 3])] {
        let mut sim = Sim::running();
        sim.conditions.findings = heard([(1, rank(1, 900, 0)), (2, rank(1, 100, 0))], true);
        sim.conditions.findings.entry(1).heard_by.clear();
        sim.conditions.set_is_confirmed = set_is_confirmed;
        let _ = sim.run(&elect(None));
        assert_eq!((sim.group().master, Vec::from_iter(sim.group().in_sync.clone())), (master, in_sync));
    }
}

#[test]
fn a_member_that_died_with_the_master_is_not_judged_by_its_last_heartbeat() {
    let mut sim = Sim::running();
    sim.conditions.findings = heard([(1, rank(1, 900, 0)), (2, rank(1, 100, 0))], true);
    (1..=2).for_each(|id| sim.conditions.findings.entry(id).heard_by.clear());
    assert_eq!(sim.run(&elect(None)), Err(Rejection::MasterNotAvailable));
    sim.conditions
        .findings
        .entry(2)
        .note(&Heartbeat { rank: rank(1, 900, 0), ..Heartbeat::default() }, Some(&"n0".into()));
    assert_eq!((sim.run(&elect(Some(2))), sim.group().master), (Ok(()), Some(2)));
}

#[test]
fn a_master_with_a_later_epoch_of_the_set_is_believed() {
    let mut sim = Sim::running();
    sim.run(&Command::AlterInSync { master: 1, master_epoch: 1, members: [1, 2].into(), in_sync_epoch: 40 })
        .unwrap();
    assert_eq!((sim.group().in_sync.len(), sim.group().in_sync_epoch), (2, 41));
}

fn any_command() -> impl Strategy<Value = Command> {
    let id = || 1..=4_i64;
    // The epochs of a change to the set say how far it is behind; `catch_up` makes them absolute.
    let lag = || prop_oneof![6 => Just(0), 1 => 1..3];
    prop_oneof![
        4 => id().prop_map(apply_id),
        1 => id().prop_map(|id| Command::Register { cluster: "c".into(), id, address: "moved:1".into() }),
        6 => prop_oneof![proptest::option::of(id()).prop_map(elect), id().prop_map(|id| appoint(id, false))],
        2 => Just(Command::Rebuild { cluster: "c".into() }),
        12 => (id(), lag(), btree_set(id(), 0..4), lag()).prop_map(|(master, master_epoch, members, in_sync_epoch)| {
            Command::AlterInSync { master, master_epoch, members, in_sync_epoch }
        }),
        1 => (btree_set(id(), 0..3), any::<bool>()).prop_map(|(ids, even_if_alive)| Command::Clean { ids, even_if_alive }),
    ]
}

fn catch_up(command: &mut Command, group: &ReplicaGroup) {
    if let Command::AlterInSync { master_epoch, in_sync_epoch, .. } = command {
        (*master_epoch, *in_sync_epoch) =
            (group.master_epoch - *master_epoch, group.in_sync_epoch - *in_sync_epoch);
    }
}

fn any_conditions() -> impl Strategy<Value = Conditions> {
    let rank = (0..3, 0..3_i64, 0..3).prop_map(|(epoch, offset, priority)| rank(epoch, offset, priority));
    (btree_map(1..=4_i64, rank, 0..=4), proptest::bool::weighted(0.2), proptest::bool::weighted(0.2))
        .prop_map(|(alive, allow_unclean, master_may_live)| Conditions {
            findings: heard(alive, false),
            master_may_live,
            allow_unclean,
            ..Conditions::default()
        })
}

proptest! {
    #[test]
    fn no_history_breaks_the_promises_to_brokers(history in vec((any_command(), any_conditions()), 0..150)) {
        let (mut sim, mut masters_by_epoch) = (Sim::running(), HashMap::new());
        for (mut command, conditions) in history {
            let before = sim.slot.clone();
            before.iter().for_each(|group| catch_up(&mut command, group));
            sim.conditions = conditions;
            let reported = sim.conditions.findings.highest_epoch();
            let verdict = sim.run(&command);
            if verdict.is_err_and(|rejection| rejection != Rejection::MasterNotAvailable) {
                prop_assert_eq!(&sim.slot, &before);
            }
            let Some(after) = &sim.slot else {
                prop_assert!(before.is_none() || matches!(command, Command::Clean { .. }), "the group vanished");
                masters_by_epoch.clear();
                continue;
            };
            prop_assert_eq!(*masters_by_epoch.entry(after.master_epoch).or_insert(after.master), after.master);
            prop_assert!(after.master.is_none_or(|master| after.in_sync.contains(&master)));
            prop_assert!(after.in_sync.iter().all(|id| after.replicas.contains_key(id)));
            prop_assert!(after.replicas.keys().all(|&id| id < after.next_id));

            let Some(before) = before else { continue };
            prop_assert!(after.master_epoch >= before.master_epoch && after.in_sync_epoch >= before.in_sync_epoch);
            prop_assert!(after.in_sync.is_subset(&before.in_sync) || after.in_sync_epoch > before.in_sync_epoch);
            prop_assert!(after.master_epoch == before.master_epoch || Some(after.master_epoch) > reported);
            if let Some(winner) = after.master.filter(|_| after.master != before.master && before.master_epoch > 0) {
                prop_assert!(sim.conditions.findings.of(winner).is_heard());
                prop_assert!(before.in_sync.contains(&winner) || sim.conditions.allow_unclean || before.is_in_doubt(&sim.conditions.findings));
            }
        }
    }
}

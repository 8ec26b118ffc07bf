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
    Command::Elect(Election { broker, designated: false })
}

fn clean(ids: &[BrokerId], even_if_alive: bool) -> Command {
    Command::Clean { ids: ids.iter().copied().collect(), even_if_alive }
}

#[derive(Default)]
struct Sim {
    slot: Option<Group>,
    conditions: Conditions,
}

impl Sim {
    /// Three live replicas, all in sync with master 1.
    fn running() -> Self {
        let mut sim = Self::default();
        sim.conditions.alive = (1..=3).map(|id| (id, rank(0, 0, 0))).collect();
        let widen =
            Command::AlterInSync { master: 1, master_epoch: 1, members: [1, 2, 3].into(), in_sync_epoch: 1 };
        for command in [apply_id(1), apply_id(2), apply_id(3), elect(Some(1)), widen] {
            sim.run(&command).unwrap();
        }
        sim
    }

    fn run(&mut self, command: &Command) -> Result<(), Refusal> {
        command.run(NAME, &mut self.slot, &self.conditions)
    }

    fn group(&self) -> &Group {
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
        sim.conditions.alive = [(2, second), (3, third)].into();
        sim.run(&elect(None)).unwrap();
        assert_eq!(sim.group().master, Some(winner), "{second:?} against {third:?}");
    }
}

#[test]
fn a_first_election_needs_a_registered_broker_and_a_failed_one_leaves_it_open() {
    let mut sim = Sim::default();
    sim.run(&apply_id(1)).unwrap();
    assert_eq!(sim.run(&elect(Some(7))), Err(Refusal::UnknownId(7, NAME.into())));
    assert_eq!(sim.run(&elect(None)), Err(Refusal::MasterNotAvailable));
    sim.run(&elect(Some(1))).unwrap();
    assert_eq!((sim.group().master, sim.group().master_epoch), (Some(1), 1));
}

#[test]
fn the_next_id_is_never_one_that_is_taken() {
    let mut sim = Sim::running();
    sim.run(&apply_id(5)).unwrap();
    assert_eq!(sim.group().next_id, 6);
    assert_eq!(sim.run(&apply_id(0)), Err(Refusal::IdTaken(0, NAME.into())));
}

#[test]
fn a_full_controller_still_takes_a_repeated_application() {
    let mut sim = Sim::running();
    sim.conditions.is_full = true;
    assert_eq!((sim.run(&apply_id(3)), sim.run(&apply_id(4))), (Ok(()), Err(Refusal::Full)));
}

#[test]
fn cleaning_living_brokers_takes_only_those_named() {
    let mut sim = Sim::running();
    assert_eq!(sim.run(&clean(&[3], false)), Err(Refusal::ReplicaAlive(3, NAME.into())));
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

fn beat(id: BrokerId, rank: Rank) -> Heartbeat {
    Heartbeat {
        broker: Identity { cluster: "c".into(), name: NAME.into(), id },
        rank,
        timeout: Duration::from_secs(10),
    }
}

fn sightings(liveness: &mut Liveness, cluster: &str, now: Instant) -> BTreeMap<BrokerId, Sighting> {
    liveness.sightings(&[(NAME.into(), cluster.into())].into(), now).groups.remove(NAME).unwrap()
}

/// Lets time pass for a node that runs. Gives the brokers that it lost.
fn pass(liveness: &mut Liveness, now: &mut Instant, millis: u64, is_connected: bool) -> usize {
    let tick = |_| {
        *now += Duration::from_millis(100);
        liveness.tick(*now, is_connected).len()
    };
    (0..millis / 100).map(tick).sum()
}

#[test]
fn only_its_latest_connection_ends_a_lease_and_ends_all_on_it() {
    let now = Instant::now();
    let mut liveness = Liveness::new(now);
    for (id, connection) in [(1, 1), (1, 2), (1, 1), (2, 2), (3, 3)] {
        liveness.hear(beat(id, rank(1, 0, 0)), connection, now, 3).unwrap();
    }
    assert_eq!(liveness.hear(beat(4, rank(1, 0, 0)), 3, now, 3), Err(Refusal::Full));
    assert_eq!(liveness.disconnect(1, now), []);
    assert_eq!(liveness.disconnect(2, now).len(), 2);
    let closed = Sighting::Lost(Loss::Closed);
    assert_eq!(
        sightings(&mut liveness, "c", now),
        [(1, closed), (2, closed), (3, Sighting::Heard(rank(1, 0, 0)))].into()
    );
    assert!(sightings(&mut liveness, "another cluster", now).is_empty());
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
        liveness.hear(beat(1, heard), connection, now, 1).unwrap();
        assert_eq!(sightings(&mut liveness, "c", now)[&1], Sighting::Heard(held));
    }
}

#[test]
fn a_silent_broker_expires_at_its_deadline_and_is_later_forgotten() {
    let mut now = Instant::now();
    let mut liveness = Liveness::new(now);
    liveness.hear(beat(1, rank(1, 0, 0)), 1, now, 1).unwrap();
    assert_eq!(liveness.next_deadline(), Some(now + Duration::from_secs(10)));
    assert_eq!(pass(&mut liveness, &mut now, 9900, true), 0);
    assert_eq!(pass(&mut liveness, &mut now, 100, true), 1);
    assert_eq!(sightings(&mut liveness, "c", now)[&1], Sighting::Lost(Loss::Expired));
    pass(&mut liveness, &mut now, 10_000, true);
    assert!(sightings(&mut liveness, "c", now).is_empty());
}

#[test]
fn after_an_outage_only_a_connection_in_use_is_evidence() {
    let mut now = Instant::now();
    let mut liveness = Liveness::new(now);
    pass(&mut liveness, &mut now, 100, true);
    liveness.hear(beat(1, rank(1, 0, 0)), 1, now, 3).unwrap();
    pass(&mut liveness, &mut now, 5000, false);
    (2..=3).for_each(|id| liveness.hear(beat(id, rank(1, 0, 0)), id as u64, now, 3).unwrap());
    liveness.disconnect(2, now);
    assert_eq!(pass(&mut liveness, &mut now, 6000, true), 1);
    liveness.disconnect(3, now);
    assert_eq!(sightings(&mut liveness, "c", now), [(3, Sighting::Lost(Loss::Closed))].into());
}

#[test]
fn a_master_is_seen_dead_only_if_every_node_is_sure() {
    let node = |sighting: Option<Sighting>, is_complete| Sightings {
        groups: [(NAME.into(), sighting.map(|sighting| (1, sighting)).into_iter().collect())].into(),
        is_complete,
    };
    let (heard, lost) =
        (node(Some(Sighting::Heard(rank(1, 0, 0))), true), node(Some(Sighting::Lost(Loss::Closed)), false));
    let (silent, just_started) = (node(None, true), node(None, false));
    for (one, other, expected) in [
        (&lost, &heard, None),
        (&just_started, &heard, None),
        (&lost, &silent, Some(Absence::Lost(Loss::Closed))),
        (&lost, &just_started, Some(Absence::Unsure)),
        (&silent, &silent, Some(Absence::Unexplained)),
    ] {
        for names in [["a", "b"], ["b", "a"]] {
            let evidence =
                Evidence(names.map(String::from).into_iter().zip([one.clone(), other.clone()]).collect());
            assert_eq!(evidence.absence(NAME, 1), expected);
        }
    }
}

#[test]
fn a_master_that_may_live_is_replaced_only_by_an_admin() {
    let mut sim = Sim::running();
    sim.conditions.alive.remove(&1);
    sim.conditions.master_may_live = true;
    assert_eq!(sim.run(&elect(Some(2))), Err(Refusal::MasterStillExists(1, NAME.into())));
    sim.run(&Command::Elect(Election { broker: Some(2), designated: true })).unwrap();
}

#[test]
fn a_state_that_is_behind_the_brokers_elects_above_them_and_never_a_laggard() {
    let mut sim = Sim::running();
    sim.run(&apply_id(4)).unwrap();
    sim.conditions.alive = [(2, rank(4, 100, 0)), (4, rank(4, 900, 0))].into();
    assert_eq!(sim.run(&elect(None)), Err(Refusal::Behind { held: 1, reported: 4 }));
    sim.conditions.alive.insert(3, rank(4, 900, 5));
    sim.run(&elect(None)).unwrap();
    assert_eq!(
        (sim.group().master, sim.group().master_epoch, sim.group().in_sync_epoch),
        (Some(3), 5, 65_539)
    );
}

fn any_command() -> impl Strategy<Value = Command> {
    let id = || 1..=4_i64;
    // The epochs of a change to the set say how far it is behind; `catch_up` makes them absolute.
    let lag = || prop_oneof![6 => Just(0), 1 => 1..3];
    prop_oneof![
        4 => id().prop_map(apply_id),
        1 => id().prop_map(|id| Command::Register { cluster: "c".into(), id, address: "moved:1".into() }),
        6 => (proptest::option::of(id()), any::<bool>())
            .prop_map(|(broker, designated)| Command::Elect(Election { broker, designated })),
        12 => (id(), lag(), btree_set(id(), 0..4), lag()).prop_map(|(master, master_epoch, members, in_sync_epoch)| {
            Command::AlterInSync { master, master_epoch, members, in_sync_epoch }
        }),
        1 => (btree_set(id(), 0..3), any::<bool>()).prop_map(|(ids, even_if_alive)| Command::Clean { ids, even_if_alive }),
    ]
}

fn catch_up(command: &mut Command, group: &Group) {
    if let Command::AlterInSync { master_epoch, in_sync_epoch, .. } = command {
        (*master_epoch, *in_sync_epoch) =
            (group.master_epoch - *master_epoch, group.in_sync_epoch - *in_sync_epoch);
    }
}

fn any_conditions() -> impl Strategy<Value = Conditions> {
    let rank = (0..3, 0..3_i64, 0..3).prop_map(|(epoch, offset, priority)| rank(epoch, offset, priority));
    (btree_map(1..=4_i64, rank, 0..=4), proptest::bool::weighted(0.2), proptest::bool::weighted(0.2))
        .prop_map(|(alive, allow_unclean, master_may_live)| Conditions {
            alive,
            master_may_live,
            allow_unclean,
            is_full: false,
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
            let reported = sim.conditions.alive.values().map(|rank| rank.epoch).max();
            let verdict = sim.run(&command);
            if verdict.is_err_and(|refusal| refusal != Refusal::MasterNotAvailable) {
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
                prop_assert!(sim.conditions.alive.contains_key(&winner));
                prop_assert!(before.in_sync.contains(&winner) || sim.conditions.allow_unclean || Some(before.master_epoch) < reported);
            }
        }
    }
}

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier, Weak};
use std::thread;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::sim::*;
use crate::config::EngineKind;
use crate::routes::snapshot::{FoundTopics, Snapshot};
use crate::routes::*;
use crate::test_support::model::{self, STEP_BYTES};
use crate::wire::registration::{BodyDigest, QueueConfig};

proptest! {
    // `PROPTEST_CASES` makes it longer, and the fuzzer `engine` explores beyond this seed.
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_snapshot_engine_agrees_with_the_baseline(shards: u8, steps in vec(any::<[u8; STEP_BYTES]>(), 0..60)) {
        model::check(&[&[shards], steps.as_flattened()].concat());
    }
}

/// The model's few topics leave a shard no room for many recent changes.
#[test]
fn the_engines_agree_on_hundreds_of_topics_with_more_lists_than_can_be_shared() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sims = [Registry::with_shard_bits(2), Registry::new(EngineKind::RwLock)]
        .map(|registry| Sim { registry, ..Sim::with(&[]) });
    let names: Vec<_> = (0..400).map(|width| format!("{width:>width$}")).collect();
    for round in 0..150 {
        let one_in = random.choice([1, 2, 20, 50]).unwrap();
        let own = Vec::from_iter(names.iter().map(String::as_str).filter(|_| random.u8(..one_in) == 0));
        let master = member(random.choice(["a", "b", "c", "d", "e"]).unwrap(), 0, &own)
            .queues(QueueConfig::read_write(random.i32(1..3)))
            .version(round);
        let (step, topic) = (random.u8(..8), &names[random.usize(..names.len())]);
        let [snapshots, baseline] = sims.each_mut().map(|sim| {
            sim.settings.delete_topic_with_broker_registration = step == 0;
            match step {
                1 => sim.disconnect(&master),
                2 => sim.registry.delete_topic(topic, None),
                3 => while sim.registry.tidy(Duration::MAX) {},
                _ => drop(sim.register(&master)),
            }
            let counts =
                sim.registry.offers(sim.now, &sim.settings).into_iter().map(|offer| offer.topic_count);
            let routes = sim.read(|view| {
                let mut all = Vec::new();
                names.iter().for_each(|name| _ = view.write_route(&RouteQuery::plain(name), &mut all));
                all
            });
            (routes, sim.topics(TopicFilter::All), Vec::from_iter(counts))
        });
        assert!(snapshots == baseline, "they differ in round {round}");
    }
}

#[test]
fn a_route_is_ready_once_the_table_is_quiet_and_until_the_next_change() {
    let mut sim = Sim::with(&[&member("a", 0, &["orders", "payments"])]);
    let is_ready = |sim: &mut Sim| {
        sim.read(|view| {
            let mut found = FoundTopics::new();
            view.find_all(["orders"].into_iter(), &mut found);
            view.ready_route(found[0], &RouteQuery::plain("orders")).is_some()
        })
    };
    while sim.registry.tidy(Duration::ZERO) {}
    assert!(!is_ready(&mut sim));
    while sim.registry.tidy(Duration::MAX) {}
    assert!(is_ready(&mut sim));
    sim.register(&member("a", 1, &[])).unwrap();
    assert!(!is_ready(&mut sim));
}

fn current(sim: &mut Sim) -> Weak<Snapshot> {
    sim.read(|view| match view {
        View::Snapshot(snapshot) => Arc::downgrade(snapshot),
        View::Locked(_) => panic!("the simulation runs on snapshots"),
    })
}

#[test]
fn an_unchanged_registration_needs_no_body_and_publishes_nothing() {
    let (master, slave) = (member("a", 0, &["orders", "payments"]), member("a", 1, &["orders", "payments"]));
    let (mut sim, digest) = (Sim::with(&[]), BodyDigest::of(b"body", 0));
    for member in [&master, &slave] {
        sim.registry
            .register(&member.broker, member.body.clone(), Some(digest), sim.origin(member), &sim.settings)
            .unwrap();
    }
    let before = current(&mut sim);
    for member in [&master, &slave] {
        assert!(sim.registry.repeat(&member.broker, digest, sim.origin(member), &sim.settings).is_some());
    }
    sim.register(&master).unwrap();
    assert!(current(&mut sim).ptr_eq(&before));
}

#[test]
fn the_same_topics_are_placed_again_after_any_other_edit_of_them() {
    let names: Vec<_> = (0..50).map(|number| format!("t{number}")).collect();
    let master = member("a", 0, &names.iter().map(String::as_str).collect::<Vec<_>>());
    let resized = |topics| member("a", 0, topics).queues(QueueConfig::read_write(9));
    let edits: [&dyn Fn(&mut Sim); 4] = [
        &|sim| sim.registry.delete_topic("t7", None),
        &|sim| _ = sim.registry.edit_perm("a", PermEdit::WipeWrite),
        &|sim| _ = sim.register(&resized(&["t7"]).version(1)),
        &|sim| {
            sim.settings.delete_topic_with_broker_registration = true;
            sim.register(&resized(&["x", "y"])).unwrap();
        },
    ];
    for edit in edits {
        let mut sim = Sim::with(&[&master]);
        let registered = sim.show("t7");
        edit(&mut sim);
        assert_ne!(sim.show("t7"), registered);
        sim.register(&master.clone().version(2)).unwrap();
        assert_eq!(sim.show("t7"), registered);
    }
}

#[test]
fn queues_that_were_ignored_under_an_old_data_version_are_taken_under_a_new_one() {
    let master = member("a", 0, &["orders", "payments", "refunds"]);
    let (mut sim, resized) = (Sim::with(&[&master]), master.queues(QueueConfig::read_write(9)));
    for (version, shown) in [(0, "0=a0 (4 queues, perm 6)"), (1, "0=a0 (9 queues, perm 6)")] {
        sim.register(&resized.clone().version(version)).unwrap();
        assert_eq!(sim.show("orders"), shown);
    }
}

#[test]
fn racing_readers_see_whole_registrations_and_every_old_snapshot_is_freed() {
    let names: Vec<_> = (0..50).map(|number| format!("topic-{number}")).collect();
    let master = member("a", 0, &names.iter().map(String::as_str).collect::<Vec<_>>());
    let mut sim = Sim { registry: Registry::with_shard_bits(4), ..Sim::with(&[]) };
    let (reader, query, done, start) =
        (sim.registry.reader(), sim.query(""), AtomicBool::new(false), Barrier::new(3));
    let route = |view: &View, topic| {
        let mut body = Vec::new();
        view.write_route(&RouteQuery { topic, ..query }, &mut body);
        body
    };
    let mut published = Vec::new();
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                start.wait();
                while !done.load(Ordering::Relaxed) {
                    let view = reader.view();
                    let first = route(&view, &names[0]);
                    assert!(
                        names.iter().all(|name| route(&view, name) == first),
                        "half a registration is visible"
                    );
                }
            });
        }
        start.wait();
        for round in 1..2000 {
            sim.register(&master.clone().version(round.into()).queues(QueueConfig::read_write(round)))
                .unwrap();
            published.push(current(&mut sim));
            if round % 7 == 0 {
                sim.disconnect(&master);
                sim.registry.tidy(Duration::ZERO);
            }
        }
        done.store(true, Ordering::Relaxed);
    });
    sim.disconnect(&master);
    assert!((0..20).any(|_| !sim.registry.tidy(Duration::ZERO)));
    assert_eq!(published.iter().filter(|snapshot| snapshot.strong_count() > 0).count(), 0);
}

#[test]
fn the_writer_frees_a_snapshot_that_a_reader_held_last() {
    let mut sim = Sim::with(&[]);
    let (reader, old) = (sim.registry.reader(), current(&mut sim));
    let view = reader.view();
    sim.register(&member("a", 0, &[])).unwrap();
    sim.registry.publish();
    drop(view);
    assert_eq!(old.strong_count(), 1);
    sim.registry.tidy(Duration::ZERO);
    assert_eq!(old.strong_count(), 0);
}

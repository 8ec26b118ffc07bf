//! Writes whose cost must not grow with the fleet.

use criterion::{BatchSize, Criterion, Throughput};
use serde_json::{Map, json};
use waypost::test_support::Workload;
use waypost::test_support::loaded_engine::{Engine, LoadedEngine};

fn fleet(engine: Engine, groups: usize) -> LoadedEngine {
    LoadedEngine::new(engine, Workload { groups, topics: 2 * groups, ..Workload::MANY })
}

/// A hundred topics, each with a queue count of its own. With `static_on` they are that group's static topics.
fn body(static_on: Option<usize>) -> Vec<u8> {
    let (mut topics, mut mappings) = (Map::new(), Map::new());
    for count in 1..=100 {
        let name = format!("topic-{count}");
        mappings.extend(static_on.map(|group| {
            let mapping =
                json!({"bname": Workload::group(group).broker_name, "currIdMap": {group.to_string(): 0}});
            (name.clone(), mapping)
        }));
        topics.insert(name.clone(), json!({"topicName": name, "readQueueNums": count}));
    }
    let wrapper = json!({"topicConfigTable": topics, "topicQueueMappingInfoMap": mappings});
    json!({"topicConfigSerializeWrapper": wrapper}).to_string().into_bytes()
}

/// `groups` is the larger of two fleets. Times are for a whole fleet, and rates for each group.
pub fn measure(criterion: &mut Criterion, groups: usize) {
    let mut cases = criterion.benchmark_group("slave-leaves-and-joins");
    for (name, engine) in [("snapshot", Engine::Snapshot), ("rwlock", Engine::Baseline)] {
        let (mut loaded, body) = (fleet(engine, groups), body(None));
        (0..groups).for_each(|group| loaded.register(group, &body));
        cases.bench_function(name, |bencher| {
            bencher.iter(|| {
                loaded.unregister_slave(0);
                loaded.register_member(0, 1, &[]);
            });
        });
    }
    cases.finish();

    let mut cases = criterion.benchmark_group("growth");
    for groups in [groups / 10, groups] {
        let bodies: Vec<_> = (0..groups).map(|group| body(Some(group))).collect();
        let register =
            |loaded: &mut LoadedEngine| (0..groups).for_each(|group| loaded.register(group, &bodies[group]));
        cases.throughput(Throughput::Elements(groups as u64));
        cases.bench_function(format!("static-topics-on-{groups}-groups"), |bencher| {
            bencher.iter_batched_ref(|| fleet(Engine::Snapshot, groups), register, BatchSize::PerIteration);
        });
        let groups = groups * 50 / 3;
        cases.throughput(Throughput::Elements(groups as u64));
        cases.bench_function(format!("{}-leases-expire", 2 * groups), |bencher| {
            let setup = || fleet(Engine::Snapshot, groups);
            bencher.iter_batched_ref(setup, LoadedEngine::expire_all, BatchSize::PerIteration);
        });
    }
}

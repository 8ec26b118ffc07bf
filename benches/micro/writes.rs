//! From a registration's bytes, or a connection's close, until readers see the result.

use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode};
use waypost::test_support::Workload;
use waypost::test_support::loaded_engine::LoadedEngine;

pub fn measure(criterion: &mut Criterion, workload: Workload, rigs: &mut [(&str, LoadedEngine)]) {
    let [unchanged, changed] = [0, 1].map(|revision| rigs[0].1.body(0, revision));
    let mut case = |name: &str, step: &dyn Fn(&mut LoadedEngine) -> Duration| {
        let mut group = criterion.benchmark_group(format!("{name}-{}-topics", workload.topics));
        group.sampling_mode(SamplingMode::Flat);
        // The second engine differs from the first only for readers.
        for (engine, loaded) in rigs.iter_mut().step_by(2) {
            repeat(&mut group, engine, || step(loaded));
        }
    };
    case("register-unchanged", &|loaded| timed(|| loaded.register(0, &unchanged)));
    case("register-changed", &|loaded| {
        timed(|| [&changed, &unchanged].into_iter().for_each(|body| loaded.register(0, body))) / 2
    });
    case("register-first", &|loaded| {
        loaded.remove(0);
        loaded.tidy();
        timed(|| loaded.register(0, &unchanged))
    });
    case("remove-group", &|loaded| {
        let elapsed = timed(|| loaded.remove(0));
        loaded.tidy();
        loaded.register(0, &unchanged);
        elapsed
    });
}

/// criterion sizes its samples by the wall time of the warm-up, so the untimed part of a step cannot run away.
fn repeat(group: &mut BenchmarkGroup<WallTime>, engine: &str, mut step: impl FnMut() -> Duration) {
    group.bench_function(engine, |bencher| bencher.iter_custom(|count| (0..count).map(|_| step()).sum()));
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

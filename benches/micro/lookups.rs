//! From a topic's name to its route's JSON. A figure is the time that each thread takes for one look-up.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use criterion::{AxisScale, BenchmarkId, Criterion, PlotConfiguration};
use waypost::test_support::loaded_engine::{Engine, LoadedEngine, Lookups};
use waypost::test_support::{RouteVerifier, Workload};

/// Random names, stored in the order asked, so that fetching the next name is no cache miss of its own.
const NAMES: usize = 1 << 18;
const NAME_BYTES: usize = 20;

pub const ENGINES: [(&str, Engine); 3] = [
    ("snapshot", Engine::Snapshot),
    ("encoded-behind-rwlock", Engine::EncodedBehindLock),
    ("rwlock", Engine::Baseline),
];
pub const CONDITIONS: [&str; 2] = ["quiet", "under-writer"];

pub fn group_name(condition: &str, workload: Workload) -> String {
    format!("lookup-{condition}-{}-topics", workload.topics)
}

pub fn thread_counts() -> Vec<usize> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    (1..=cores).filter(|&count| count.is_power_of_two() || count == cores).collect()
}

pub fn measure(criterion: &mut Criterion, workload: Workload, rigs: &mut [(&str, LoadedEngine)]) {
    let mut random = fastrand::Rng::with_seed(1);
    let names: String = (0..NAMES).map(|_| Workload::topic_name(random.usize(..workload.topics))).collect();

    for (condition, has_writer) in CONDITIONS.into_iter().zip([false, true]) {
        let mut group = criterion.benchmark_group(group_name(condition, workload));
        group.plot_config(PlotConfiguration::default().summary_scale(AxisScale::Logarithmic));
        for (engine, loaded) in &mut *rigs {
            let (lookups, done) = (loaded.lookups(), AtomicBool::new(!has_writer));
            assert_whole(&lookups, workload);
            thread::scope(|scope| {
                scope.spawn(|| write_until(loaded, &done));
                for threads in thread_counts() {
                    group.bench_function(BenchmarkId::new(*engine, threads), |bencher| {
                        bencher.iter_custom(|count| look_up(&lookups, &names, count, threads));
                    });
                }
                done.store(true, Relaxed);
            });
        }
    }
}

/// A benchmark must not get faster by going wrong.
fn assert_whole(lookups: &Lookups, workload: Workload) {
    let mut route = Vec::new();
    assert!(lookups.look_up(&Workload::topic_name(workload.topics - 1), &mut route));
    assert!(RouteVerifier::new(workload).is_route_of(workload.topics - 1, &route));
}

fn write_until(loaded: &mut LoadedEngine, done: &AtomicBool) {
    let bodies = [1, 0].map(|revision| loaded.body(0, revision));
    while !done.load(Relaxed) {
        bodies.iter().for_each(|body| loaded.register(0, body));
    }
}

fn look_up(lookups: &Lookups, names: &str, count: u64, threads: usize) -> Duration {
    let run = || {
        let (mut route, first, start) = (Vec::with_capacity(4096), fastrand::usize(..NAMES), Instant::now());
        for number in first..first + count as usize {
            assert!(lookups.look_up(&names[number % NAMES * NAME_BYTES..][..NAME_BYTES], &mut route));
        }
        start.elapsed()
    };
    thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).sum::<Duration>() / threads as u32
    })
}

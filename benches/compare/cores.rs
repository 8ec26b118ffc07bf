//! How look-ups scale: a server on more and more cores, under as many generators.

use std::thread;
use std::time::Instant;

use waypost::test_support::Failure;

use crate::contender::Contender::{self, Baseline, Java, Waypost};
use crate::contender::{Lineup, Stage};
use crate::figures::{CoreSample, Figures};
use crate::plan::Plan;
use crate::throughput::warm;
use crate::turns::{Load, Loaded};

const CONTENDERS: [Contender; 3] = [Waypost, Baseline, Java];
pub const DEPTHS: [usize; 2] = [1, 32];

/// `on_one_core` are warm already, and give the first point.
pub fn sweep(on_one_core: &[Stage], lineup: &Lineup, plan: &Plan, figures: &mut Figures) {
    measure(on_one_core, 1, lineup, plan, figures);
    for workers in further_counts(lineup.cores()) {
        let ready = |each| figures.attempt(each, "the warm-up", |_| warm(lineup, each, workers, plan));
        let stages: Vec<_> = lineup.among(&CONTENDERS).into_iter().filter_map(ready).collect();
        measure(&stages, workers, lineup, plan, figures);
    }
}

/// The powers of two, all cores, and half of them, which is the most that leaves each generator a core of its own.
fn further_counts(cores: usize) -> Vec<usize> {
    (2..=cores).filter(|&count| count.is_power_of_two() || [cores / 2, cores].contains(&count)).collect()
}

fn measure(stages: &[Stage], workers: usize, lineup: &Lineup, plan: &Plan, figures: &mut Figures) {
    let what = format!("the sweep at {workers} workers");
    for depth in DEPTHS {
        let connect = |stage| (0..workers).map(|_| Load::at_depth(depth).on(stage)).collect();
        let stages = stages.iter().filter(|stage| CONTENDERS.contains(&stage.contender));
        let mut loads: Vec<Vec<_>> =
            stages.filter_map(|stage| figures.attempt(stage.contender, &what, |_| connect(stage))).collect();
        for _ in 0..plan.samples {
            loads.retain_mut(|generators| {
                let contender = generators[0].stage.contender;
                let turn = figures.attempt(contender, &what, |_| take_turn(generators, lineup, plan));
                let sample = |(per_second, per_cpu_second)| CoreSample {
                    contender,
                    workers,
                    depth,
                    per_second,
                    per_cpu_second,
                };
                figures.sweep.extend(turn.map(sample));
                turn.is_some()
            });
        }
    }
}

/// Gives look-ups per second, and per second of the server's CPU time.
fn take_turn(generators: &mut [Loaded], lineup: &Lineup, plan: &Plan) -> Result<(f64, f64), Failure> {
    let process = &generators[0].stage.process;
    let (before, start) = (process.exact_cpu_seconds()?, Instant::now());
    let correct = thread::scope(|scope| {
        let runs = Vec::from_iter(generators.iter_mut().enumerate().map(|(number, loaded)| {
            scope.spawn(move || {
                lineup.pin_generator(number);
                loaded.run(plan.long_turn).map(|tally| tally.correct() as f64)
            })
        }));
        runs.into_iter().map(|run| run.join().expect("a generator does not panic")).sum::<Result<f64, _>>()
    })?;
    Ok((correct / start.elapsed().as_secs_f64(), correct / (process.exact_cpu_seconds()? - before)))
}

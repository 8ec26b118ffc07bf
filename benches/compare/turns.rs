//! Look-ups per second of a server's CPU time, in short turns that alternate between the servers.

use std::time::Duration;

use waypost::test_support::{Failure, Generator, Habits, Pace, RouteVerifier, Tally};

use crate::contender::{Contender, Stage};
use crate::figures::{Figures, Measure};
use crate::plan::CONNECTIONS;

/// What one generator asks of a server.
#[derive(Clone)]
pub struct Load {
    pub connections: usize,
    pub depth: usize,
    pub habits: Habits,
    pub zone: Option<usize>,
}

impl Load {
    pub fn at_depth(depth: usize) -> Self {
        Self { connections: CONNECTIONS, depth, habits: Habits::default(), zone: None }
    }

    pub fn on<'a>(&self, stage: &'a Stage) -> Result<Loaded<'a>, Failure> {
        let mut verifier = RouteVerifier::new(stage.fleet.workload);
        verifier.zone = self.zone;
        let mut generator =
            Generator::connect(stage.process.address, self.connections, self.habits.clone(), verifier)?;
        generator.expects_fixed_reply = stage.contender == Contender::Floor;
        Ok(Loaded { stage, generator, depth: self.depth })
    }
}

/// A stage with a generator's connections open.
pub struct Loaded<'a> {
    pub stage: &'a Stage,
    pub generator: Generator,
    depth: usize,
}

impl Loaded<'_> {
    pub fn run(&mut self, duration: Duration) -> Result<Tally, Failure> {
        all_correct(self.generator.run(Pace::Closed { depth: self.depth }, duration, |_| {})?)
    }

    pub fn take_turn(&mut self, duration: Duration) -> Result<f64, Failure> {
        let before = self.stage.process.exact_cpu_seconds()?;
        let correct = self.run(duration)?.correct();
        Ok(correct as f64 / (self.stage.process.exact_cpu_seconds()? - before))
    }
}

pub fn all_correct(tally: Tally) -> Result<Tally, Failure> {
    if tally.wrong + tally.refused == 0 {
        return Ok(tally);
    }
    Err(format!("it gave {} wrong replies and {} errors", tally.wrong, tally.refused).into())
}

/// Each entry takes one turn in each round, after a round that only warms. One that fails takes no more.
pub fn alternate<'a>(
    entries: impl IntoIterator<Item = (Measure, &'a Stage, Load)>,
    rounds: usize,
    turn: Duration,
    figures: &mut Figures,
) {
    let connect = |(measure, stage, load): (Measure, &'a Stage, Load)| {
        Some((measure, figures.attempt(stage.contender, &format!("{measure:?}"), |_| load.on(stage))?))
    };
    let mut entries: Vec<_> = entries.into_iter().filter_map(connect).collect();
    for round in 0..=rounds {
        entries.retain_mut(|(measure, loaded)| {
            let contender = loaded.stage.contender;
            let rate = figures.attempt(contender, &format!("{measure:?}"), |_| loaded.take_turn(turn));
            rate.iter().filter(|_| round > 0).for_each(|&rate| figures.add(*measure, contender, rate));
            rate.is_some()
        });
    }
}

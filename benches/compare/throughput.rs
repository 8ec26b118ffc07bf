//! Look-ups per second of the server's CPU time, in short turns that alternate between the contenders.

use std::thread;
use std::time::Duration;

use waypost::test_support::{BlockingConnection, Failure, Generator, Pace, RouteVerifier, Tally, Workload};

use crate::contender::{Contender, Lineup, Stage};
use crate::figures::{Figures, Measure};
use crate::plan::{CONNECTIONS, Plan};

/// A stage with the generator's connections open.
pub struct Loaded {
    pub stage: Stage,
    pub generator: Generator,
}

impl Loaded {
    pub fn new(stage: Stage) -> Result<Self, Failure> {
        let mut generator =
            Generator::connect(stage.process.address, CONNECTIONS, RouteVerifier::new(stage.fleet.workload))?;
        generator.expects_fixed_reply = stage.contender == Contender::Floor;
        Ok(Self { stage, generator })
    }

    pub fn warm(mut self, duration: Duration) -> Result<Self, Failure> {
        for depth in [32, 1] {
            let depth = if self.stage.fleet.workload.groups_of(0).len() > 4 { 1 } else { depth };
            all_correct(
                self.generator.run(Pace::Closed { depth }, duration / 2, |_| {})?,
                self.stage.contender,
            )?;
        }
        Ok(self)
    }

    fn floor_beside(&self, lineup: &Lineup, plan: &Plan) -> Result<Self, Failure> {
        let route = BlockingConnection::open(self.stage.process.address)?
            .route(&Workload::topic_name(0))?
            .ok_or("a topic is missing")?;
        Self::new(lineup.stage_floor(self.stage.fleet.workload, &route)?)?.warm(plan.turn)
    }

    fn take_turn(
        &mut self,
        measure: Measure,
        depth: usize,
        plan: &Plan,
        figures: &mut Figures,
    ) -> Result<(), Failure> {
        let Stage { contender, process, .. } = &self.stage;
        let before = process.cpu_seconds()?;
        let tally = all_correct(self.generator.run(Pace::Closed { depth }, plan.turn, |_| {})?, *contender)?;
        // A tiny turn may not reach one tick of the clock.
        let cpu_seconds = (process.cpu_seconds()? - before).max(0.01);
        figures.add(measure, *contender, tally.correct() as f64 / cpu_seconds);
        Ok(())
    }

    fn note_memory(&self, measure: Measure, figures: &mut Figures) -> Result<(), Failure> {
        figures.add(measure, self.stage.contender, self.stage.process.resident_megabytes()?);
        Ok(())
    }
}

pub fn all_correct(tally: Tally, contender: Contender) -> Result<Tally, Failure> {
    if tally.wrong + tally.refused == 0 {
        return Ok(tally);
    }
    Err(format!("{} gave {} wrong replies and {} errors", contender.name(), tally.wrong, tally.refused)
        .into())
}

/// Java goes first, so that the others' connections do not idle out during its warm-up.
pub fn warm_typical(lineup: &Lineup, plan: &Plan) -> Result<Vec<Loaded>, Failure> {
    let mut servers = lineup.servers();
    servers.sort_by_key(|&contender| contender != Contender::Java);
    let warm = |contender| {
        let duration = if contender == Contender::Java { plan.java_warm_up } else { plan.turn };
        Loaded::new(lineup.stage(contender, plan.typical)?)?.warm(duration)
    };
    servers.into_iter().map(warm).collect()
}

pub fn typical(
    servers: &mut [Loaded],
    lineup: &Lineup,
    plan: &Plan,
    figures: &mut Figures,
) -> Result<(), Failure> {
    servers.sort_by_key(|server| server.stage.contender);
    let mut floor = servers[0].floor_beside(lineup, plan)?;
    for _ in 0..plan.rounds {
        for (measure, depth) in [(Measure::TypicalDepth1, 1), (Measure::TypicalDepth32, 32)] {
            [&mut floor]
                .into_iter()
                .chain(&mut *servers)
                .try_for_each(|each| each.take_turn(measure, depth, plan, figures))?;
        }
    }
    servers.iter().try_for_each(|server| server.note_memory(Measure::TypicalMemory, figures))
}

/// As many clients as the test of idle connections has.
pub fn crowd(servers: &mut [Loaded], plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    for server in
        servers.iter_mut().filter(|each| matches!(each.stage.contender, Contender::Waypost | Contender::Java))
    {
        let crowd = Generator::connect(
            server.stage.process.address,
            plan.idle_connections,
            RouteVerifier::new(plan.typical),
        )?;
        let usual = std::mem::replace(&mut server.generator, crowd);
        (0..plan.rounds).try_for_each(|_| server.take_turn(Measure::TypicalCrowd, 1, plan, figures))?;
        // Two crowds at once may pass the limit on open files.
        server.generator = usual;
    }
    Ok(())
}

pub fn large(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    let ready = |workload| Loaded::new(lineup.stage(Contender::Waypost, workload)?)?.warm(plan.turn);
    let (mut large, mut typical) = (ready(plan.large)?, ready(plan.typical)?);
    for _ in 0..plan.rounds {
        large.take_turn(Measure::LargeDepth1, 1, plan, figures)?;
        typical.take_turn(Measure::TypicalBesideLarge, 1, plan, figures)?;
    }
    Ok(())
}

pub fn wide(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    let ready = |contender| Loaded::new(lineup.stage(contender, plan.wide)?)?.warm(plan.turn);
    let (waypost, baseline) = (ready(Contender::Waypost)?, ready(Contender::Baseline)?);
    let mut all = [waypost.floor_beside(lineup, plan)?, waypost, baseline];
    for _ in 0..plan.rounds {
        all.iter_mut().try_for_each(|each| each.take_turn(Measure::WideDepth1, 1, plan, figures))?;
    }
    thread::sleep(plan.settle);
    all[1..].iter().try_for_each(|server| server.note_memory(Measure::WideMemory, figures))
}

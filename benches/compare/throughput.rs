//! The loads under which look-ups are counted.

use std::thread;

use waypost::Config;
use waypost::test_support::{BlockingConnection, Failure, Habits, Tls, Workload};

use crate::contender::Contender::{self, Baseline, Java, Older, Waypost};
use crate::contender::{Lineup, Stage};
use crate::figures::{Figures, Measure};
use crate::plan::Plan;
use crate::turns::{Load, alternate};

/// One RSA key of 2,048 bits for all, as RocketMQ's guide makes. Left alone, each would choose another kind.
const CERTIFICATE: [&str; 3] = [
    "tls.test.mode.enable=false",
    concat!("tls.server.certPath=", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tls/server.pem"),
    concat!("tls.server.keyPath=", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tls/server.key"),
];

/// A server on `cores` with the typical fleet, after the look-ups that bring it up to speed.
pub fn warm(lineup: &Lineup, contender: Contender, cores: usize, plan: &Plan) -> Result<Stage, Failure> {
    let stage = Stage::register(contender, lineup.start_with(contender, cores, &CERTIFICATE)?, plan.typical)?;
    // With a second core, Java's compiler does not compete with the look-ups.
    let duration = if contender == Java { plan.java_warm_up / cores.min(3) as u32 } else { plan.long_turn };
    [32, 1]
        .into_iter()
        .try_for_each(|depth| Load::at_depth(depth).on(&stage)?.run(duration / 2).map(drop))?;
    Ok(stage)
}

pub fn warm_typical(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Vec<Stage> {
    let ready = |contender| figures.attempt(contender, "the warm-up", |_| warm(lineup, contender, 1, plan));
    lineup.among(&Contender::ALL[1..]).into_iter().filter_map(ready).collect()
}

pub fn typical(stages: &[Stage], lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    let floor = floor_beside(stages, lineup)?;
    for (measure, depth) in [(Measure::TypicalDepth1, 1), (Measure::TypicalDepth32, 32)] {
        let entries = [&floor].into_iter().chain(stages).map(|stage| (measure, stage, Load::at_depth(depth)));
        alternate(entries, plan.rounds, plan.turn, figures);
    }
    note_memory(Measure::TypicalMemory, stages, figures);
    Ok(())
}

/// TLS, connections that come and go, and as many clients as the test of idle connections has.
pub fn connections(stages: &[Stage], plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    let stages = || stages.iter().filter(|stage| matches!(stage.contender, Waypost | Older | Java));
    let tls = Tls::new(&Config::default())?;
    for (measure, tls, lookups_per_connection) in [
        (Measure::Tls, Some(tls.clone()), None),
        (Measure::NewConnections, None, Some(1)),
        (Measure::NewTlsConnections, Some(tls), Some(1)),
    ] {
        let load = Load { habits: Habits { tls, lookups_per_connection }, ..Load::at_depth(1) };
        for java in stages().filter(|stage| stage.contender == Java) {
            figures.attempt(Java, "the warm-up", |_| load.on(java)?.run(plan.java_warm_up / 6));
        }
        alternate(stages().map(|stage| (measure, stage, load.clone())), plan.rounds / 2, plan.turn, figures);
    }
    // Two crowds at once may pass the limit on open files.
    for stage in stages().filter(|stage| stage.contender != Older) {
        let crowd = Load { connections: plan.idle_connections, ..Load::at_depth(1) };
        alternate([(Measure::TypicalCrowd, stage, crowd)], plan.samples, plan.long_turn, figures);
    }
    Ok(())
}

/// With one zone a route is the same as a plain one. With two it has half of its groups.
pub fn zone(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    for (zones, in_zone, plain) in [
        (1, Measure::WholeZone, Measure::PlainBesideWholeZone),
        (2, Measure::HalfZone, Measure::PlainBesideHalfZone),
    ] {
        let stage = lineup.stage(Waypost, Workload { zones, ..plan.typical })?;
        let entries = [(in_zone, Some(0)), (plain, None)]
            .map(|(measure, zone)| (measure, &stage, Load { zone, ..Load::at_depth(32) }));
        alternate(entries, 2 * plan.rounds, plan.turn / 3, figures);
    }
    Ok(())
}

pub fn large(stage: &Stage, lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    let typical = lineup.stage(Waypost, plan.typical)?;
    let entries = [(Measure::LargeDepth1, stage), (Measure::TypicalBesideLarge, &typical)];
    alternate(
        entries.map(|(measure, stage)| (measure, stage, Load::at_depth(1))),
        plan.rounds,
        plan.turn,
        figures,
    );
    Ok(())
}

pub fn wide(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    let ready =
        |contender| figures.attempt(contender, "the wide fleet", |_| lineup.stage(contender, plan.wide));
    let stages: Vec<_> = lineup.among(&[Waypost, Older, Baseline]).into_iter().filter_map(ready).collect();
    let floor = floor_beside(&stages, lineup)?;
    let entries =
        [&floor].into_iter().chain(&stages).map(|stage| (Measure::WideDepth1, stage, Load::at_depth(1)));
    alternate(entries, plan.rounds, plan.turn, figures);
    thread::sleep(plan.settle);
    note_memory(Measure::WideMemory, &stages, figures);
    Ok(())
}

fn floor_beside(stages: &[Stage], lineup: &Lineup) -> Result<Stage, Failure> {
    let stage = stages.first().ok_or("no server is running")?;
    let route = BlockingConnection::open(stage.process.address)?.route(&Workload::topic_name(0))?;
    lineup.stage_floor(stage.fleet.workload, &route.ok_or("a topic is missing")?)
}

pub fn note_memory(measure: Measure, stages: &[Stage], figures: &mut Figures) {
    for stage in stages {
        figures.sample(measure, stage.contender, || stage.process.resident_megabytes());
    }
}

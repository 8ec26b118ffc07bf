//! What a large fleet costs: time to start, to register and to forget, and memory.

use std::thread;
use std::time::{Duration, Instant};

use waypost::test_support::{BlockingConnection, Failure, Fleet, RouteVerifier, Workload};

use crate::contender::{Contender, Lineup, Stage};
use crate::figures::{Figures, Measure};
use crate::plan::Plan;
use crate::throughput;

const REMOVAL_PATIENCE: Duration = Duration::from_secs(120);

/// How long the busy masters have been sending when the first, second and later groups die.
const HEAD_START_STEP: Duration = Duration::from_millis(100);

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

pub fn start_times(lineup: &Lineup, plan: &Plan, figures: &mut Figures) {
    for _ in 0..plan.samples {
        for contender in lineup.servers() {
            figures.sample(Measure::StartTime, contender, || Ok(millis(lineup.start(contender)?.start_time)));
        }
    }
}

/// The two fleets of a million topics, on Waypost and its yardsticks side by side.
pub fn large(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    register_in_turns(Measure::ScatteredInTurns, plan.scattered, lineup, plan, figures)?;
    let stages = register_in_turns(Measure::LargeInTurns, plan.large, lineup, plan, figures)?;
    throughput::note_memory(Measure::LargeMemory, &stages, figures);
    let own = stages.iter().find(|stage| stage.contender == Contender::Waypost);
    throughput::large(own.ok_or("Waypost has no large fleet")?, lineup, plan, figures)
}

/// Each group joins one server after the other, so that all meet the same moods of the host.
fn register_in_turns(
    measure: Measure,
    workload: Workload,
    lineup: &Lineup,
    plan: &Plan,
    figures: &mut Figures,
) -> Result<Vec<Stage>, Failure> {
    let (mut stages, what) = (Vec::new(), format!("{measure:?}"));
    for contender in lineup.among(&[Contender::Waypost, Contender::Older, Contender::Baseline]) {
        let Some(process) = figures.attempt(contender, &what, |_| lineup.start(contender)) else { continue };
        let (fleet, before) = (Fleet::new(workload, process.address), process.cpu_seconds()?);
        stages.push((Stage { contender, process, fleet }, before));
    }
    for group in 0..workload.groups {
        stages.retain(|(stage, _)| {
            figures.attempt(stage.contender, &what, |_| stage.fleet.join(group)).is_some()
        });
    }
    thread::sleep(plan.settle);
    for (stage, before) in &stages {
        figures.sample(measure, stage.contender, || {
            let seconds = stage.process.cpu_seconds()? - before;
            check_some_routes(stage).map(|()| seconds)
        });
    }
    Ok(stages.into_iter().map(|(stage, _)| stage).collect())
}

pub fn scattered(contenders: &[Contender], lineup: &Lineup, plan: &Plan, figures: &mut Figures) {
    for contender in lineup.among(contenders) {
        figures.attempt(contender, "the scattered fleet", |figures| {
            scattered_on(&lineup.stage(contender, plan.scattered)?, plan, figures)
        });
    }
}

fn scattered_on(stage: &Stage, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    let contender = stage.contender;
    thread::sleep(plan.settle);
    figures.add(Measure::FleetCpu, contender, stage.process.cpu_seconds()?);
    let megabytes = note_memory(stage, figures)?;
    figures.add(Measure::ScatteredMemory, contender, megabytes);
    check_some_routes(stage)?;

    for group in 0..plan.samples {
        let (frame, start) = (stage.fleet.next_registration(group, false), Instant::now());
        stage.fleet.call_as_master(group, &frame)?;
        figures.add(Measure::UnchangedRegistration, contender, millis(start.elapsed()));
    }
    let mut victims = (0..plan.scattered.groups).rev();
    for victim in victims.by_ref().take(plan.samples) {
        figures.add(Measure::Removal, contender, millis(removal(stage, victim)?));
        thread::sleep(plan.settle / 2);
    }
    // One such burst takes Java many seconds, and rocketmq-rust longer than a broker waits.
    let bursts = match contender {
        Contender::RocketmqRust => return Ok(()),
        Contender::Java => 1,
        _ => plan.samples,
    };
    for (number, victim) in (1..).zip(victims.take(bursts)) {
        removal_under_load(stage, victim, HEAD_START_STEP * number, plan, figures)?;
    }
    figures.add(Measure::ScatteredPeakMemory, contender, stage.process.peak_megabytes()?);
    Ok(())
}

/// The smaller tables of the memory plot. [`scattered`] adds the largest.
pub fn memory_by_topics(lineup: &Lineup, plan: &Plan, figures: &mut Figures) {
    for divisor in [100, 10] {
        let topics = (plan.scattered.topics / divisor).max(10 * plan.scattered.groups);
        let workload = Workload { topics, ..plan.scattered };
        let ready = |each| figures.attempt(each, "the memory plot", |_| lineup.stage(each, workload));
        let stages: Vec<_> = lineup.servers().into_iter().filter_map(ready).collect();
        thread::sleep(plan.settle);
        for stage in &stages {
            figures.attempt(stage.contender, "the memory plot", |figures| note_memory(stage, figures));
        }
    }
}

/// Each connection has made one look-up. The server has no brokers.
pub fn idle_connections(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    let process = lineup.start(Contender::Waypost)?;
    let used_once = |_| {
        BlockingConnection::open(process.address)
            .and_then(|mut connection| connection.route("any").map(|_| connection))
    };
    let _links = (0..plan.idle_connections).map(used_once).collect::<Result<Vec<_>, _>>()?;
    thread::sleep(plan.settle);
    figures.add(Measure::IdleMemory, Contender::Waypost, process.resident_megabytes()?);
    Ok(())
}

fn note_memory(stage: &Stage, figures: &mut Figures) -> Result<f64, Failure> {
    let megabytes = stage.process.resident_megabytes()?;
    figures.memory.entry(stage.contender).or_default().insert(stage.fleet.workload.topics, megabytes);
    Ok(megabytes)
}

fn check_some_routes(stage: &Stage) -> Result<(), Failure> {
    let (workload, mut connection) = (stage.fleet.workload, BlockingConnection::open(stage.process.address)?);
    let mut verifier = RouteVerifier::new(workload);
    for topic in (0..workload.topics).step_by(workload.topics / 200) {
        if !verifier.is_route_of(topic, &connection.route(&Workload::topic_name(topic))?.unwrap_or_default())
        {
            return Err(format!("{} has a wrong route for topic {topic}", stage.contender.name()).into());
        }
    }
    Ok(())
}

/// From closing a group's connections until look-ups of its first and its last topic do not name it.
fn removal(stage: &Stage, group: usize) -> Result<Duration, Failure> {
    let (topics, name) = (&stage.fleet.topics[group], format!("\"{}\"", Workload::group(group).broker_name));
    let probes = [topics[0], topics[topics.len() - 1]].map(|topic| Workload::topic_name(topic as usize));
    let mut connection = BlockingConnection::open(stage.process.address)?;
    let mut is_routed = |topic| {
        Ok::<_, Failure>(String::from_utf8(connection.route(topic)?.unwrap_or_default())?.contains(&name))
    };
    if !is_routed(&probes[0])? {
        return Err(format!("{} lost a live group", stage.contender.name()).into());
    }
    let start = Instant::now();
    stage.fleet.kill(group);
    for topic in &probes {
        while is_routed(topic)? {
            if start.elapsed() > REMOVAL_PATIENCE {
                return Err(format!("{} kept a dead group", stage.contender.name()).into());
            }
            thread::sleep(Duration::from_micros(100));
        }
    }
    Ok(start.elapsed())
}

fn removal_under_load(
    stage: &Stage,
    victim: usize,
    head_start: Duration,
    plan: &Plan,
    figures: &mut Figures,
) -> Result<(), Failure> {
    let frames: Vec<_> =
        (0..plan.busy_masters).map(|group| stage.fleet.next_registration(group, true)).collect();
    thread::scope(|scope| {
        let send = |(group, frame): (_, _)| scope.spawn(move || stage.fleet.call_as_master(group, frame));
        let masters: Vec<_> = frames.iter().map(Vec::as_slice).enumerate().map(send).collect();
        thread::sleep(head_start);
        let waiting = masters.iter().filter(|master| !master.is_finished()).count();
        let elapsed = removal(stage, victim)?;
        eprintln!("  {}: {elapsed:.1?} with {waiting} registrations unanswered", stage.contender.name());
        figures.add(Measure::RemovalUnderLoad, stage.contender, millis(elapsed));
        masters.into_iter().try_for_each(|master| master.join().expect("a master does not panic"))
    })
}

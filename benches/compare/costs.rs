//! What writes and brokers' questions cost the server, in CPU time of all its threads.

use std::time::Instant;

use waypost::test_support::code::request;
use waypost::test_support::{BlockingConnection, Failure, Fleet, Head, Workload};

use crate::contender::{Contender, Lineup};
use crate::figures::{Figures, Measure};
use crate::plan::Plan;
use crate::process::Process;

const OWN: [Contender; 2] = [Contender::Waypost, Contender::Baseline];

/// Whole fleets of each size join and leave, until as many groups have as the largest has.
pub fn by_fleet_size(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    for contender in lineup.servers().into_iter().filter(|&contender| contender != Contender::RocketmqRust) {
        match join_and_leave(lineup, contender, plan, figures) {
            // Java refuses to unregister brokers once its queue for that is full.
            Err(error) if contender.is_peer() => {
                let fact = format!("while a whole fleet joined or left: {error}");
                figures.facts.push((format!("{} failed", contender.name()), fact));
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

fn join_and_leave(
    lineup: &Lineup,
    contender: Contender,
    plan: &Plan,
    figures: &mut Figures,
) -> Result<(), Failure> {
    let process = lineup.start(contender)?;
    // The first size comes twice, since Java needs the warm-up.
    for groups in [100, 100, 10, 1].map(|divisor| plan.many.groups.div_ceil(divisor).next_multiple_of(4)) {
        let fleet = Fleet::new(Workload { groups, topics: 2 * groups, ..plan.many }, process.address);
        let (rounds, mut seconds) = (plan.many.groups.div_ceil(groups), [0.0; 2]);
        for _ in 0..rounds {
            seconds[0] += cpu_seconds(&process, || (0..groups).try_for_each(|group| fleet.join(group)))?;
            seconds[1] += cpu_seconds(&process, || fleet.leave())?;
        }
        let micros = seconds.map(|seconds| seconds * 1e6 / (rounds * groups) as f64);
        figures.fleet_costs.entry(contender).or_default().insert(groups, micros);
    }
    Ok(())
}

pub fn changed_registrations(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    for (measure, workload) in [(Measure::TypicalChange, plan.typical), (Measure::WideChange, plan.wide)] {
        let stages = OWN.iter().map(|&each| lineup.stage(each, workload)).collect::<Result<Vec<_>, _>>()?;
        for stage in stages.iter().cycle().take(plan.rounds * OWN.len()) {
            let frames = [(); 2].map(|()| stage.fleet.next_registration(0, true));
            let both = || frames.iter().try_for_each(|frame| stage.fleet.call_as_master(0, frame));
            figures.add(measure, stage.contender, cpu_seconds_each(&stage.process, plan, both)? * 1e3 / 2.0);
        }
    }
    Ok(())
}

/// Cluster info of the largest fleet, beside a route of the widest.
pub fn cluster_info(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    let topic = Workload::topic_name(0);
    for (measure, workload, code) in [
        (Measure::ClusterInfoByte, plan.many, request::GET_BROKER_CLUSTER_INFO),
        (Measure::RouteByte, Workload { topics: 2, ..plan.wide }, request::GET_ROUTEINFO_BY_TOPIC),
    ] {
        let stage = lineup.stage(Contender::Waypost, workload)?;
        let question = BlockingConnection::frame(Head::request(code, 0, &[("topic", &topic)]), &[]);
        let mut connection = BlockingConnection::open(stage.process.address)?;
        let bytes = connection.call(&question)?.ok_or("a topic is missing")?.len() as f64;
        for _ in 0..plan.samples {
            let seconds = cpu_seconds_each(&stage.process, plan, || connection.call(&question).map(drop))?;
            figures.add(measure, Contender::Waypost, seconds * 1e9 / bytes);
        }
    }
    Ok(())
}

fn cpu_seconds(process: &Process, work: impl FnOnce() -> Result<(), Failure>) -> Result<f64, Failure> {
    let before = process.cpu_seconds()?;
    work()?;
    Ok(process.cpu_seconds()? - before)
}

/// Repeats `work` for one turn.
fn cpu_seconds_each(
    process: &Process,
    plan: &Plan,
    mut work: impl FnMut() -> Result<(), Failure>,
) -> Result<f64, Failure> {
    let (start, mut count) = (Instant::now(), 0.0);
    let seconds = cpu_seconds(process, || {
        while start.elapsed() < plan.turn {
            count += work().map(|()| 1.0)?;
        }
        Ok(())
    })?;
    Ok(seconds / count)
}

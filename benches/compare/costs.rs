//! What writes and brokers' questions cost the server, in CPU time of all its threads.

use std::time::Instant;

use waypost::test_support::code::request;
use waypost::test_support::{BlockingConnection, Failure, Fleet, Head, Workload};

use crate::contender::{Contender, Lineup};
use crate::figures::{Figures, Measure};
use crate::plan::Plan;
use crate::process::Process;

const OWN: [Contender; 2] = [Contender::Waypost, Contender::Baseline];

pub fn measure(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    figures.attempt(Contender::Waypost, "joining and leaving", |figures| {
        join_and_leave(&OWN, lineup, plan, figures)
    });
    // Apart, since Java leaves work for later.
    for java in lineup.among(&[Contender::Java]) {
        figures
            .attempt(java, "joining and leaving", |figures| join_and_leave(&[java], lineup, plan, figures));
    }
    changed_registrations(lineup, plan, figures)?;
    cluster_info(lineup, plan, figures)
}

/// Whole fleets of each size join and leave the contenders in turn.
fn join_and_leave(
    contenders: &[Contender],
    lineup: &Lineup,
    plan: &Plan,
    figures: &mut Figures,
) -> Result<(), Failure> {
    let processes = contenders.iter().map(|&each| lineup.start(each)).collect::<Result<Vec<_>, _>>()?;
    // The first size only warms. Java lacks the last, which overflows its queue for brokers that unregister.
    let sizes = if contenders == [Contender::Java] { 3 } else { 4 };
    for (step, divisor) in [10, 100, 10, 1].into_iter().take(sizes).enumerate() {
        let groups = plan.many.groups.div_ceil(divisor).next_multiple_of(4);
        let workload = Workload { groups, topics: 2 * groups, ..plan.many };
        let (rounds, mut sums) = (divisor.min(plan.rounds / 2), vec![[0.0; 2]; contenders.len()]);
        for _ in 0..rounds {
            for ((&contender, process), sum) in contenders.iter().zip(&processes).zip(&mut sums) {
                let fleet = Fleet::new(workload, process.address);
                let join = cpu_seconds(process, || (0..groups).try_for_each(|group| fleet.join(group)))?;
                *sum = [sum[0] + join, sum[1] + cpu_seconds(process, || fleet.leave())?];
                if step > 0 && divisor == 10 {
                    figures.add(Measure::GroupJoining, contender, join * 1e6 / groups as f64);
                }
            }
        }
        for (&contender, sum) in contenders.iter().zip(sums).filter(|_| step > 0) {
            let micros = sum.map(|seconds| seconds * 1e6 / (rounds * groups) as f64);
            figures.fleet_costs.entry(contender).or_default().insert(groups, micros);
        }
    }
    Ok(())
}

fn changed_registrations(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    for (measure, workload) in [(Measure::TypicalChange, plan.typical), (Measure::WideChange, plan.wide)] {
        let stages = OWN.iter().map(|&each| lineup.stage(each, workload)).collect::<Result<Vec<_>, _>>()?;
        for stage in stages.iter().cycle().take(plan.rounds / 2 * OWN.len()) {
            let frames = [(); 2].map(|()| stage.fleet.next_registration(0, true));
            let both = || frames.iter().try_for_each(|frame| stage.fleet.call_as_master(0, frame));
            figures.add(measure, stage.contender, cpu_seconds_each(&stage.process, plan, both)? * 1e3 / 2.0);
        }
    }
    Ok(())
}

/// Cluster info of the largest fleet, beside a route of the widest.
fn cluster_info(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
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
    let before = process.exact_cpu_seconds()?;
    work()?;
    Ok(process.exact_cpu_seconds()? - before)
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

//! Each burst of `waypost bench`, on a fresh server.

use waypost::test_support::{Burst, Failure, Fleet};

use crate::contender::Contender::{self, Java, Older, Waypost};
use crate::contender::Lineup;
use crate::figures::{BurstFigures, Figures, Measure};
use crate::plan::Plan;

pub fn measure(lineup: &Lineup, plan: &Plan, figures: &mut Figures) {
    for &(burst, senders) in &plan.bursts {
        // Java takes most of a minute over a burst, so it gets only the two that any cluster can meet.
        let turns = match burst {
            Burst::Registrations => [[Waypost, Older].repeat(plan.samples), vec![Java]].concat(),
            Burst::Handshakes => vec![Waypost, Java],
            _ => vec![Waypost],
        };
        for contender in lineup.among(&turns) {
            let what = format!("the burst {burst:?}");
            figures
                .attempt(contender, &what, |figures| run(burst, senders, contender, lineup, plan, figures));
        }
    }
}

fn run(
    burst: Burst,
    senders: usize,
    contender: Contender,
    lineup: &Lineup,
    plan: &Plan,
    figures: &mut Figures,
) -> Result<(), Failure> {
    let small_budget = (burst == Burst::Inflations).then_some("maxBufferedBytes=67108864");
    let process = lineup.start_with(contender, 1, small_budget.as_slice())?;
    let outcome = burst.run(&Fleet::new(plan.typical, process.address), senders)?;
    let peak_megabytes = process.peak_megabytes()?;
    if burst == Burst::Registrations {
        figures.add(Measure::BurstSeconds, contender, outcome.seconds);
    }
    figures
        .bursts
        .entry(burst)
        .or_default()
        .entry(contender)
        .or_default()
        .push(BurstFigures { outcome, peak_megabytes });
    Ok(())
}

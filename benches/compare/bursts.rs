//! Each burst of `waypost bench`, on a fresh server.

use waypost::test_support::{Burst, Failure, Fleet};

use crate::contender::{Contender, Lineup};
use crate::figures::{BurstFigures, Figures};
use crate::plan::Plan;

pub fn measure(lineup: &Lineup, plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    for &(burst, senders) in &plan.bursts {
        for contender in
            lineup.servers().into_iter().filter(|each| matches!(each, Contender::Waypost | Contender::Java))
        {
            let small_budget = (burst == Burst::Inflations).then_some("-DmaxBufferedBytes=67108864");
            let process = lineup.start_with(contender, small_budget.filter(|_| !contender.is_peer()))?;
            let outcome = match burst.run(&Fleet::new(plan.typical, process.address), senders) {
                // What becomes of a peer is a result, and no reason to lose the others.
                Err(failure) if contender.is_peer() => Err(failure.to_string()),
                outcome => Ok(outcome?),
            };
            let figure = BurstFigures { outcome, peak_megabytes: process.peak_megabytes().ok() };
            figures.bursts.entry(burst).or_default().insert(contender, figure);
        }
    }
    Ok(())
}

//! The latency of look-ups at a fixed rate while masters register, in windows that alternate between the contenders.

use hdrhistogram::Histogram;
use waypost::test_support::{Failure, Pace, Tally};

use crate::contender::{Contender, Stage};
use crate::figures::{Figures, Measure};
use crate::plan::{CHURN_RATE, Plan};
use crate::turns::{Load, Loaded, all_correct};

const QUANTILES: [(Measure, f64); 3] =
    [(Measure::ChurnP50, 0.5), (Measure::ChurnP99, 0.99), (Measure::ChurnP999, 0.999)];

pub fn churn(stages: &[Stage], plan: &Plan, figures: &mut Figures) {
    let mut loads = Vec::new();
    for stage in stages.iter().filter(|stage| stage.contender != Contender::Older) {
        loads.extend(figures.attempt(stage.contender, "churn", |_| Load::at_depth(1).on(stage)));
    }
    // Window 0 only warms the path of registrations.
    for window in 0..=plan.churn_windows {
        loads.retain(|load| !load.stage.contender.is_peer() || window <= plan.peer_churn_windows());
        loads.retain_mut(|load| {
            let contender = load.stage.contender;
            let measure = |figures: &mut Figures| {
                let tally = run_window(load, plan)?;
                if window > 0 { note(&tally, contender, figures) } else { Ok(()) }
            };
            figures.attempt(contender, "churn", measure).is_some()
        });
    }
}

fn run_window(Loaded { stage, generator, .. }: &mut Loaded, plan: &Plan) -> Result<Tally, Failure> {
    generator.verifier.allows_resized = true;
    let load = || generator.run(Pace::Open { per_second: CHURN_RATE }, plan.churn_window, |_| {});
    all_correct(stage.fleet.with_churn(load)?)
}

fn note(tally: &Tally, contender: Contender, figures: &mut Figures) -> Result<(), Failure> {
    for (measure, quantile) in QUANTILES {
        figures.add(measure, contender, tally.latency.value_at_quantile(quantile) as f64 / 1e6);
    }
    Ok(figures.latencies.entry(contender).or_insert(Histogram::new(2)?).add(&tally.latency)?)
}

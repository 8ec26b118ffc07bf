//! The latency of look-ups at a fixed rate while masters register, in windows that alternate between the contenders.

use hdrhistogram::Histogram;
use waypost::test_support::{Failure, Pace};

use crate::figures::{Figures, Measure};
use crate::plan::{CHURN_RATE, Plan};
use crate::throughput::{Loaded, all_correct};

const QUANTILES: [(Measure, f64); 3] =
    [(Measure::ChurnP50, 0.5), (Measure::ChurnP99, 0.99), (Measure::ChurnP999, 0.999)];

pub fn churn(servers: &mut [Loaded], plan: &Plan, figures: &mut Figures) -> Result<(), Failure> {
    // Window 0 only warms the path of registrations.
    for window in 0..=plan.churn_windows {
        for Loaded { stage, generator } in &mut *servers {
            generator.verifier.allows_resized = true;
            let load = || generator.run(Pace::Open { per_second: CHURN_RATE }, plan.churn_window, |_| {});
            let tally = all_correct(stage.fleet.with_churn(load)?, stage.contender)?;
            if window == 0 {
                continue;
            }
            for (measure, quantile) in QUANTILES {
                figures.add(measure, stage.contender, tally.latency.value_at_quantile(quantile) as f64 / 1e6);
            }
            figures.latencies.entry(stage.contender).or_insert(Histogram::new(2)?).add(&tally.latency)?;
        }
    }
    Ok(())
}

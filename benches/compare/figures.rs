//! The raw results: every sample of every measure, and the latency histograms.

use std::collections::BTreeMap;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use waypost::test_support::{Burst, BurstOutcome, Failure};

use crate::contender::Contender;

const SAMPLES_FILE: &str = "samples.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    TypicalDepth1,
    TypicalDepth32,
    TypicalCrowd,
    Tls,
    NewConnections,
    NewTlsConnections,
    WholeZone,
    PlainBesideWholeZone,
    HalfZone,
    PlainBesideHalfZone,
    LargeDepth1,
    /// Taken in turns with [`Measure::LargeDepth1`], to be divided into it.
    TypicalBesideLarge,
    WideDepth1,
    ChurnP50,
    ChurnP99,
    ChurnP999,
    StartTime,
    TypicalMemory,
    WideMemory,
    LargeMemory,
    IdleMemory,
    ScatteredMemory,
    ScatteredPeakMemory,
    FleetCpu,
    LargeInTurns,
    ScatteredInTurns,
    GroupJoining,
    BurstSeconds,
    UnchangedRegistration,
    Removal,
    RemovalUnderLoad,
    TypicalChange,
    WideChange,
    ClusterInfoByte,
    RouteByte,
}

#[derive(Serialize, Deserialize)]
pub struct BurstFigures {
    pub outcome: BurstOutcome,
    pub peak_megabytes: f64,
}

/// One turn of the sweep over cores.
#[derive(Serialize, Deserialize)]
pub struct CoreSample {
    pub contender: Contender,
    pub workers: usize,
    pub depth: usize,
    pub per_second: f64,
    pub per_cpu_second: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Figures {
    pub facts: Vec<(String, String)>,
    pub cores: usize,
    /// Something failed that is no peer, so the run is no success.
    #[serde(skip)]
    pub has_own_failure: bool,
    /// In the order taken, so that the samples of one round stand at one index.
    samples: BTreeMap<Measure, BTreeMap<Contender, Vec<f64>>>,
    /// Resident megabytes by the number of scattered topics.
    pub memory: BTreeMap<Contender, BTreeMap<usize, f64>>,
    /// Microseconds of CPU for a group to join and to leave, by the number of groups.
    pub fleet_costs: BTreeMap<Contender, BTreeMap<usize, [f64; 2]>>,
    pub bursts: BTreeMap<Burst, BTreeMap<Contender, Vec<BurstFigures>>>,
    pub sweep: Vec<CoreSample>,
    /// A condition, a number of readers, and each engine's nanoseconds for a look-up.
    pub readers: Vec<(String, usize, Vec<f64>)>,
    /// Under churn, all windows together: how many look-ups took at most each number of nanoseconds.
    #[serde(skip)]
    pub latencies: BTreeMap<Contender, Histogram<u64>>,
}

impl Figures {
    pub fn add(&mut self, measure: Measure, contender: Contender, sample: f64) {
        // JSON has no infinity, so one such sample would make all unreadable.
        let samples = self.samples.entry(measure).or_default().entry(contender).or_default();
        samples.extend(sample.is_finite().then_some(sample));
    }

    /// A failure is a result, and no reason to lose the others. It is noted among the facts.
    pub fn attempt<T>(
        &mut self,
        contender: Contender,
        what: &str,
        work: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        let failure = match outcome.unwrap_or_else(|_| Err("the comparison panicked".into())) {
            Ok(value) => return Some(value),
            Err(failure) => failure.to_string(),
        };
        eprintln!("  {} failed in {what}: {failure}", contender.name());
        let cause = failure.lines().next().unwrap_or_default();
        self.facts.push((format!("{} failed", contender.name()), format!("in {what}: {cause}")));
        self.has_own_failure |= !contender.is_peer();
        None
    }

    pub fn sample(
        &mut self,
        measure: Measure,
        contender: Contender,
        take: impl FnOnce() -> Result<f64, Failure>,
    ) {
        self.attempt(contender, &format!("{measure:?}"), |figures| {
            take().map(|sample| figures.add(measure, contender, sample))
        });
    }

    /// The medians of a figure of the sweep, by the number of workers.
    pub fn curve(
        &self,
        contender: Contender,
        depth: usize,
        figure: fn(&CoreSample) -> f64,
    ) -> BTreeMap<usize, f64> {
        let mut by_workers = BTreeMap::<_, Vec<_>>::new();
        for sample in
            self.sweep.iter().filter(|sample| (sample.contender, sample.depth) == (contender, depth))
        {
            by_workers.entry(sample.workers).or_default().push(figure(sample));
        }
        by_workers.into_iter().filter_map(|(workers, samples)| Some((workers, median(samples)?))).collect()
    }

    pub fn samples(&self, measure: Measure, contender: Contender) -> &[f64] {
        self.samples.get(&measure).and_then(|all| all.get(&contender)).map_or(&[], Vec::as_slice)
    }

    pub fn median(&self, measure: Measure, contender: Contender) -> Option<f64> {
        median(self.samples(measure, contender).to_vec())
    }

    /// The median of the ratios within each round. Noise that lasts a round cancels out of it.
    pub fn ratio(&self, top: (Measure, Contender), bottom: (Measure, Contender)) -> Option<f64> {
        let rounds = self.samples(top.0, top.1).iter().zip(self.samples(bottom.0, bottom.1));
        median(rounds.map(|(top, bottom)| top / bottom).filter(|ratio| ratio.is_finite()).collect())
    }

    pub fn save(&self, folder: &Path) -> Result<(), Failure> {
        fs::write(folder.join(SAMPLES_FILE), serde_json::to_string_pretty(self)? + "\n")?;
        for (&contender, histogram) in &self.latencies {
            let rows = histogram
                .iter_recorded()
                .map(|bin| format!("{},{}\n", bin.value_iterated_to(), bin.count_at_value()));
            fs::write(
                folder.join(histogram_file(contender)),
                "nanoseconds,count\n".to_owned() + &rows.collect::<String>(),
            )?;
        }
        Ok(())
    }

    pub fn load(folder: &Path) -> Result<Self, Failure> {
        let mut figures: Self = serde_json::from_slice(&fs::read(folder.join(SAMPLES_FILE))?)?;
        for contender in Contender::ALL {
            if figures.median(Measure::ChurnP99, contender).is_none() {
                continue;
            }
            let mut histogram = Histogram::new(2)?;
            for row in fs::read_to_string(folder.join(histogram_file(contender)))?.lines().skip(1) {
                let (value, count) = row.split_once(',').ok_or("a histogram's row has no comma")?;
                histogram.record_n(value.parse()?, count.parse()?)?;
            }
            figures.latencies.insert(contender, histogram);
        }
        Ok(figures)
    }
}

fn histogram_file(contender: Contender) -> String {
    format!("churn-{}.csv", contender.name().to_lowercase().replace(' ', "-"))
}

pub fn median(mut samples: Vec<f64>) -> Option<f64> {
    samples.sort_by(f64::total_cmp);
    let middle = samples.get(samples.len().checked_sub(1)? / 2..=samples.len() / 2)?;
    Some(middle.iter().sum::<f64>() / middle.len() as f64)
}

//! The raw results: every sample of every measure, and the latency histograms.

use std::collections::BTreeMap;
use std::fs;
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
    IdleMemory,
    ScatteredMemory,
    ScatteredPeakMemory,
    FleetCpu,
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
    pub outcome: Result<BurstOutcome, String>,
    /// `None` if the server died.
    pub peak_megabytes: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Figures {
    pub facts: Vec<(String, String)>,
    /// In the order taken, so that the samples of one round stand at one index.
    samples: BTreeMap<Measure, BTreeMap<Contender, Vec<f64>>>,
    /// Resident megabytes by the number of scattered topics.
    pub memory: BTreeMap<Contender, BTreeMap<usize, f64>>,
    /// Microseconds of CPU for a group to join and to leave, by the number of groups.
    pub fleet_costs: BTreeMap<Contender, BTreeMap<usize, [f64; 2]>>,
    pub bursts: BTreeMap<Burst, BTreeMap<Contender, BurstFigures>>,
    /// Under churn, all windows together: how many look-ups took at most each number of nanoseconds.
    #[serde(skip)]
    pub latencies: BTreeMap<Contender, Histogram<u64>>,
}

impl Figures {
    pub fn add(&mut self, measure: Measure, contender: Contender, sample: f64) {
        self.samples.entry(measure).or_default().entry(contender).or_default().push(sample);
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
        median(rounds.map(|(top, bottom)| top / bottom).collect())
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

//! What Waypost sets out to reach.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use waypost::test_support::{Burst, BurstOutcome, Failure};

use crate::contender::Contender::{self, Baseline, Floor, Java, Older, Waypost};
use crate::figures::Measure::{self, *};
use crate::figures::{BurstFigures, Figures};

const REASONS_FILE: &str = "reasons.txt";

pub struct Target {
    pub what: &'static str,
    pub bound: Bound,
    /// `None` if that part was not measured.
    pub reached: Option<f64>,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Bound {
    pub fn admits(self, value: f64) -> bool {
        match self {
            Self::AtLeast(bound) => value >= bound,
            Self::AtMost(bound) => value <= bound,
        }
    }
}

pub fn targets(figures: &Figures) -> Vec<Target> {
    use Bound::{AtLeast, AtMost};
    use Burst::*;
    let own = |measure| figures.median(measure, Waypost);
    let against = |measure: Measure, other: Contender| figures.ratio((measure, Waypost), (measure, other));
    let large_to_typical = figures.ratio((LargeDepth1, Waypost), (TypicalBesideLarge, Waypost));
    let info_to_route = figures.ratio((ClusterInfoByte, Waypost), (RouteByte, Waypost));
    let zone_to_plain = figures.ratio((WholeZone, Waypost), (PlainBesideWholeZone, Waypost));
    let growth = |side: usize| {
        let mut largest_first = figures.fleet_costs.get(&Waypost)?.values().rev();
        Some(largest_first.next()?[side] / largest_first.next()?[side])
    };
    // The worst of a burst's runs.
    let worst = |kind, figure: &dyn Fn(&BurstFigures) -> f64| {
        figures.bursts.get(&kind)?.get(&Waypost)?.iter().map(figure).reduce(f64::max)
    };
    let peak = |kind| worst(kind, &|burst| burst.peak_megabytes);
    let outcome = |kind, figure: fn(&BurstOutcome) -> f64| worst(kind, &|burst| figure(&burst.outcome));
    let lost = |burst: &BurstOutcome| (burst.senders - burst.accepted) as f64;
    let wait = |burst: &BurstOutcome| burst.registration_seconds.max(burst.heartbeat_seconds);
    let rows = [
        ("typical, depth 1: share of the floor", AtLeast(0.9), against(TypicalDepth1, Floor)),
        ("typical, depth 32: share of the floor", AtLeast(0.7), against(TypicalDepth32, Floor)),
        ("typical, depth 1: times the older release", AtLeast(1.0), against(TypicalDepth1, Older)),
        ("typical, depth 32: times the older release", AtLeast(1.1), against(TypicalDepth32, Older)),
        ("typical, depth 32: times the baseline", AtLeast(3.0), against(TypicalDepth32, Baseline)),
        ("wide, depth 1: share of the floor", AtLeast(0.92), against(WideDepth1, Floor)),
        ("wide, depth 1: times the older release", AtLeast(1.0), against(WideDepth1, Older)),
        ("in a zone, depth 32: share of a plain look-up", AtLeast(0.95), zone_to_plain),
        ("large, depth 1: share of typical", AtLeast(0.9), large_to_typical),
        ("churn: p99, ms", AtMost(0.4), own(ChurnP99)),
        ("churn: p99 as a share of Java's", AtMost(0.1), against(ChurnP99, Java)),
        ("churn: p99.9 as a share of the baseline's", AtMost(0.7), against(ChurnP999, Baseline)),
        ("start to first reply, ms", AtMost(50.0), own(StartTime)),
        ("wide: resident MB", AtMost(28.0), own(WideMemory)),
        ("large: resident MB", AtMost(60.0), own(LargeMemory)),
        ("scattered: resident MB", AtMost(70.0), own(ScatteredMemory)),
        ("scattered: peak MB", AtMost(200.0), own(ScatteredPeakMemory)),
        ("idle connections: resident MB", AtMost(30.0), own(IdleMemory)),
        (
            "large: CPU to register one broker after another, times the baseline",
            AtMost(0.7),
            against(LargeInTurns, Baseline),
        ),
        (
            "scattered: CPU to register one broker after another, times the baseline",
            AtMost(0.9),
            against(ScatteredInTurns, Baseline),
        ),
        (
            "scattered: CPU to start and register the fleet alone, times the baseline",
            AtMost(0.7),
            against(FleetCpu, Baseline),
        ),
        ("scattered: one unchanged registration, ms", AtMost(10.0), own(UnchangedRegistration)),
        ("scattered: a dead group's routes are gone, ms", AtMost(5.0), own(Removal)),
        ("the same while other masters register, ms", AtMost(50.0), own(RemovalUnderLoad)),
        (
            "typical: a changed registration, times the baseline",
            AtMost(1.0),
            against(TypicalChange, Baseline),
        ),
        ("wide: a changed registration, times the baseline", AtMost(1.0), against(WideChange, Baseline)),
        ("a group's joining, times the baseline", AtMost(1.0), against(GroupJoining, Baseline)),
        ("many: a group's joining, times that in a tenth of the fleet", AtMost(2.0), growth(0)),
        ("many: a group's leaving, likewise", AtMost(2.0), growth(1)),
        ("many: a byte of cluster info, times a byte of a route", AtMost(1.0), info_to_route),
        ("registrations: not accepted", AtMost(0.0), outcome(Registrations, lost)),
        ("registrations: time as a share of the older release's", AtMost(0.6), against(BurstSeconds, Older)),
        ("registrations: peak MB", AtMost(250.0), peak(Registrations)),
        ("under look-ups: not accepted", AtMost(0.0), outcome(RegistrationsUnderLookups, lost)),
        ("under look-ups: seconds", AtMost(12.0), outcome(RegistrationsUnderLookups, |burst| burst.seconds)),
        ("under look-ups: a small broker waits, s", AtMost(1.0), outcome(RegistrationsUnderLookups, wait)),
        (
            "handshakes: a heartbeat waits, s",
            AtMost(0.25),
            outcome(Handshakes, |burst| burst.heartbeat_seconds),
        ),
        ("polling: brokers dropped", AtMost(0.0), outcome(Polling, |burst| burst.dropped as f64)),
        ("inflations: peak MB", AtMost(200.0), peak(Inflations)),
        ("inflations: a small broker waits, s", AtMost(1.0), outcome(Inflations, wait)),
    ];
    rows.into_iter().map(|(what, bound, reached)| Target { what, bound, reached }).collect()
}

/// Why targets were missed, by their names. The file has lines of `TARGET = REASON`, and comments after `#`.
pub fn reasons(folder: &Path) -> Result<BTreeMap<String, String>, Failure> {
    let text = match fs::read_to_string(folder.join(REASONS_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        text => text?,
    };
    let (known, mut reasons) = (targets(&Figures::default()), BTreeMap::new());
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (what, reason) = line.split_once('=').unwrap_or_default();
        if !known.iter().any(|target| target.what == what.trim()) {
            return Err(
                format!("{REASONS_FILE}: {line:?} does not start with a target's name and `=`").into()
            );
        }
        reasons.insert(what.trim().to_owned(), reason.trim().to_owned());
    }
    Ok(reasons)
}

//! What Waypost sets out to reach.

use waypost::test_support::{Burst, BurstOutcome};

use crate::contender::Contender::{self, Baseline, Floor, Java, Waypost};
use crate::figures::Figures;
use crate::figures::Measure::{self, *};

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
    let growth = |side: usize| {
        let mut largest_first = figures.fleet_costs.get(&Waypost)?.values().rev();
        Some(largest_first.next()?[side] / largest_first.next()?[side])
    };
    let burst = |kind| figures.bursts.get(&kind)?.get(&Waypost);
    let peak = |kind| burst(kind)?.peak_megabytes;
    let outcome = |kind, figure: fn(&BurstOutcome) -> f64| burst(kind)?.outcome.as_ref().ok().map(figure);
    let accepted = |burst: &BurstOutcome| burst.accepted as f64 / burst.senders as f64;
    let wait = |burst: &BurstOutcome| burst.registration_seconds.max(burst.heartbeat_seconds);
    let rows = [
        ("typical, depth 1: share of the floor", AtLeast(0.9), against(TypicalDepth1, Floor)),
        ("typical, depth 32: share of the floor", AtLeast(0.7), against(TypicalDepth32, Floor)),
        ("typical, depth 32: times the baseline", AtLeast(3.0), against(TypicalDepth32, Baseline)),
        ("wide, depth 1: share of the floor", AtLeast(0.75), against(WideDepth1, Floor)),
        ("large, depth 1: share of typical", AtLeast(0.9), large_to_typical),
        ("churn: p99, ms", AtMost(0.4), own(ChurnP99)),
        ("churn: p99 as a share of Java's", AtMost(0.1), against(ChurnP99, Java)),
        ("churn: p99.9 as a share of the baseline's", AtMost(1.0), against(ChurnP999, Baseline)),
        ("start to first reply, ms", AtMost(50.0), own(StartTime)),
        ("typical: resident MB", AtMost(16.0), own(TypicalMemory)),
        ("wide: resident MB", AtMost(160.0), own(WideMemory)),
        ("scattered: resident MB", AtMost(70.0), own(ScatteredMemory)),
        ("scattered: peak MB", AtMost(200.0), own(ScatteredPeakMemory)),
        ("idle connections: resident MB", AtMost(30.0), own(IdleMemory)),
        (
            "scattered: CPU to register the fleet, times the baseline",
            AtMost(0.75),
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
        ("many: a group's joining, times that in a tenth of the fleet", AtMost(2.0), growth(0)),
        ("many: a group's leaving, likewise", AtMost(2.0), growth(1)),
        ("many: a byte of cluster info, times a byte of a route", AtMost(1.0), info_to_route),
        ("registrations: share accepted", AtLeast(1.0), outcome(Registrations, accepted)),
        ("registrations: peak MB", AtMost(400.0), peak(Registrations)),
        ("under look-ups: share accepted", AtLeast(1.0), outcome(RegistrationsUnderLookups, accepted)),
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

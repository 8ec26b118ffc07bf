//! What Waypost sets out to reach.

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
    let own = |measure| figures.median(measure, Waypost);
    let against = |measure: Measure, other: Contender| figures.ratio((measure, Waypost), (measure, other));
    let large_to_typical = figures.ratio((LargeDepth1, Waypost), (TypicalBesideLarge, Waypost));
    let rows = [
        ("typical, depth 1: share of the floor", AtLeast(0.85), against(TypicalDepth1, Floor)),
        ("typical, depth 32: share of the floor", AtLeast(0.65), against(TypicalDepth32, Floor)),
        ("typical, depth 32: times the baseline", AtLeast(3.0), against(TypicalDepth32, Baseline)),
        ("wide, depth 1: share of the floor", AtLeast(0.75), against(WideDepth1, Floor)),
        ("large, depth 1: share of typical", AtLeast(0.9), large_to_typical),
        ("churn: p99, ms", AtMost(1.0), own(ChurnP99)),
        ("churn: p99 as a share of Java's", AtMost(0.1), against(ChurnP99, Java)),
        ("churn: p99.9 as a share of the baseline's", AtMost(1.0), against(ChurnP999, Baseline)),
        ("start to first reply, ms", AtMost(50.0), own(StartTime)),
        ("typical: resident MB", AtMost(40.0), own(TypicalMemory)),
        ("wide: resident MB", AtMost(160.0), own(WideMemory)),
        ("scattered: resident MB", AtMost(160.0), own(ScatteredMemory)),
        ("idle connections: resident MB", AtMost(30.0), own(IdleMemory)),
        ("scattered: CPU seconds to register the fleet", AtMost(6.0), own(FleetCpu)),
        ("scattered: one unchanged registration, ms", AtMost(10.0), own(UnchangedRegistration)),
        ("scattered: a dead group's routes are gone, ms", AtMost(5.0), own(Removal)),
        ("the same while other masters register, ms", AtMost(50.0), own(RemovalUnderLoad)),
    ];
    rows.into_iter().map(|(what, bound, reached)| Target { what, bound, reached }).collect()
}

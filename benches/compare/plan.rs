//! How large and how long each measurement is.

use std::time::Duration;

use clap::ValueEnum;
use waypost::test_support::{Burst, Workload};

pub const CONNECTIONS: usize = 64;
pub const CHURN_RATE: u32 = 5000;

pub struct Plan {
    pub typical: Workload,
    pub large: Workload,
    pub scattered: Workload,
    pub wide: Workload,
    pub many: Workload,
    /// Each with its number of senders.
    pub bursts: Vec<(Burst, usize)>,
    /// How often each contender takes its turn at a measurement.
    pub rounds: usize,
    pub turn: Duration,
    /// For what is counted by the clock, or over many connections.
    pub long_turn: Duration,
    pub churn_windows: usize,
    pub churn_window: Duration,
    pub java_warm_up: Duration,
    /// How long a server is left alone before its memory is read.
    pub settle: Duration,
    /// Samples of a start, of an unchanged registration, and of a group's death.
    pub samples: usize,
    pub busy_masters: usize,
    pub idle_connections: usize,
}

impl Plan {
    pub fn of(is_tiny: bool) -> Self {
        if is_tiny { Self::tiny() } else { Self::full() }
    }

    fn full() -> Self {
        Self {
            typical: Workload::TYPICAL,
            large: Workload::LARGE,
            scattered: Workload::SCATTERED,
            wide: Workload::WIDE,
            many: Workload::MANY,
            bursts: Burst::value_variants().iter().map(|&burst| (burst, burst.senders())).collect(),
            rounds: 20,
            turn: Duration::from_millis(200),
            long_turn: Duration::from_millis(800),
            churn_windows: 21,
            churn_window: Duration::from_millis(1600),
            java_warm_up: Duration::from_secs(60),
            settle: Duration::from_secs(3),
            samples: 3,
            busy_masters: 90,
            idle_connections: 10_000,
        }
    }

    fn tiny() -> Self {
        let brief = Duration::from_millis(50);
        Self {
            typical: Workload { topics: 1000, ..Workload::TYPICAL },
            large: Workload { topics: 2000, groups: 16, ..Workload::LARGE },
            scattered: Workload { topics: 2000, groups: 16, ..Workload::SCATTERED },
            wide: Workload { topics: 100, groups: 20, ..Workload::WIDE },
            many: Workload { topics: 80, groups: 40, ..Workload::MANY },
            bursts: vec![(Burst::Registrations, 2), (Burst::Handshakes, 10)],
            rounds: 2,
            turn: brief,
            long_turn: brief,
            churn_windows: 1,
            churn_window: brief,
            java_warm_up: brief,
            settle: Duration::ZERO,
            samples: 1,
            busy_masters: 4,
            idle_connections: 100,
        }
    }

    /// The peers are far from Waypost, so fewer windows tell them apart.
    pub fn peer_churn_windows(&self) -> usize {
        self.churn_windows.div_ceil(3)
    }

    pub fn describe(&self) -> Vec<(String, String)> {
        let Self { rounds, turn, churn_windows, churn_window, java_warm_up, samples, .. } = self;
        let fleets = [
            ("typical", self.typical),
            ("large", self.large),
            ("scattered", self.scattered),
            ("wide", self.wide),
            ("many", self.many),
        ];
        let fleets =
            fleets.map(|(name, fleet)| format!("{name}: {} groups, {} topics", fleet.groups, fleet.topics));
        let runs = format!(
            "throughput: {rounds} rounds of {turn:?}; churn: {churn_windows} windows of {churn_window:?}, and {} for the peers; \
             other times: {samples} samples; Java warmed for {java_warm_up:?}",
            self.peer_churn_windows()
        );
        vec![("Fleets".into(), fleets.join("; ")), ("Runs".into(), runs)]
    }
}

//! The Markdown report.

use std::collections::BTreeMap;

use clap::ValueEnum;
use waypost::test_support::BurstOutcome;

use crate::contender::Contender;
use crate::cores::DEPTHS;
use crate::figures::Measure::{self, *};
use crate::figures::{BurstFigures, Figures};
use crate::lookups::ENGINES;
use crate::targets::{Bound, Target, targets};

const THROUGHPUT: &[(&str, Measure)] = &[
    ("typical, depth 1", TypicalDepth1),
    ("typical, depth 32", TypicalDepth32),
    ("typical, depth 1, over 10,000 connections", TypicalCrowd),
    ("typical, depth 1, over TLS", Tls),
    ("typical, a new connection for each look-up", NewConnections),
    ("typical, a new TLS connection for each look-up", NewTlsConnections),
    ("wide, depth 1", WideDepth1),
];
const ZONES: [(&str, Measure, Measure); 2] = [
    ("has all groups of a route", WholeZone, PlainBesideWholeZone),
    ("has half of them", HalfZone, PlainBesideHalfZone),
];
const LATENCY: &[(&str, Measure)] = &[("p50", ChurnP50), ("p99", ChurnP99), ("p99.9", ChurnP999)];
const MEMORY: &[(&str, Measure)] = &[
    ("typical, after the look-ups", TypicalMemory),
    ("wide", WideMemory),
    ("large", LargeMemory),
    ("scattered", ScatteredMemory),
    ("scattered, peak while the masters register at once", ScatteredPeakMemory),
];
const WRITES: &[(&str, Measure)] = &[
    ("start to first reply, ms", StartTime),
    ("large: CPU to register one broker after another, s", LargeInTurns),
    ("scattered: the same", ScatteredInTurns),
    ("scattered: CPU to start and register the fleet alone, s", FleetCpu),
    ("scattered: one unchanged registration, ms", UnchangedRegistration),
    ("scattered: from a group's close until its routes are gone, ms", Removal),
    ("the same while other masters send changed registrations, ms", RemovalUnderLoad),
    ("typical: CPU for a changed registration, ms", TypicalChange),
    ("wide: the same", WideChange),
    ("many: CPU for a byte of cluster info, ns", ClusterInfoByte),
    ("wide: CPU for a byte of a route, ns", RouteByte),
];

const PREFACE: &str = "# Results

`benches/compare/run` wrote this page from the samples in [raw/](raw). [Performance](../docs/performance.md) has the
workloads, the method, and where Waypost gains little. Each server had one core, except under [More cores](#more-cores).

The *floor* is a bare epoll loop that sends a fixed reply, and *depth* is the number of requests in flight on each
connection. A share or a multiple is the median of the ratios within each round, so it can differ from the ratio of two
medians. A time with no range is one sample. Not every contender takes part in every measurement.
";

/// `plots` are the files that were drawn, each with its caption.
pub fn write(figures: &Figures, reasons: &BTreeMap<String, String>, plots: &[(String, &str)]) -> String {
    let facts = figures.facts.iter().map(|(label, fact)| vec![label.clone(), fact.clone()]);
    let mut page = format!("{PREFACE}\n{}", table(&["Set-up", ""], facts));
    let mut section = |title: &str, body: String| {
        if !body.is_empty() {
            page += &format!("\n## {title}\n\n{body}");
        }
    };
    let median = |measure, contender| figures.median(measure, contender).map(rounded);
    let with_range = |measure, contender| {
        let samples = figures.samples(measure, contender).iter().copied();
        let (least, most) = (samples.clone().reduce(f64::min)?, samples.reduce(f64::max)?);
        let range =
            if least < most { format!(" ({} to {})", rounded(least), rounded(most)) } else { String::new() };
        Some(median(measure, contender)? + &range)
    };
    let share =
        |measure, contender| figures.ratio((measure, contender), (measure, Contender::Floor)).map(rounded);

    let rows = targets(figures).into_iter().map(|target| target_row(&target, reasons));
    section("Targets", table(&["", "Target", "Waypost", "Met"], rows));
    section("Look-ups per second of server CPU", by_contender(THROUGHPUT, median));
    section("The same as a share of the floor", by_contender(THROUGHPUT, share));
    section("Look-ups in a zone per second of Waypost's CPU, depth 32", zones(figures));
    section("More cores", cores(figures));
    section("One look-up in the engine alone, ns", readers(figures));
    section("Latency under churn, ms: median and range of the windows", by_contender(LATENCY, with_range));
    section("Resident memory, MB", by_contender(MEMORY, median));
    section("Starts and writes: median and range", by_contender(WRITES, with_range));
    section("CPU for each group as a fleet joins and leaves, µs", fleet_costs(figures));
    section("Bursts", bursts(figures));
    section(
        "Plots",
        plots.iter().map(|(file, caption)| format!("![{caption}]({file})\n")).collect::<Vec<_>>().join("\n"),
    );
    page
}

fn zones(figures: &Figures) -> String {
    let rows = ZONES.into_iter().filter_map(|(label, in_zone, plain)| {
        let [in_zone, plain] = [in_zone, plain].map(|measure| (measure, Contender::Waypost));
        let cells = [
            figures.median(in_zone.0, in_zone.1)?,
            figures.median(plain.0, plain.1)?,
            figures.ratio(in_zone, plain)?,
        ];
        Some([label.to_owned()].into_iter().chain(cells.map(rounded)).collect())
    });
    table(&["The zone", "In the zone", "Plain", "Share"], rows)
}

fn cores(figures: &Figures) -> String {
    if figures.sweep.is_empty() {
        return String::new();
    }
    let (cores, half, mut rows) = (figures.cores, figures.cores / 2, Vec::new());
    for (depth, contender) in DEPTHS.into_iter().flat_map(|depth| Contender::ALL.map(|each| (depth, each))) {
        let per_cpu_second = figures.curve(contender, depth, |sample| sample.per_cpu_second);
        for (workers, per_second) in figures.curve(contender, depth, |sample| sample.per_second) {
            let busy = per_second / per_cpu_second[&workers];
            let workers_cell = format!("{workers}{}", if workers > half { ", shared" } else { "" });
            let labels = [depth.to_string(), contender.name().to_owned(), workers_cell];
            rows.push(
                labels.into_iter().chain([per_second, per_cpu_second[&workers], busy].map(rounded)).collect(),
            );
        }
    }
    let reach = if half < 2 {
        "So these points cannot show that any server scales. They show only what a second worker adds to the CPU time of a\n\
         look-up. The same command draws the curve on a larger machine."
            .to_owned()
    } else {
        format!("So the points up to {half} workers show how a server scales, and the others do not.")
    };
    let head = ["Depth", "", "Workers", "Look-ups a second", "Per second of server CPU", "Cores kept busy"];
    format!(
        "A server gets as many cores as it has workers, and as many generators load it. This machine has {cores} cores.\n\
         With more workers than {half}, server and generators share cores, and take time from each other.\n{reach}\n\n\
         Where a server with cores of its own does not keep them busy, the generators set the rate.\n\n{}",
        table(&head, rows.into_iter())
    )
}

fn readers(figures: &Figures) -> String {
    if figures.readers.is_empty() {
        return String::new();
    }
    let rows = figures.readers.iter().map(|(condition, readers, times)| {
        [condition.clone(), readers.to_string()]
            .into_iter()
            .chain(times.iter().copied().map(rounded))
            .collect()
    });
    format!(
        "criterion's mean for each reader, on the typical fleet. `snapshot` is Waypost and `rwlock` the baseline. The one\n\
         between them tells the gain of the encoding from that of doing without a lock. The writer is one more thread, so beside\n\
         {} readers it also takes their cores.\n\n{}",
        figures.cores,
        table(&[&["", "Readers"][..], &ENGINES.map(|engine| engine.0)].concat(), rows)
    )
}

fn fleet_costs(figures: &Figures) -> String {
    let rows = figures.fleet_costs.iter().flat_map(|(contender, by_groups)| {
        by_groups.iter().map(|(groups, &[join, leave])| {
            vec![contender.name().to_owned(), groups.to_string(), rounded(join), rounded(leave)]
        })
    });
    table(&["", "Groups", "Joining", "Leaving"], rows)
}

fn bursts(figures: &Figures) -> String {
    let rows = figures.bursts.iter().flat_map(|(burst, by_contender)| {
        let runs =
            by_contender.iter().flat_map(|(contender, runs)| runs.iter().map(move |run| (contender, run)));
        runs.map(|(contender, BurstFigures { outcome, peak_megabytes })| {
            let name = burst.to_possible_value().expect("each burst has a name").get_name().to_owned();
            let BurstOutcome { senders, accepted, refused, dropped, .. } = outcome;
            let answers = format!("{accepted} of {senders} accepted, {refused} refused, {dropped} dropped");
            let numbers =
                [outcome.seconds, outcome.heartbeat_seconds, outcome.registration_seconds, *peak_megabytes];
            [name, contender.name().to_owned(), answers].into_iter().chain(numbers.map(rounded)).collect()
        })
    });
    let head = [
        "",
        "",
        "Within 24 s",
        "Took, s",
        "A heartbeat waited, s",
        "A small registration waited, s",
        "Peak MB",
    ];
    table(&head, rows)
}

fn target_row(target: &Target, reasons: &BTreeMap<String, String>) -> Vec<String> {
    let bound = match target.bound {
        Bound::AtLeast(bound) => format!("{bound} or more"),
        Bound::AtMost(bound) => format!("{bound} or less"),
    };
    let met = match (target.reached, reasons.get(target.what)) {
        (None, _) => "not measured".to_owned(),
        (Some(reached), _) if target.bound.admits(reached) => "yes".to_owned(),
        (_, Some(reason)) => format!("**no**. {reason}"),
        (_, None) => "**no**".to_owned(),
    };
    vec![target.what.to_owned(), bound, target.reached.map(rounded).unwrap_or_default(), met]
}

fn by_contender(rows: &[(&str, Measure)], cell: impl Fn(Measure, Contender) -> Option<String>) -> String {
    let mut contenders = Contender::ALL.to_vec();
    contenders.retain(|&contender| rows.iter().any(|&(_, measure)| cell(measure, contender).is_some()));
    let measured =
        rows.iter().filter(|&&(_, measure)| contenders.iter().any(|&each| cell(measure, each).is_some()));
    let row = |&(label, measure): &(&str, Measure)| {
        let cells =
            contenders.iter().map(|&contender| cell(measure, contender).unwrap_or_else(|| "not run".into()));
        [label.to_owned()].into_iter().chain(cells).collect()
    };
    table(
        &[""].into_iter().chain(contenders.iter().map(|contender| contender.name())).collect::<Vec<_>>(),
        measured.map(row),
    )
}

/// Empty if there are no rows.
fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| {
        cells.iter().map(|cell| format!("| {} ", cell.replace('|', "\\|"))).collect::<String>()
    };
    let body: String = rows.map(|cells| line(cells) + "|\n").collect();
    if body.is_empty() {
        body
    } else {
        format!("| {} |\n|{}\n{body}", head.join(" | "), "---|".repeat(head.len()))
    }
}

/// Three significant digits: more would only show noise.
pub fn rounded(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let magnitude = value.max(f64::MIN_POSITIVE).log10().floor() as i32;
    if magnitude < 3 {
        return format!("{value:.*}", (2 - magnitude).min(4) as usize);
    }
    let unit = 10f64.powi(magnitude - 2);
    indicatif::HumanCount(((value / unit).round() * unit) as u64).to_string()
}

//! The Markdown report.

use clap::ValueEnum;
use waypost::test_support::BurstOutcome;

use crate::contender::Contender;
use crate::figures::Measure::{self, *};
use crate::figures::{BurstFigures, Figures};
use crate::targets::{Bound, Target, targets};

const THROUGHPUT: &[(&str, Measure)] = &[
    ("typical, depth 1", TypicalDepth1),
    ("typical, depth 32", TypicalDepth32),
    ("typical, depth 1, over 10,000 connections", TypicalCrowd),
    ("wide, depth 1", WideDepth1),
];
const LATENCY: &[(&str, Measure)] = &[("p50", ChurnP50), ("p99", ChurnP99), ("p99.9", ChurnP999)];
const MEMORY: &[(&str, Measure)] = &[
    ("typical, after the look-ups", TypicalMemory),
    ("wide", WideMemory),
    ("scattered", ScatteredMemory),
    ("scattered, peak while the masters register at once", ScatteredPeakMemory),
];
const WRITES: &[(&str, Measure)] = &[
    ("start to first reply, ms", StartTime),
    ("scattered: CPU to start and register the fleet, s", FleetCpu),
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
workloads, the method, and where Waypost gains little. Each server had one core, so nothing here shows how any of
them scales over many.

The *floor* is a bare epoll loop that sends a fixed reply, and *depth* is the number of requests in flight on each
connection. A share or a multiple is the median of the ratios within each round, so it can differ from the ratio of two
medians. A time with no range is one sample. The two peers run on some of the fleets only.
";

/// `plots` are the files that were drawn, each with its caption.
pub fn write(figures: &Figures, plots: &[(&str, &str)]) -> String {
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

    section(
        "Targets",
        table(&["", "Target", "Waypost", "Met"], targets(figures).iter().filter_map(target_row)),
    );
    section("Look-ups per second of server CPU", by_contender(THROUGHPUT, median));
    section("The same as a share of the floor", by_contender(THROUGHPUT, share));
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
        by_contender.iter().map(|(contender, BurstFigures { outcome, peak_megabytes })| {
            let name = burst.to_possible_value().expect("each burst has a name").get_name().to_owned();
            let (answers, times) = match outcome {
                Ok(BurstOutcome {
                    senders,
                    accepted,
                    refused,
                    dropped,
                    seconds,
                    heartbeat_seconds,
                    registration_seconds,
                }) => (
                    format!("{accepted} of {senders} accepted, {refused} refused, {dropped} dropped"),
                    [seconds, heartbeat_seconds, registration_seconds].map(|&time| rounded(time)),
                ),
                Err(failure) => (failure.clone(), Default::default()),
            };
            let peak = peak_megabytes.map_or("it died".into(), rounded);
            [name, contender.name().to_owned(), answers].into_iter().chain(times).chain([peak]).collect()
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

fn target_row(target: &Target) -> Option<Vec<String>> {
    let bound = match target.bound {
        Bound::AtLeast(bound) => format!("{bound} or more"),
        Bound::AtMost(bound) => format!("{bound} or less"),
    };
    let met = if target.bound.admits(target.reached?) { "yes" } else { "**no**" };
    Some(vec![target.what.to_owned(), bound, rounded(target.reached?), met.to_owned()])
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
    let body: String = rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    if body.is_empty() {
        body
    } else {
        format!("| {} |\n|{}\n{body}", head.join(" | "), "---|".repeat(head.len()))
    }
}

/// Three significant digits: more would only show noise.
pub fn rounded(value: f64) -> String {
    let magnitude = value.max(f64::MIN_POSITIVE).log10().floor() as i32;
    if magnitude < 3 {
        return format!("{value:.*}", (2 - magnitude).min(4) as usize);
    }
    let unit = 10f64.powi(magnitude - 2);
    indicatif::HumanCount(((value / unit).round() * unit) as u64).to_string()
}

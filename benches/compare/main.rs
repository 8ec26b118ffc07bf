//! Measures Waypost beside the floor, its baseline and the other name servers, and writes a report.
//!
//! `benches/compare/run` fetches the peers and starts this in a network namespace. `docs/performance.md` has the
//! method.

mod builds;
mod bursts;
mod contender;
mod cores;
mod costs;
mod figures;
mod floor;
mod latency;
#[path = "../micro/lookups.rs"]
mod lookups;
mod plan;
mod plots;
#[path = "../common/process.rs"]
mod process;
mod readers;
mod report;
mod scale;
mod targets;
mod throughput;
mod turns;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Parser, ValueEnum};
use waypost::test_support::Failure;

use self::contender::Contender::{Baseline, Java, RocketmqRust, Waypost};
use self::contender::{Entrants, Lineup};
use self::figures::Figures;
use self::plan::Plan;

/// The server's, since the engines also run in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RAW: &str = "raw";

#[derive(Parser)]
#[command(about = "Compare name servers and write a report")]
struct Arguments {
    /// Where to write the report
    #[arg(long, default_value = "results")]
    output: PathBuf,
    /// Small tables and short runs, to show that the comparison works. Its figures mean nothing
    #[arg(long)]
    tiny: bool,
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Draw the report again from the raw figures and reasons.txt in the output folder, and measure nothing
    #[arg(long)]
    redraw: bool,
    #[command(flatten)]
    entrants: Entrants,
    /// Compare only these binaries of Waypost, each with its flags, and write no report
    #[arg(long = "build", value_name = "COMMAND")]
    builds: Vec<String>,
    /// Be the floor, on this port
    #[arg(long, hide = true)]
    floor: Option<u16>,
    /// cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

/// In the order of a run.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    Readers,
    Start,
    Typical,
    Churn,
    Connections,
    Cores,
    Zone,
    Wide,
    Large,
    Costs,
    Idle,
    Bursts,
    Memory,
    Scattered,
    /// It takes minutes, so it comes last
    ScatteredOnRust,
}

fn main() -> Result<(), Failure> {
    let arguments = Arguments::parse();
    if let Some(port) = arguments.floor {
        return floor::serve(port);
    }
    if arguments.redraw {
        return publish(&arguments.output).map(|page| print!("{page}"));
    }
    rlimit::increase_nofile_limit(u64::MAX)?;
    let (lineup, plan) = (Lineup::new(arguments.entrants.clone())?, Plan::of(arguments.tiny));
    if !arguments.builds.is_empty() {
        lineup.pin_generator(0);
        return builds::compare(&lineup, &plan, &arguments.builds);
    }
    let figures = measure(&arguments, &lineup, &plan)?;
    print!("{}", publish(&arguments.output)?);
    if figures.has_own_failure { Err("not all was measured: see the failures above".into()) } else { Ok(()) }
}

/// Writes the report from the raw figures, and gives its text.
fn publish(folder: &Path) -> Result<String, Failure> {
    let figures = Figures::load(&folder.join(RAW))?;
    let page = report::write(&figures, &targets::reasons(folder)?, &plots::draw(&figures, folder)?);
    fs::write(folder.join("README.md"), &page)?;
    Ok(page)
}

/// Saves the figures after each part, so that an interrupted run can be drawn with `--redraw`.
fn measure(arguments: &Arguments, lineup: &Lineup, plan: &Plan) -> Result<Figures, Failure> {
    let mut figures = Figures::default();
    figures.facts = [lineup.describe()?, plan.describe()].concat();
    figures.cores = lineup.cores();
    let raw = arguments.output.join(RAW);
    fs::create_dir_all(&raw)?;
    let (start, mut warm) = (Instant::now(), None);
    let parts = Part::value_variants().iter().copied();
    for part in parts.filter(|part| arguments.only.is_empty() || arguments.only.contains(part)) {
        eprintln!("[{} s] measuring: {part:?}", start.elapsed().as_secs());
        // The readers' threads need every core.
        if part != Part::Readers {
            lineup.pin_generator(0);
        }
        figures.attempt(Waypost, &format!("the part {part:?}"), |figures| {
            // These share their servers, since Java takes long to warm.
            let stages: &[_] =
                if matches!(part, Part::Typical | Part::Churn | Part::Connections | Part::Cores) {
                    warm.get_or_insert_with(|| throughput::warm_typical(lineup, plan, figures))
                } else {
                    warm = None;
                    &[]
                };
            match part {
                Part::Readers => readers::measure(plan, &arguments.output, figures)?,
                Part::Start => scale::start_times(lineup, plan, figures),
                Part::Typical => throughput::typical(stages, lineup, plan, figures)?,
                Part::Churn => latency::churn(stages, plan, figures),
                Part::Connections => throughput::connections(stages, plan, figures)?,
                Part::Cores => cores::sweep(stages, lineup, plan, figures),
                Part::Zone => throughput::zone(lineup, plan, figures)?,
                Part::Wide => throughput::wide(lineup, plan, figures)?,
                Part::Large => scale::large(lineup, plan, figures)?,
                Part::Costs => costs::measure(lineup, plan, figures)?,
                Part::Idle => scale::idle_connections(lineup, plan, figures)?,
                Part::Bursts => bursts::measure(lineup, plan, figures),
                Part::Memory => scale::memory_by_topics(lineup, plan, figures),
                Part::Scattered => scale::scattered(&[Waypost, Baseline, Java], lineup, plan, figures),
                Part::ScatteredOnRust => scale::scattered(&[RocketmqRust], lineup, plan, figures),
            }
            Ok(())
        });
        figures.save(&raw)?;
    }
    eprintln!("[{} s] done", start.elapsed().as_secs());
    Ok(figures)
}

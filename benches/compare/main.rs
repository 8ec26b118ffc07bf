//! Measures Waypost beside the floor, its baseline and the other name servers, and writes a report.
//!
//! `benches/compare/run` fetches the peers and starts this in a network namespace. `docs/performance.md` has the
//! method.

mod builds;
mod bursts;
mod contender;
mod costs;
mod figures;
mod floor;
mod latency;
mod plan;
mod plots;
#[path = "../common/process.rs"]
mod process;
mod report;
mod scale;
mod targets;
mod throughput;

use std::fs;
use std::path::PathBuf;

use clap::Parser;
use waypost::test_support::Failure;

use self::contender::Lineup;
use self::figures::Figures;
use self::plan::Plan;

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
    /// Draw the report again from the raw figures in the output folder, and measure nothing
    #[arg(long)]
    redraw: bool,
    /// The class path of the official NameServer
    #[arg(long)]
    java_classpath: Option<String>,
    /// The binary of rocketmq-namesrv
    #[arg(long)]
    rocketmq_rust: Option<PathBuf>,
    /// A further setting for Waypost, but not for the baseline
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    settings: Vec<String>,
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

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Part {
    Start,
    Typical,
    Churn,
    Large,
    Wide,
    Scattered,
    Memory,
    Idle,
    Costs,
    Bursts,
}

fn main() -> Result<(), Failure> {
    let arguments = Arguments::parse();
    if let Some(port) = arguments.floor {
        return floor::serve(port);
    }
    if !arguments.builds.is_empty() {
        return builds::compare(&Lineup::new(None, None, &[])?, &Plan::of(arguments.tiny), &arguments.builds);
    }
    let raw = arguments.output.join("raw");
    if !arguments.redraw {
        fs::create_dir_all(&raw)?;
        let mut figures = Figures::default();
        let outcome = measure(&arguments, &mut figures);
        // A late failure keeps what was measured before it, for `--redraw`.
        figures.save(&raw)?;
        outcome?;
    }
    let figures = Figures::load(&raw)?;
    let text = report::write(&figures, &plots::draw(&figures, &arguments.output)?);
    fs::write(arguments.output.join("README.md"), &text)?;
    print!("{text}");
    Ok(())
}

fn measure(arguments: &Arguments, figures: &mut Figures) -> Result<(), Failure> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let Arguments { java_classpath, rocketmq_rust, settings, .. } = arguments;
    let lineup = Lineup::new(java_classpath.clone(), rocketmq_rust.clone(), settings)?;
    let plan = Plan::of(arguments.tiny);
    figures.facts = [lineup.describe()?, plan.describe()].concat();
    let wanted = |part| {
        let is_wanted = arguments.only.is_empty() || arguments.only.contains(&part);
        is_wanted.then(|| eprintln!("measuring: {part:?}")).is_some()
    };

    if wanted(Part::Start) {
        scale::start_times(&lineup, &plan, figures)?;
    }
    let (typical, churn) = (wanted(Part::Typical), wanted(Part::Churn));
    if typical || churn {
        let mut stages = throughput::warm_typical(&lineup, &plan)?;
        if typical {
            throughput::typical(&mut stages, &lineup, &plan, figures)?;
        }
        if churn {
            latency::churn(&mut stages, &plan, figures)?;
        }
        if typical {
            throughput::crowd(&mut stages, &plan, figures)?;
        }
    }
    if wanted(Part::Large) {
        throughput::large(&lineup, &plan, figures)?;
    }
    if wanted(Part::Wide) {
        throughput::wide(&lineup, &plan, figures)?;
    }
    if wanted(Part::Scattered) {
        scale::scattered(&lineup, &plan, figures)?;
    }
    if wanted(Part::Memory) {
        scale::memory_by_topics(&lineup, &plan, figures)?;
    }
    if wanted(Part::Idle) {
        scale::idle_connections(&lineup, &plan, figures)?;
    }
    if wanted(Part::Costs) {
        costs::by_fleet_size(&lineup, &plan, figures)?;
        costs::changed_registrations(&lineup, &plan, figures)?;
        costs::cluster_info(&lineup, &plan, figures)?;
    }
    if wanted(Part::Bursts) {
        bursts::measure(&lineup, &plan, figures)?;
    }
    Ok(())
}

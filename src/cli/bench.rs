//! `waypost bench`: one measurement of any name server.

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::servers::{CallOptions, Outcome};
use super::table::count;
use crate::bench::{
    Burst, BurstOutcome, Fleet, Generator, Habits, Pace, RouteVerifier, Tally, Tls, Workload,
};
use crate::net::Role;
use crate::server::Server;

/// The rate of look-ups that belongs to the churn workload.
const CHURN_RATE: u32 = 5000;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The name server to load [default: one that this command starts, with the -D settings]
    #[arg(short = 'n', long = "namesrvAddr", value_name = "HOST:PORT")]
    target: Option<String>,
    /// The fleet of made-up brokers
    #[arg(long, default_value = "typical")]
    workload: Preset,
    /// Change the workload's number of broker groups
    #[arg(long, value_parser = within(1, 5000))]
    groups: Option<usize>,
    /// Change the workload's number of topics
    #[arg(long, value_parser = within(2, 99_999_999))]
    topics: Option<usize>,
    /// Connections that send look-ups
    #[arg(long, default_value = "64", value_parser = within(1, 100_000))]
    connections: usize,
    /// Threads that send look-ups, each with its share of the connections and of the rate
    #[arg(long, default_value = "1", value_parser = within(1, 1024))]
    threads: usize,
    /// Brokers and clients speak TLS, by the -Dtls.client settings
    #[arg(long)]
    tls: bool,
    /// Close a connection after this many look-ups, and open another
    #[arg(long, value_name = "LOOKUPS", value_parser = within(1, 1_000_000_000))]
    reconnect_after: Option<usize>,
    /// Closed loop: requests in flight on each connection [default: 1]
    #[arg(long, value_parser = within(1, 10_000))]
    depth: Option<usize>,
    /// Open loop: look-ups a second, with latency counted from when each was due
    #[arg(long, conflicts_with = "depth", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    rate: Option<u32>,
    /// How long to measure
    #[arg(long, default_value = "10", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// Overload the server instead, and time a small broker meanwhile
    #[arg(long, conflicts_with_all = [
        "workload", "groups", "topics", "connections", "threads", "tls", "reconnect_after", "depth", "rate", "seconds",
    ])]
    burst: Option<Burst>,
    /// Change the number of senders in the burst
    #[arg(long, requires = "burst", value_parser = within(1, 50_000))]
    senders: Option<usize>,
    /// Go on even if the server has brokers, whose clients would see the made-up ones
    #[arg(long)]
    beside_real_brokers: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: CallOptions,
}

fn within(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Preset {
    /// 16 groups and 20,000 topics, each on one cluster of four groups
    Typical,
    /// 100 groups and 1,000,000 topics, likewise
    Large,
    /// As large, but each topic on any four groups
    Scattered,
    /// 300 groups that all hold the same 10,000 topics
    Wide,
    /// 5,000 groups with 8 topics each
    Many,
    /// As typical, with ten changed registrations and 5,000 look-ups a second
    Churn,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    groups: usize,
    topics: usize,
    connections: usize,
    threads: usize,
    tls: bool,
    reconnections: u64,
    depth: Option<usize>,
    rate: Option<u32>,
    seconds: f64,
    correct: u64,
    refused: u64,
    wrong: u64,
    correct_per_second: u64,
    latency_micros: Latency,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

pub(super) fn run(arguments: &Arguments) -> Outcome<ExitCode> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let habits = arguments.habits()?;
    let (_own_server, address) = match &arguments.target {
        Some(target) => (None, resolve(target)?),
        None => {
            let mut config = arguments.options.config()?.clone();
            config.set("bindAddress", "127.0.0.1")?;
            config.set("listenPort", "0")?;
            let server = Server::start(config)?;
            let address = server.local_addr();
            (Some(server), address)
        }
    };
    let credentials = arguments.options.credentials(Role::Broker)?;
    let fleet = Fleet::secured(arguments.workload()?, address, credentials, habits.tls.clone());
    check_for_brokers(arguments, &fleet)?;
    if let Some(burst) = arguments.burst {
        let outcome = burst.run(&fleet, arguments.senders.unwrap_or(burst.senders()))?;
        let text =
            if arguments.json { serde_json::to_string(&outcome)? + "\n" } else { burst_table(&outcome) };
        io::stdout().write_all(text.as_bytes())?;
        return Ok(ExitCode::from(u8::from(!burst.was_borne(&outcome))));
    }
    let tally = measure(arguments, &fleet, &habits)?;
    let summary = summarize(arguments, fleet.workload, &habits, &tally);
    let text = if arguments.json { serde_json::to_string(&summary)? + "\n" } else { table(&summary) };
    io::stdout().write_all(text.as_bytes())?;
    Ok(if tally.wrong + tally.refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn resolve(target: &str) -> Result<SocketAddr, String> {
    let found = target.trim().trim_end_matches(';').to_socket_addrs().map(|mut addresses| addresses.next());
    found.ok().flatten().ok_or_else(|| format!("cannot resolve {target:?}: give one server, as HOST:PORT"))
}

impl Arguments {
    fn workload(&self) -> Result<Workload, &'static str> {
        let preset = match self.workload {
            Preset::Typical | Preset::Churn => Workload::TYPICAL,
            Preset::Large => Workload::LARGE,
            Preset::Scattered => Workload::SCATTERED,
            Preset::Wide => Workload::WIDE,
            Preset::Many => Workload::MANY,
        };
        let workload = Workload {
            groups: self.groups.unwrap_or(preset.groups),
            topics: self.topics.unwrap_or(preset.topics),
            ..preset
        };
        if workload.topics_by_group().iter().any(|topics| topics.len() == 1) {
            return Err("a group would have only one topic, which a name server refuses: raise --topics");
        }
        Ok(workload)
    }

    fn habits(&self) -> Outcome<Habits> {
        if self.threads > self.connections.min(self.rate.map_or(usize::MAX, |rate| rate as usize)) {
            return Err(
                "a thread would have nothing to send: --threads exceeds --connections or --rate".into()
            );
        }
        if self.depth.zip(self.reconnect_after).is_some_and(|(depth, lookups)| depth > lookups) {
            return Err("no connection would reach --depth, since it exceeds --reconnect-after".into());
        }
        let config = self.options.config()?;
        let has_tls = self.burst.is_none() && (self.tls || config.settings().tls_enable);
        let tls = has_tls.then(|| Tls::new(config)).transpose()?;
        Ok(Habits { tls, lookups_per_connection: self.reconnect_after })
    }

    /// A thread's part of `total`. The parts add up to it.
    fn share(&self, total: usize, thread: usize) -> usize {
        (total + thread) / self.threads
    }

    fn pace(&self) -> Pace {
        match (self.rate, self.depth) {
            (Some(per_second), _) => Pace::Open { per_second },
            (None, None) if self.workload == Preset::Churn => Pace::Open { per_second: CHURN_RATE },
            (None, depth) => Pace::Closed { depth: depth.unwrap_or(1) },
        }
    }
}

fn check_for_brokers(arguments: &Arguments, fleet: &Fleet) -> Outcome<()> {
    let (address, present) = (fleet.server, fleet.names_on_server()?);
    let mut made_up = (0..fleet.workload.groups).map(|group| Workload::group(group).broker_name);
    let refusal = if let Some(name) = present.first().filter(|_| !arguments.beside_real_brokers) {
        format!("{address} has brokers, such as {name:?}. To add made-up ones, give --beside-real-brokers")
    } else if let Some(name) = made_up.find(|name| present.contains(name)) {
        format!("{address} has a broker named {name:?} already, whose place a made-up one would take")
    } else {
        return Ok(());
    };
    Err(refusal.into())
}

/// On any way out the fleet's connections close, which removes its brokers too.
fn measure(arguments: &Arguments, fleet: &Fleet, habits: &Habits) -> Outcome<Tally> {
    let style = ProgressStyle::with_template("{msg:12} {wide_bar} {percent:>3}%")?;
    let bar = ProgressBar::new(fleet.workload.groups as u64).with_style(style).with_message("registering");
    bar.wrap_iter(0..fleet.workload.groups).try_for_each(|group| fleet.join(group))?;

    let duration = Duration::from_secs(arguments.seconds);
    bar.reset();
    bar.set_length(duration.as_millis() as u64);
    bar.set_message("looking up");
    let has_churn = arguments.workload == Preset::Churn;
    let connect = |thread| {
        let mut verifier = RouteVerifier::new(fleet.workload);
        verifier.allows_resized = has_churn;
        Generator::connect(
            fleet.server,
            arguments.share(arguments.connections, thread),
            habits.clone(),
            verifier,
        )
    };
    let generators = (0..arguments.threads).map(connect).collect::<Outcome<Vec<_>>>()?;
    let run = &|thread, mut generator: Generator| {
        let pace = match arguments.pace() {
            Pace::Open { per_second } => {
                Pace::Open { per_second: arguments.share(per_second as usize, thread) as u32 }
            }
            closed => closed,
        };
        generator.run(pace, duration, |gone| bar.set_position(gone.as_millis() as u64))
    };
    let load = || {
        thread::scope(|scope| {
            let runs: Vec<_> =
                (0..).zip(generators).map(|(thread, one)| scope.spawn(move || run(thread, one))).collect();
            let tallies = runs.into_iter().map(|run| run.join().expect("a generator does not panic"));
            tallies.reduce(|sum, tally| sum?.join(tally?)).expect("there is a thread")
        })
    };
    let tally = if has_churn { fleet.with_churn(load) } else { load() }?;
    bar.finish_and_clear();
    fleet.leave()?;
    Ok(tally)
}

fn summarize(arguments: &Arguments, workload: Workload, habits: &Habits, tally: &Tally) -> Summary {
    let (depth, rate) = match arguments.pace() {
        Pace::Closed { depth } => (Some(depth), None),
        Pace::Open { per_second } => (None, Some(per_second)),
    };
    let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0]
        .map(|quantile| tally.latency.value_at_quantile(quantile) as f64 / 1000.0);
    let seconds = tally.elapsed.as_secs_f64();
    Summary {
        groups: workload.groups,
        topics: workload.topics,
        connections: arguments.connections,
        threads: arguments.threads,
        tls: habits.tls.is_some(),
        reconnections: tally.reconnections,
        depth,
        rate,
        seconds,
        correct: tally.correct(),
        refused: tally.refused,
        wrong: tally.wrong,
        correct_per_second: (tally.correct() as f64 / seconds) as u64,
        latency_micros: Latency { p50, p90, p99, p999, max },
    }
}

fn table(summary: &Summary) -> String {
    let Summary { topics, seconds, correct, refused, wrong, correct_per_second, .. } = summary;
    let (groups, threads) = (count(summary.groups, "group"), count(summary.threads, "thread"));
    let mut connections =
        count(summary.connections, if summary.tls { "TLS connection" } else { "connection" });
    if summary.reconnections > 0 {
        connections += &format!(" and {}", count(summary.reconnections, "reconnection"));
    }
    let Latency { p50, p90, p99, p999, max } = summary.latency_micros;
    let pace = match summary.rate {
        Some(rate) => format!("{} a second", count(rate, "look-up")),
        None => format!("depth {}", summary.depth.unwrap_or(1)),
    };
    format!(
        "fleet       {groups}, {topics} topics\n\
         load        {connections}, {threads}, {pace}, {seconds:.1} s\n\
         replies     {correct} correct, {refused} refused, {wrong} wrong\n\
         throughput  {correct_per_second} a second\n\
         latency     {:>10} {:>10} {:>10} {:>10} {:>10}\n\
         in µs       {p50:>10.1} {p90:>10.1} {p99:>10.1} {p999:>10.1} {max:>10.1}\n",
        "p50", "p90", "p99", "p99.9", "max"
    )
}

fn burst_table(outcome: &BurstOutcome) -> String {
    let BurstOutcome {
        senders,
        accepted,
        refused,
        dropped,
        seconds,
        heartbeat_seconds,
        registration_seconds,
    } = outcome;
    format!(
        "senders       {accepted} accepted, {refused} refused, {} closed or unanswered, in {seconds:.1} s\n\
         dropped       {dropped} that were registered\n\
         small broker  waited up to {heartbeat_seconds:.3} s for a heartbeat and {registration_seconds:.3} s for a registration\n",
        senders - accepted - refused
    )
}

//! `diff`: whether name servers agree.

mod difference;
mod report;

use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::try_join_all;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::difference::{Kind, Subject};
use self::report::Report;
use super::COULD_NOT_ASK;
use super::log::Log;
use super::settings::Overrides;
use crate::client::{self, Discovery, ServerDump};
use crate::net::client_tls;
use crate::net::remoting::Remoting;

const DIFFERENT: u8 = 1;

/// A broker tells each server separately, so a change reaches them at slightly different times.
const PAUSES_BEFORE_ASKING_AGAIN: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(1500)];

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Two or more name servers, as 'host1:9876;host2:9876' [default: $NAMESRV_ADDR]
    #[arg(short = 'n', long = "namesrvAddr", value_name = "ADDRS")]
    name_servers: Option<String>,
    /// Print every difference as standard JSON, on one line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    overrides: Overrides,
}

pub(super) fn run(arguments: &Arguments, log: &Log) -> ExitCode {
    diff(arguments).unwrap_or_else(|error| {
        log.line(&format!("waypost: {error}"));
        ExitCode::from(COULD_NOT_ASK)
    })
}

fn diff(arguments: &Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = runtime.block_on(compare(arguments));
    runtime.shutdown_background(); // A name look-up may still hang.
    let report = report?;
    let text = if arguments.json { serde_json::to_string(&report)? + "\n" } else { report.to_string() };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if report.same { ExitCode::SUCCESS } else { ExitCode::from(DIFFERENT) }),
    }
}

async fn compare(arguments: &Arguments) -> Result<Report, Box<dyn Error>> {
    let config = arguments.overrides.config(None)?;
    let addresses = match Discovery::choose(arguments.name_servers.as_deref(), config.settings(), None)? {
        Discovery::List(addresses) => addresses,
        Discovery::AddressServer(server) => server.fetch().await?,
    };
    if addresses.len() < 2 {
        return Err(
            "diff needs two name servers or more; quote the list, as in -n 'host1:9876;host2:9876'".into()
        );
    }
    let remoting = Remoting::new(client_tls(config.settings())?, None);
    let mut dumps: Vec<_> = addresses.iter().map(|address| ServerDump::new(&remoting, address)).collect();
    // It draws only on a terminal.
    let style = ProgressStyle::with_template("{msg:14} {wide_bar} {human_pos}/{human_len} routes")?;
    let bar =
        ProgressBar::new(0).with_style(style).with_message("reading").with_finish(ProgressFinish::AndClear);

    try_join_all(dumps.iter_mut().map(|dump| read(dump, None, &bar))).await?;
    let mut suspects = Subject::all_disputed(&dumps);
    for pause in PAUSES_BEFORE_ASKING_AGAIN {
        if suspects.is_empty() {
            break;
        }
        bar.set_message("asking again");
        tokio::time::sleep(pause).await;
        try_join_all(dumps.iter_mut().map(|dump| read(dump, Some(&suspects), &bar))).await?;
        suspects.retain(|subject| subject.is_disputed(&dumps));
    }
    Ok(Report::new(&dumps, suspects))
}

/// With `suspects`, no other topic is read.
async fn read(
    dump: &mut ServerDump,
    suspects: Option<&[Subject]>,
    bar: &ProgressBar,
) -> Result<(), client::Error> {
    dump.read_tables().await?;
    let topics = match suspects {
        Some(suspects) => {
            let topics = suspects.iter().filter(|subject| subject.kind == Kind::Topic);
            topics.map(|topic| topic.name.clone()).collect()
        }
        None => dump.list_topics().await?,
    };
    bar.inc_length(topics.len() as u64);
    dump.read_routes(topics, || bar.inc(1)).await
}

//! `diff`: whether name servers agree.

mod difference;
mod report;

use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::try_join_all;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::difference::{Kind, Subject};
use self::report::Report;
use super::servers::{Outcome, Servers};
use crate::client::{self, ServerDump};

const DIFFERENT: u8 = 1;

/// A broker tells each server separately, so a change reaches them at slightly different times.
const PAUSES_BEFORE_ASKING_AGAIN: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(1500)];

pub(super) async fn run(servers: &Servers) -> Outcome<ExitCode> {
    let report = compare(servers).await?;
    servers.print(&report, Report::to_string)?;
    Ok(if report.same { 0 } else { DIFFERENT }.into())
}

async fn compare(servers: &Servers) -> Outcome<Report> {
    let addresses = servers.addresses().await?;
    if addresses.len() < 2 {
        return Err(
            "diff needs two name servers or more; quote the list, as in -n 'host1:9876;host2:9876'".into()
        );
    }
    let remoting = servers.options.remoting()?;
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

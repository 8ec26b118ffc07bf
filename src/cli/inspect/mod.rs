//! `route`, `clusters` and `topics`: what a name server knows, without a JVM.

mod tables;

use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use serde::Serialize;

use super::COULD_NOT_ASK;
use super::log::Log;
use super::settings::Overrides;
use crate::client::{self, Client, ClientConfig};

const UNKNOWN_TOPIC: u8 = 1;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the brokers and queues of a topic
    Route {
        /// The topic's name
        topic: String,
        /// Go on, and show each change as it happens
        #[arg(long)]
        watch: bool,
        #[command(flatten)]
        options: Options,
    },
    /// List the brokers of every cluster
    Clusters(Options),
    /// List every topic
    Topics(Options),
}

#[derive(clap::Args)]
pub(super) struct Options {
    /// The name servers, as 'host1:9876;host2:9876' [default: $NAMESRV_ADDR]
    #[arg(short = 'n', long = "namesrvAddr", value_name = "ADDRS")]
    name_servers: Option<String>,
    /// Print standard JSON, on one line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    overrides: Overrides,
}

type Outcome = Result<(), Box<dyn Error>>;

pub(super) fn run(command: Command, log: &Log) -> Result<ExitCode, Box<dyn Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(ask(command, log));
    runtime.shutdown_background(); // A name look-up may still hang.
    let Err(error) = outcome else { return Ok(ExitCode::SUCCESS) };
    // The reader, such as `head`, has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return Ok(ExitCode::SUCCESS);
    }
    log.line(&format!("waypost: {error}"));
    let is_unknown = matches!(error.downcast_ref(), Some(client::Error::UnknownTopic(_)));
    Ok(ExitCode::from(if is_unknown { UNKNOWN_TOPIC } else { COULD_NOT_ASK }))
}

async fn ask(command: Command, log: &Log) -> Outcome {
    match command {
        Command::Route { topic, watch: true, options } => follow(&topic, &options, log).await,
        Command::Route { topic, options, .. } => {
            options.print(&options.client().await?.route(&topic).await?, tables::route)
        }
        Command::Clusters(options) => {
            options.print(&options.client().await?.clusters().await?, tables::clusters)
        }
        Command::Topics(options) => {
            options.print(&options.client().await?.topics().await?, |topics| tables::topics(topics))
        }
    }
}

/// Only a failure of the first call ends it. Later ones are logged, so that a watch outlasts an outage.
async fn follow(topic: &str, options: &Options, log: &Log) -> Outcome {
    let mut watch = options.client().await?.watch(topic);
    let mut route = watch.next().await?;
    loop {
        options.print(&route, |route| {
            let table = route.as_ref().map_or_else(|| format!("{topic:?} has no route\n"), tables::route);
            format!("{}\n{table}\n", chrono::Local::now().format("%F %T%.3f"))
        })?;
        route = loop {
            match watch.next().await {
                Ok(changed) => break changed,
                Err(error) => log.line(&format!("waypost: {error}; trying again")),
            }
        };
    }
}

impl Options {
    async fn client(&self) -> Result<Client, Box<dyn Error>> {
        let config = ClientConfig::default().properties(self.overrides.config(None)?);
        Ok(Client::start(config.name_servers(self.name_servers.clone().unwrap_or_default())).await?)
    }

    fn print<T: Serialize>(&self, value: &T, table: impl FnOnce(&T) -> String) -> Outcome {
        let text = if self.json { serde_json::to_string(value)? + "\n" } else { table(value) };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

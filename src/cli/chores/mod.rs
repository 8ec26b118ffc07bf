//! The commands that change name servers, and their counterparts that read. Each goes to every server named.

mod broker_load;
mod kv;
mod routes;
mod settings;
mod wait;

use std::collections::BTreeMap;
use std::process::ExitCode;

use serde::Serialize;

use super::servers::{Answer, Outcome, ServerLink, Servers, UNKNOWN_OUTCOME};
use super::table::sentence;

const SOME_FAILED: u8 = 1;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Stop producers from sending to a broker group, as mqadmin wipeWritePerm does
    Drain {
        /// The group's brokerName
        name: String,
        /// Hold the drain of a group that is down, on servers with holdWipedWritePerm
        #[arg(long)]
        even_if_absent: bool,
        #[command(flatten)]
        wait: wait::Options,
        #[command(flatten)]
        servers: Servers,
    },
    /// Let producers send to a broker group again. Each topic gets the permission that was registered
    Undrain {
        /// The group's brokerName
        name: String,
        #[command(flatten)]
        servers: Servers,
    },
    /// Delete a topic's route. A broker that still has the topic brings it back
    DeleteTopic {
        /// The topic's name
        topic: String,
        #[command(flatten)]
        servers: Servers,
    },
    /// Read and change the KV store
    #[command(subcommand)]
    Kv(kv::Command),
    /// Read and change the settings of running servers
    #[command(subcommand)]
    Config(settings::Command),
}

pub(super) async fn run(command: Command) -> Outcome<ExitCode> {
    match command {
        Command::Drain { name, even_if_absent, wait, servers } => {
            let status = routes::drain(&name, even_if_absent, &servers).await?;
            if wait.wait && status == ExitCode::SUCCESS {
                wait::until_idle(&name, &wait, &servers).await
            } else {
                Ok(status)
            }
        }
        Command::Undrain { name, servers } => routes::undrain(&name, &servers).await,
        Command::DeleteTopic { topic, servers } => routes::delete_topic(&topic, &servers).await,
        Command::Kv(command) => kv::run(command).await,
        Command::Config(command) => settings::run(command).await,
    }
}

/// Asks each server and prints its outcome, with its address before each of the `lines` of a result.
async fn on_each<T: Serialize>(
    servers: &Servers,
    lines: impl Fn(&T) -> Vec<String>,
    ask: impl AsyncFn(&ServerLink) -> Outcome<T>,
) -> Outcome<ExitCode> {
    let answers = servers.each(ask).await?;
    servers.print(&answers, |answers| {
        let width = answers.iter().map(|answer| answer.server.len()).max().unwrap_or_default();
        let mut text = String::new();
        for Answer { server, result, error } in answers {
            let failure = error.iter().map(|error| {
                if error.starts_with(UNKNOWN_OUTCOME) { error.clone() } else { format!("failed: {error}") }
            });
            let lines = result.iter().flat_map(&lines).chain(failure);
            text.extend(lines.map(|line| format!("{server:width$}  {}\n", sentence(&line))));
        }
        text
    })?;
    Ok(if answers.iter().any(|answer| answer.error.is_some()) { SOME_FAILED } else { 0 }.into())
}

fn one_line(text: &impl ToString) -> Vec<String> {
    vec![text.to_string()]
}

fn pairs(table: &BTreeMap<String, String>) -> Vec<String> {
    table.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

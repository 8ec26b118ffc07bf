//! The command line. It is public only so that `main.rs` can call it, and is no part of the library's API.

mod bench;
mod chores;
#[cfg(feature = "controller")]
mod controller;
mod diff;
#[cfg(feature = "controller")]
mod export;
mod inspect;
mod log;
mod log_file;
mod serve;
mod servers;
mod settings;
mod table;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use self::log::Log;
use self::servers::{Servers, block_on};

/// Upstream's exit statuses, which scripts may test.
const BAD_FLAG: u8 = 1;
const FAILED: u8 = 255;

/// Commands that ask name servers keep status 1 for an answer, such as an unknown topic or servers that differ.
const COULD_NOT_ASK: u8 = 2;

/// A name server for Apache RocketMQ. With no command it serves, as mqnamesrv does.
#[derive(Parser)]
#[command(name = "waypost", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(flatten)]
    serve: serve::Arguments,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Inspect(inspect::Command),
    #[command(flatten)]
    Chore(chores::Command),
    /// Compare name servers; exits 0 if they agree, 1 if they differ, 2 if one cannot be asked
    Diff(Servers),
    /// Load a name server with made-up brokers and look-ups, and measure it
    Bench(bench::Arguments),
    /// Show and change a group of Controllers
    #[cfg(feature = "controller")]
    #[command(subcommand)]
    Controller(controller::Command),
    /// Save the state of a group of Controllers, Java's or Waypost's, for controllerImportPath
    #[cfg(feature = "controller")]
    ExportController(export::Arguments),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process's arguments name. `trim_memory` makes the allocator return free pages.
pub fn main(trim_memory: fn()) -> ExitCode {
    crate::server::TRIM_MEMORY.get_or_init(|| trim_memory);
    let name = std::env::args_os().nth(1).unwrap_or_default().to_string_lossy().into_owned();
    let asks_name_servers =
        name == "diff" || inspect::Command::has_subcommand(&name) || chores::Command::has_subcommand(&name);
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(help_or_error) => {
            let _ = help_or_error.print();
            // Their 1 says that something was found wrong.
            let failure = if asks_name_servers || name == "controller" { COULD_NOT_ASK } else { BAD_FLAG };
            return ExitCode::from(if help_or_error.use_stderr() { failure } else { 0 });
        }
    };
    // The comings and goings of made-up brokers would bury the progress bar and the result.
    let is_bench = matches!(arguments.command, Some(Command::Bench(_)));
    let level = if is_bench { LevelFilter::WARN } else { LevelFilter::INFO };
    let log = Log::install(level, arguments.serve.log_file.clone());
    let outcome = match arguments.command {
        None => serve::run(&arguments.serve, &log).map(|()| ExitCode::SUCCESS),
        Some(Command::Bench(arguments)) => bench::run(&arguments),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "waypost", &mut script);
            io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS).map_err(Into::into)
        }
        Some(Command::Chore(command)) => block_on(chores::run(command)),
        Some(Command::Diff(arguments)) => block_on(diff::run(&arguments)),
        Some(Command::Inspect(command)) => block_on(inspect::run(command, &log)),
        #[cfg(feature = "controller")]
        Some(Command::Controller(command)) => block_on(controller::run(command)),
        #[cfg(feature = "controller")]
        Some(Command::ExportController(arguments)) => {
            block_on(export::run(&arguments)).map(|()| ExitCode::SUCCESS)
        }
    };
    let status = outcome.unwrap_or_else(|error| {
        log.line(&format!("waypost: {error}"));
        ExitCode::from(if asks_name_servers { COULD_NOT_ASK } else { FAILED })
    });
    log.wait_until_written();
    status
}

//! The command line. It is public only so that `main.rs` can call it, and is no part of the library's API.

mod bench;
mod inspect;
mod log;
mod serve;
mod settings;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::log::Log;

/// Upstream's exit statuses, which scripts may test.
const BAD_FLAG: u8 = 1;
const FAILED: u8 = 255;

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
    /// Load a name server with made-up brokers and look-ups, and measure it
    Bench(bench::Arguments),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(help_or_error) => {
            let _ = help_or_error.print();
            return ExitCode::from(if help_or_error.use_stderr() { BAD_FLAG } else { 0 });
        }
    };
    let log = Log::install();
    let outcome = match arguments.command {
        None => serve::run(&arguments.serve).map(|()| ExitCode::SUCCESS),
        Some(Command::Bench(arguments)) => bench::run(&arguments),
        Some(Command::Inspect(command)) => inspect::run(command, &log),
    };
    let status = outcome.unwrap_or_else(|error| {
        log.line(&format!("waypost: {error}"));
        ExitCode::from(FAILED)
    });
    log.drain();
    status
}

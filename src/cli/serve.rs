//! Serving, with the flags and the output of `mqnamesrv` (`NamesrvStartup`).

use std::io::{self, Write};
use std::path::PathBuf;
use std::{process, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing::{info, warn};

use super::log::Log;
use super::log_file;
use super::servers::Outcome;
use super::settings::Overrides;
use crate::config::Config;
use crate::server::Server;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Arguments {
    /// Read settings from a Java properties file
    #[arg(short = 'c', long = "configFile", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Print every setting and exit
    #[arg(short = 'p', long = "printConfigItem")]
    print: bool,
    /// Accepted and unused, as by mqnamesrv
    #[arg(short = 'n', long = "namesrvAddr", value_name = "IGNORED")]
    _unused: Option<String>,
    /// Unused. The launcher names the Java program here, for scripts that look for it in `ps`
    #[arg(long = "in-place-of", hide = true)]
    _in_place_of: Option<String>,
    /// Also write the log to this file, which is rotated at 50 MiB
    #[arg(long, value_name = "FILE", overrides_with = "log_file")]
    pub log_file: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

pub(super) fn run(arguments: &Arguments, log: &Log) -> Outcome<()> {
    let config = arguments.overrides.config(arguments.file.as_deref())?;
    if let Some(file) = &arguments.file {
        print(&format!("load config properties file OK, {}\n", file.display()));
    }
    if arguments.print {
        print(&config.settings().with_tls_file()?.to_properties());
        return Ok(());
    }
    serve(config, log)
}

fn serve(config: Config, log: &Log) -> Outcome<()> {
    // The JVM does this too, so nobody has had to raise the usual soft limit of 1,024.
    if let Err(cause) = rlimit::increase_nofile_limit(u64::MAX) {
        warn!("cannot raise the limit on open files: {cause}");
    }
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let settings = config.settings().clone();
    let server = Server::start(config)?;

    let (form, host, port) = (settings.serialize_type, &settings.bind_address, server.local_addr().port());
    let boot_line = if settings.controller_only {
        format!("The Controller Server boot success. serializeType={form}\n")
    } else {
        format!("The Name Server boot success. serializeType={form}, address {host}:{port}\n")
    };
    log.line_in_file(boot_line.trim_end());
    if let Some(path) = &settings.boot_log_path
        && let Err(cause) = log_file::append(path, boot_line.as_bytes())
    {
        warn!("cannot write the boot line to {path:?}, so a health check will not find it there: {cause}");
    }
    print(&boot_line);
    if settings.enable_controller_in_namesrv && !settings.controller_only {
        print(&format!("The ControllerManager boot success. serializeType={form}\n"));
    }

    let signal = wait_for_stop(&mut signals);
    info!("stopping on signal {signal}");
    // A second signal cuts a graceful shutdown short. All that was acknowledged is on disk already.
    thread::spawn(move || process::exit(128 + wait_for_stop(&mut signals)));
    server.stop();
    Ok(())
}

/// A terminal that closes, or a tool that asks for a reload, must not take a name server down.
fn wait_for_stop(signals: &mut Signals) -> i32 {
    let mut signals = signals.forever().inspect(|&signal| {
        if signal == SIGHUP {
            warn!("SIGHUP is ignored: change settings with `waypost config set`, and stop with SIGTERM");
        }
    });
    signals.find(|&signal| signal != SIGHUP).unwrap_or(SIGTERM)
}

/// `print!` would panic on a closed pipe, which is no reason to stop serving.
fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

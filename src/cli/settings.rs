//! Where a command's settings come from. Later sources win: the memory limit, the environment, the `-c` file, `-D`.

use std::convert::Infallible;
use std::env;
use std::path::Path;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::config::{Config, ConfigError};

/// The variables that upstream reads, with the key that each stands for.
const ENVIRONMENT: [(&str, &str); 2] =
    [("ROCKETMQ_HOME", "rocketmqHome"), ("ROCKETMQ_SERIALIZE_TYPE", "rocketmq.serialize.type")];

/// The rest is for the routes, the sockets, and the large frames that are read beside the budget.
const MEMORY_PER_BUFFERED_BYTE: u64 = 4;

#[derive(clap::Args)]
pub(super) struct Overrides {
    /// Set any setting, as in -DlistenPort=9877
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = key_and_value)]
    pairs: Vec<(String, String)>,
}

impl Overrides {
    pub(super) fn config(&self, file: Option<&Path>) -> Result<Config, ConfigError> {
        let mut config = Config::default();
        let fitting = memory_limit().map(|bytes| bytes / MEMORY_PER_BUFFERED_BYTE);
        if let Some(bytes) = fitting.filter(|&bytes| bytes < config.settings().max_buffered_bytes as u64) {
            config.set("maxBufferedBytes", &bytes.to_string())?;
        }
        for (variable, key) in ENVIRONMENT {
            if let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) {
                config.set(key, &value.to_string_lossy()).map_err(|error| error.in_variable(variable))?;
            }
        }
        if let Some(file) = file {
            config = config.with_file(file)?;
        }
        for (key, value) in &self.pairs {
            config.set(key, value)?;
        }
        Ok(config)
    }
}

/// That of the process's control group, as a container or systemd sets it. Only Linux has one.
fn memory_limit() -> Option<u64> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[own]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    Some(system.process(own)?.cgroup_limits()?.total_memory)
}

/// As in Java, `-Dkey` alone sets the empty value.
fn key_and_value(text: &str) -> Result<(String, String), Infallible> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    Ok((key.to_owned(), value.to_owned()))
}

//! Where a command's settings come from. Later sources win: the environment, the `-c` file, `-D`.

use std::convert::Infallible;
use std::env;
use std::path::Path;

use crate::config::{Config, ConfigError};

/// The variables that upstream reads, with the key that each stands for.
const ENVIRONMENT: [(&str, &str); 2] =
    [("ROCKETMQ_HOME", "rocketmqHome"), ("ROCKETMQ_SERIALIZE_TYPE", "rocketmq.serialize.type")];

#[derive(clap::Args)]
pub(super) struct Overrides {
    /// Set any setting, as in -DlistenPort=9877
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = key_and_value)]
    pairs: Vec<(String, String)>,
}

impl Overrides {
    pub(super) fn config(&self, file: Option<&Path>) -> Result<Config, ConfigError> {
        let mut config = Config::default();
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

/// As in Java, `-Dkey` alone sets the empty value.
fn key_and_value(text: &str) -> Result<(String, String), Infallible> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    Ok((key.to_owned(), value.to_owned()))
}

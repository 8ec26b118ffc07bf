//! Settings. One table gives their parsing, their defaults, `-p`, requests 318 and 319, and the check of
//! `docs/configuration.md`.

mod allow_list;
mod key;
mod live;
mod load;
mod properties;
mod table;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

pub(crate) use self::allow_list::{AllowList, parse_range};
use self::key::Key;
pub(crate) use self::live::{LiveConfig, SettingsCache, UpdateError};
pub(crate) use self::properties::escape;
pub(crate) use self::table::{Settings, Update};
pub(crate) use self::value::{ControllerType, EngineKind, ListenAddress, Secret, Word};

/// `None` for a key that Waypost has no use for.
pub(crate) fn update_rule(key: &str) -> Option<Update> {
    match Key::find(key)? {
        Key::Setting(row) => Some(row.update),
        _ => None,
    }
}

/// The settings of a server, under the keys that `docs/configuration.md` lists.
///
/// The default is a stock `mqnamesrv`: port 9876 on every address, with its files under `~/namesrv`.
/// Warnings, such as for an unknown key, go to [`tracing`].
///
/// ```
/// let mut config = waypost::Config::default();
/// config.set("bindAddress", "127.0.0.1")?;
/// config.set("listenPort", "0")?;
/// assert!(config.set("listenPort", "any").is_err());
/// # Ok::<(), waypost::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    settings: Settings,
}

/// A file or a value that cannot be read. The message names the file, the line and the key.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(crate) fn in_variable(self, variable: &str) -> Self {
        Self(format!("${variable}: {self}"))
    }
}

impl Config {
    /// Reads a Java properties file, as `mqnamesrv -c` does. `mqadmin updateNamesrvConfig` will edit it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::default().with_file(path.as_ref())
    }

    /// Changes one setting, as `-Dkey=value` does. After an error nothing has changed.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), ConfigError> {
        if let Some(Key::WithoutEffect(name)) = self.settings.apply("", key.trim(), value.trim())? {
            load::warn_without_effect(&[name]);
        }
        Ok(())
    }

    pub(crate) fn with_file(mut self, path: &Path) -> Result<Self, ConfigError> {
        self.settings.apply_file(path, &load::read(path)?)?;
        self.settings.config_store_path = path.to_owned();
        Ok(self)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }
}

impl Settings {
    /// `None`: idle connections stay open.
    pub(crate) fn idle_timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.server_channel_max_idle_time_seconds)).filter(|time| !time.is_zero())
    }

    /// `None`: brokers are not asked, and none is hidden.
    pub(crate) fn silence_limit(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.broker_silence_millis)).filter(|time| !time.is_zero())
    }

    pub(crate) fn runs_controller(&self) -> bool {
        self.enable_controller_in_namesrv || self.controller_only
    }

    pub(crate) fn names_controllers(&self) -> bool {
        self.controller_peers.is_some() || self.controller_type == ControllerType::JRaft
    }

    /// A Controller by itself also follows the keys of upstream's Prometheus exporter.
    pub(crate) fn http_address(&self) -> Option<ListenAddress> {
        let is_prometheus =
            self.metrics_exporter_type.as_ref().is_some_and(|kind| kind.0.eq_ignore_ascii_case("PROM"));
        let host = self.metrics_prom_exporter_host.as_ref().map_or("", |host| &host.0);
        let exporter = (self.controller_only && is_prometheus)
            .then(|| ListenAddress::new(host, self.metrics_prom_exporter_port));
        self.http_listen_address.clone().or(exporter)
    }

    pub(crate) fn frame_timeout(&self) -> Duration {
        Duration::from_secs(self.frame_timeout_seconds)
    }

    /// Unescaped `key=value` lines in key order, as upstream's 319 has them, but without secrets.
    pub(crate) fn to_properties(&self) -> String {
        let mut values: BTreeMap<_, _> = self.without_effect.clone();
        values.extend(table::ROWS.iter().filter_map(|row| Some((row.key, (row.show)(self)?))));
        values.iter().map(|(key, value)| format!("{key}={value}\n")).collect()
    }
}

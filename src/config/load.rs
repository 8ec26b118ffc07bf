//! Settings from files and the command line, with a warning for whatever may not do what its author meant.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use tracing::warn;

use super::key::Key;
use super::properties::{self, Entry};
use super::{ConfigError, Settings};

impl Settings {
    /// These settings, overridden by the file that `tls.config.file` names (`TlsHelper.buildSslContext`).
    pub(crate) fn with_tls_file(&self) -> Result<Self, ConfigError> {
        let mut settings = self.clone();
        let path = &self.tls_config_file;
        if fs::metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            if *path != Self::default().tls_config_file {
                warn!("tls.config.file {path:?} does not exist, and is skipped as on the Java server");
            }
            return Ok(settings);
        }
        let mut entries = read(path)?;
        entries.retain(|Entry { line, key, .. }| {
            let belongs = Key::find(key).map(Key::name).is_none_or(|name| {
                name.starts_with("tls.")
                    && !["tls.server.mode", "tls.enable", "tls.config.file"].contains(&name)
            });
            if !belongs {
                let place = place(path, *line);
                warn!("{place}: {key} is ignored in this file, as on the Java server; set it with -D or -c");
            }
            belongs
        });
        settings.apply_file(path, &entries)?;
        Ok(settings)
    }

    /// Whether that file asks for what [`Self::with_tls_file`] does not take from it.
    pub(crate) fn tls_file_says_enforcing(&self) -> Result<bool, ConfigError> {
        let entries = if self.tls_config_file.exists() { read(&self.tls_config_file)? } else { Vec::new() };
        Ok(entries.iter().any(|entry| {
            Key::find(&entry.key).is_some_and(|key| {
                key.name() == "tls.server.mode"
                    && key.value_in(&entry.value).eq_ignore_ascii_case("enforcing")
            })
        }))
    }

    pub(super) fn apply_file(&mut self, path: &Path, entries: &[Entry]) -> Result<(), ConfigError> {
        let mut without_effect = BTreeSet::new();
        let mut lines_by_key = HashMap::new();
        for Entry { line, key, value } in entries {
            let place = place(path, *line);
            match self.apply(&format!("{place}: "), key, value)? {
                Some(Key::Setting(row)) => {
                    if let Some(earlier) = lines_by_key.insert(row.key, line) {
                        warn!("{place}: {key} is also set on line {earlier}; the later one counts");
                    }
                }
                Some(Key::WithoutEffect(name)) => without_effect.extend([name]),
                None => {}
            }
        }
        warn_without_effect(&Vec::from_iter(without_effect));
        Ok(())
    }

    /// `origin` starts each message. `None`: the key is unknown.
    pub(super) fn apply(&mut self, origin: &str, name: &str, text: &str) -> Result<Option<Key>, ConfigError> {
        let Some(key) = Key::find(name) else {
            warn!("{origin}{}", Key::unknown(name));
            return Ok(None);
        };
        if !Key::names().any(|known| known == name) {
            warn!(
                "{origin}{name} is read as {}, but the Java server ignores a key in another letter case",
                key.name()
            );
        }
        let value = key.value_in(text);
        key.set(self, value).map_err(|cause| ConfigError(format!("{origin}{cause}")))?;
        match key {
            Key::WithoutEffect(_) => {}
            _ if value != text => warn!(
                "{origin}{name} is read as {value:?}, but the Java server ignores a line with a comment after \
                 the value (a switch becomes false); move the comment to a line of its own"
            ),
            _ if (value.contains(" #") || value.starts_with(['"', '\'', '~', '$']))
                && !key.is_secret(self) =>
            {
                warn!(
                    "{origin}{name} is literally {value:?}: as on the Java server, #, quotes, ~ and $ are text"
                );
            }
            _ => {}
        }
        Ok(Some(key))
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Entry>, ConfigError> {
    let bytes =
        fs::read(path).map_err(|cause| ConfigError(format!("cannot read {}: {cause}", path.display())))?;
    properties::parse(&bytes).map_err(|cause| ConfigError(format!("{}: {cause}", place(path, cause.line))))
}

pub(super) fn warn_without_effect(keys: &[&str]) {
    if !keys.is_empty() {
        warn!("these settings of the Java server have no effect in Waypost: {}", keys.join(", "));
    }
}

fn place(path: &Path, line: usize) -> String {
    format!("{}:{line}", path.display())
}

//! The settings of a running server: listing them (319) and changing them (318).

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use arc_swap::{ArcSwap, Cache, Guard};
use parking_lot::Mutex;

use super::key::Key;
use super::{Config, Settings, Update, properties, update_rule};
use crate::util::durable;

/// Far more than all settings together, and little enough that a peer cannot bloat the file.
const MAX_UPDATE_BYTES: usize = 64 * 1024;

#[derive(Debug)]
pub(crate) struct LiveConfig {
    /// What the server runs on. A setting that waits for a restart keeps its first value here.
    effective: ArcSwap<Settings>,
    /// With every update, as upstream's 319 shows them.
    listed: ArcSwap<Settings>,
    /// The name server and the Controller each take updates.
    updating: Mutex<()>,
}

/// Gives the current settings with one plain load. Until then it keeps the last ones alive.
pub(crate) type SettingsCache<'a> = Cache<&'a ArcSwap<Settings>, Arc<Settings>>;

#[derive(Debug)]
pub(crate) struct Updated {
    /// The known keys that the request named. Unknown ones are dropped, as upstream.
    pub keys: Vec<String>,
    /// A warning for each of the first few unknown ones.
    pub unknown: Vec<String>,
    /// Set if the change could not be saved: for the remark and the log.
    pub warning: Option<String>,
}

/// Displays as the remark of the reply.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum UpdateError {
    #[error("Can not update config in black list.")]
    Forbidden,
    #[error("{0}")]
    Invalid(String),
}

impl LiveConfig {
    pub(crate) fn new(config: Config) -> Self {
        let settings = Arc::new(config.settings);
        Self { effective: Arc::clone(&settings).into(), listed: settings.into(), updating: Mutex::default() }
    }

    pub(crate) fn current(&self) -> Guard<Arc<Settings>> {
        self.effective.load()
    }

    pub(crate) fn cache(&self) -> SettingsCache<'_> {
        Cache::new(&self.effective)
    }

    pub(crate) fn to_properties(&self) -> String {
        self.listed.load().to_properties()
    }

    /// Applies all of `body` or none of it. It blocks on the disk.
    pub(crate) fn update(&self, body: &[u8]) -> Result<Updated, UpdateError> {
        let _turn = self.updating.lock();
        if body.len() > MAX_UPDATE_BYTES {
            return Err(UpdateError::Invalid(format!("an update may have at most {MAX_UPDATE_BYTES} bytes")));
        }
        let entries =
            properties::parse(body).map_err(|_| UpdateError::Invalid("string2Properties error".into()))?;
        let (mut listed, mut effective) =
            (Settings::clone(&self.listed.load()), Settings::clone(&self.current()));
        if entries.iter().any(|entry| is_forbidden(&listed, &entry.key)) {
            return Err(UpdateError::Forbidden);
        }
        let mut changes = BTreeMap::new();
        for entry in &entries {
            let Some(key) = Key::find(&entry.key) else { continue };
            if !key.is_secret(&listed) {
                let value = key.value_in(&entry.value);
                key.set(&mut listed, value).map_err(UpdateError::Invalid)?;
                if matches!(key, Key::Setting(row) if row.update == Update::Now) {
                    key.set(&mut effective, value).map_err(UpdateError::Invalid)?;
                }
                changes.insert(key.name(), (key, value));
            }
        }
        let has_peers = listed.namesrv_addr.is_some() || listed.namesrv_domain.is_some();
        if listed.cluster_test && !effective.cluster_test && !has_peers {
            let remark = "with clusterTest, the next start would need rocketmq.namesrv.addr or rocketmq.namesrv.domain";
            return Err(UpdateError::Invalid(remark.to_owned()));
        }
        let keys: Vec<String> = changes.keys().map(ToString::to_string).collect();
        let unknown = entries.iter().filter(|entry| Key::find(&entry.key).is_none());
        let unknown = unknown.take(5).map(|entry| Key::unknown(&entry.key)).collect();
        if keys.is_empty() {
            return Ok(Updated { keys, unknown, warning: None });
        }
        let path = listed.config_store_path.display();
        let warning = save(&listed.config_store_path, changes.into_values()).err().map(|cause| {
            format!("applied in memory, but will not survive a restart: cannot write {path}: {cause}")
        });
        self.listed.store(Arc::new(listed));
        self.effective.store(Arc::new(effective));
        Ok(Updated { keys, unknown, warning })
    }
}

fn is_forbidden(settings: &Settings, name: &str) -> bool {
    let canonical = |name| Key::find(name).map_or(name, |key| key.name());
    name.starts_with("tls.")
        || update_rule(name) == Some(Update::Refused)
        || settings.config_black_list.split(';').any(|listed| canonical(listed.trim()) == canonical(name))
}

/// The file is read afresh, since someone may have edited it after the start, or another server may share it.
fn save<'a>(path: &Path, changes: impl Iterator<Item = (Key, &'a str)>) -> Result<(), Box<dyn Error>> {
    let _lock = durable::lock(path)?;
    let previous = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        content => Some(content?),
    };
    let mut next = previous.clone().unwrap_or_default();
    for (key, value) in changes {
        next = properties::assign(&next, key, value)?;
    }
    Ok(durable::replace(path, previous.as_deref(), &next)?)
}

//! The file in which `holdWipedWritePerm` keeps the names of drained groups.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};

use crate::config::LiveConfig;
use crate::kv::{self, Entry, Ledger};
use crate::net::Peer;
use crate::routes::PermEdit;
use crate::util::{durable, unix_millis};
use crate::wire::state::{DrainChange, DrainChanges};

const FORMAT_VERSION: u32 = 1;

/// A lifted drain is remembered, so that a peer that missed the lifting cannot bring it back.
const MAX_LIFTED: usize = 1000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DrainsFile {
    format_version: u32,
    /// This alone says which drains are held. Release 0.1.0 knows only this field and `format_version`.
    broker_names: BTreeSet<String>,
    #[serde(default)]
    changes: DrainChanges,
}

/// The one field that every version of the file has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FormatVersion {
    format_version: u32,
}

pub struct HeldDrains {
    path: PathBuf,
    config: Arc<LiveConfig>,
    changes: ArcSwap<DrainChanges>,
}

impl HeldDrains {
    /// Reads nothing unless drains are held, and creates nothing until the first change.
    pub fn open(config: &Arc<LiveConfig>) -> Result<Self, String> {
        let settings = config.current();
        let path = settings.kv_config_path.with_extension("drains.json");
        let changes = if settings.hold_wiped_write_perm { read(&path) } else { Ok(None) };
        let changes =
            changes.map_err(|cause| format!("cannot read the held drains in {}: {cause}", path.display()))?;
        Ok(Self {
            path,
            config: Arc::clone(config),
            changes: ArcSwap::from_pointee(changes.unwrap_or_default()),
        })
    }

    pub fn names(&self) -> BTreeSet<String> {
        held(&self.changes.load())
    }

    pub fn changes(&self) -> DrainChanges {
        DrainChanges::clone(&self.changes.load())
    }

    /// Blocks until the change is on disk. After an error nothing has changed.
    pub fn record(&self, name: &str, edit: PermEdit, peer: Peer) -> Result<(), String> {
        let (held, by) = (edit == PermEdit::WipeWrite, Some(peer.socket.ip().to_string()));
        let unix_millis = Some(kv::next_time(
            unix_millis(),
            self.changes.load().get(name).and_then(|last| last.unix_millis),
        ));
        let new = DrainChanges::from([(name.to_owned(), DrainChange { held, by, unix_millis })]);
        self.save(&new)?;
        self.changes.store(with(self.changes(), &new).into());
        Ok(())
    }

    /// Adds to what the file has by now, since another server may share it.
    fn save(&self, new: &DrainChanges) -> Result<(), String> {
        let save = || -> Result<(), Box<dyn Error>> {
            let _lock = durable::lock(&self.path)?;
            let stored = read(&self.path)?.unwrap_or_else(|| self.changes());
            let (most, changes) =
                (self.config.current().max_brokers.max(held(&stored).len()), with(stored, new));
            let content =
                DrainsFile { format_version: FORMAT_VERSION, broker_names: held(&changes), changes };
            if content.broker_names.len() > most {
                return Err("more drains would be held than maxBrokers".into());
            }
            Ok(durable::replace(
                &self.path,
                None,
                (serde_json::to_string_pretty(&content)? + "\n").as_bytes(),
            )?)
        };
        save().map_err(|cause| format!("cannot write {}: {cause}", self.path.display()))
    }
}

/// A held drain is an entry with an empty value under its broker name, and a lifted one is a deletion.
impl Ledger for HeldDrains {
    fn digest(&self) -> u64 {
        kv::digest(self.changes.load().iter().map(to_entry))
    }

    fn page(&self, from: usize) -> (Vec<Entry>, Option<usize>) {
        kv::page(self.changes.load().iter().skip(from).map(to_entry), from)
    }

    fn entry(&self, _namespace: &str, name: &str) -> Option<Entry> {
        self.changes.load().get_key_value(name).map(to_entry)
    }

    /// They count even if they cannot be saved, since the peer has them on its disk.
    fn store(&self, entries: &[Entry]) -> Result<(), String> {
        let to_change = |Entry { key, value, unix_millis, by, .. }: Entry| {
            (key, DrainChange { held: value.is_some(), by, unix_millis })
        };
        let new = entries.iter().cloned().map(to_change).collect();
        self.changes.store(with(self.changes(), &new).into());
        self.save(&new).or_else(|cause| {
            tracing::warn!("a peer's change of the held drains will not outlast a restart: {cause}");
            Ok(())
        })
    }
}

pub fn to_entry((name, DrainChange { held, by, unix_millis }): (&String, &DrainChange)) -> Entry {
    let (key, value) = (name.clone(), held.then(String::new));
    Entry { namespace: String::new(), key, value, unix_millis: *unix_millis, by: by.clone() }
}

fn with(mut changes: DrainChanges, new: &DrainChanges) -> DrainChanges {
    changes.extend(new.clone());
    kv::forget_oldest(&mut changes, MAX_LIFTED, |change| (!change.held).then_some(change.unix_millis));
    changes
}

fn held(changes: &DrainChanges) -> BTreeSet<String> {
    changes.iter().filter(|(_, change)| change.held).map(|(name, _)| name.clone()).collect()
}

/// `None` if there is no file.
fn read(path: &Path) -> Result<Option<DrainChanges>, Box<dyn Error>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let version = serde_json::from_str::<FormatVersion>(&text)?.format_version;
    if version != FORMAT_VERSION {
        return Err(format!("it has formatVersion {version}, and this release reads {FORMAT_VERSION}").into());
    }
    let DrainsFile { broker_names, mut changes, .. } = serde_json::from_str(&text)?;
    changes.retain(|name, change| change.held == broker_names.contains(name));
    for name in broker_names {
        changes.entry(name).or_insert(DrainChange { held: true, by: None, unix_millis: None });
    }
    Ok(Some(changes))
}

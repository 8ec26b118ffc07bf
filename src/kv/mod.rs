//! The KV store, and the rule by which peers agree on its entries and on held drains.
//!
//! Readers load an immutable table. A write copies the namespace that it touches, saves the whole table, and
//! publishes it only then, so nobody reads a value that a crash could take back.
//!
//! Servers of one user share the default file. So a write edits what the file has by then, and each server goes on
//! showing only what it started with and what it was told.

mod file;
mod ledger;
mod order_config;
#[cfg(test)]
mod tests;
mod times;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) use self::ledger::{Entry, Ledger, digest, forget_oldest, next_time, page};
pub(crate) use self::order_config::check_order_config;
use self::times::Times;
use crate::util::{durable, unix_millis};

#[derive(Debug, thiserror::Error)]
pub(crate) enum KvError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{} is damaged: {cause}. It was left as it is: repair it, or replace it with a backup", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("the KV store would grow to {bytes} bytes, which is more than maxKvBytes ({max_bytes})")]
    Full { bytes: usize, max_bytes: usize },
}

/// Two that share their pointer compare as equal at once.
pub(crate) type Namespace = Arc<BTreeMap<String, String>>;

/// Every namespace at one moment. It serializes as upstream's `kvConfig.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a configTable")]
pub(crate) struct KvTable {
    #[serde(rename = "configTable", default)]
    namespaces: BTreeMap<String, Namespace>,
}

impl KvTable {
    pub(crate) fn get(&self, namespace: &str, key: &str) -> Option<&str> {
        self.namespace(namespace)?.get(key).map(String::as_str)
    }

    /// A namespace goes on existing after its last key is deleted, as upstream.
    pub(crate) fn namespace(&self, namespace: &str) -> Option<&Namespace> {
        self.namespaces.get(namespace)
    }

    fn with(&self, entries: &[Entry]) -> Self {
        let mut next = self.clone();
        for Entry { namespace, key, value, .. } in entries {
            if let Some(value) = value {
                Arc::make_mut(next.namespaces.entry(namespace.clone()).or_default())
                    .insert(key.clone(), value.clone());
            } else if let Some(values) = next.namespaces.get_mut(namespace) {
                Arc::make_mut(values).remove(key);
            }
        }
        next
    }
}

#[derive(Debug)]
pub(crate) struct KvStore {
    path: PathBuf,
    max_bytes: usize,
    table: ArcSwap<KvTable>,
    /// When each key was last changed. It is locked while `table` is replaced, so that the two can be read together.
    times: Mutex<Times>,
    digest: AtomicU64,
    /// Counts the writes that `table` shows.
    version: AtomicU64,
    /// Held by the one writer. A write can fail after its rename, so the next must save even if it changes nothing.
    file_in_doubt: Mutex<bool>,
}

impl KvStore {
    /// Creates nothing until the first write. A file larger than `max_bytes` is served, but cannot grow.
    pub(crate) fn open(path: &Path, max_bytes: usize) -> Result<Self, KvError> {
        let table = file::load(path)?;
        let times = Times::load(path)?.fitted_to(&table, path);
        Ok(Self {
            path: path.to_owned(),
            max_bytes,
            digest: AtomicU64::new(ledger::digest(times.entries(&table, 0))),
            table: ArcSwap::from_pointee(table),
            times: Mutex::new(times),
            version: AtomicU64::new(0),
            file_in_doubt: Mutex::new(false),
        })
    }

    pub(crate) fn table(&self) -> Guard<Arc<KvTable>> {
        self.table.load()
    }

    /// A namespace, after a number that differs whenever it may have changed.
    pub(crate) fn versioned(&self, namespace: &str) -> (u64, Option<Namespace>) {
        (self.version.load(SeqCst), self.table().namespace(namespace).cloned())
    }

    /// Blocks until the value is on disk. After an error nothing has changed.
    pub(crate) fn put(&self, namespace: &str, key: &str, value: &str) -> Result<(), KvError> {
        self.change(namespace, key, Some(value))
    }

    /// Blocks like [`Self::put`]. Deleting what is not there succeeds.
    pub(crate) fn delete(&self, namespace: &str, key: &str) -> Result<(), KvError> {
        self.change(namespace, key, None)
    }

    fn change(&self, namespace: &str, key: &str, value: Option<&str>) -> Result<(), KvError> {
        let unix_millis =
            Some(next_time(unix_millis(), self.entry(namespace, key).and_then(|last| last.unix_millis)));
        let (namespace, key, value) = (namespace.to_owned(), key.to_owned(), value.map(str::to_owned));
        self.write(&[Entry { namespace, key, value, unix_millis, by: None }])
    }

    fn write(&self, entries: &[Entry]) -> Result<(), KvError> {
        let mut file_in_doubt = self.file_in_doubt.lock();
        let cannot_write = |cause| KvError::Write { path: self.path.clone(), cause };
        let (shown, _lock) = (self.table.load_full(), durable::lock(&self.path).map_err(cannot_write)?);
        // A file that someone has deleted or emptied is written anew.
        let on_disk = Some(file::load(&self.path)?).filter(|table| !table.namespaces.is_empty());
        let stored = on_disk.as_ref().unwrap_or(&shown);
        let (next_shown, next_stored) = (shown.with(entries), stored.with(entries));
        let (old, new) = (file::encode(stored), file::encode(&next_stored));
        if new.len() > self.max_bytes.max(old.len()) {
            return Err(KvError::Full { bytes: new.len(), max_bytes: self.max_bytes });
        }
        let times = self.times.lock().clone().with(entries);
        times.save(&next_stored, &self.path)?;
        if next_shown != *shown || next_stored != *stored || *file_in_doubt {
            let previous = (!stored.namespaces.is_empty()).then_some(old.as_slice());
            let outcome = durable::replace(&self.path, previous, &new);
            *file_in_doubt = outcome.is_err();
            outcome.map_err(cannot_write)?;
        }
        let (digest, mut held) = (ledger::digest(times.entries(&next_shown, 0)), self.times.lock());
        *held = times;
        self.table.store(Arc::new(next_shown));
        self.digest.store(digest, SeqCst);
        self.version.fetch_add(1, SeqCst);
        Ok(())
    }
}

impl Ledger for KvStore {
    fn digest(&self) -> u64 {
        self.digest.load(SeqCst)
    }

    fn page(&self, from: usize) -> (Vec<Entry>, Option<usize>) {
        let times = self.times.lock();
        ledger::page(times.entries(&self.table(), from), from)
    }

    fn entry(&self, namespace: &str, key: &str) -> Option<Entry> {
        let times = self.times.lock();
        times.entry(&self.table(), namespace, key)
    }

    fn store(&self, entries: &[Entry]) -> Result<(), String> {
        self.write(entries).map_err(|error| error.to_string())
    }
}

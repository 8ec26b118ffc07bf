//! A store's content as plain bytes, and the disk that keeps it.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format::encode;

/// Every value is JSON. Compaction keeps the log short, so all of it fits in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    /// The entries, by index.
    pub log: BTreeMap<u64, Vec<u8>>,
    /// Everything else, by name.
    pub values: BTreeMap<String, Vec<u8>>,
}

pub enum Change {
    Put(&'static str, Vec<u8>),
    Append(u64, Vec<u8>),
    RemoveEntries(RangeInclusive<u64>),
}

pub trait Disk: Send + Sync {
    /// Makes all of the changes or none, and syncs them.
    fn write(&self, changes: Arc<[Change]>) -> BoxFuture<'_, io::Result<()>>;
}

impl Change {
    pub fn put(name: &'static str, value: &impl Serialize) -> Self {
        Self::Put(name, encode(value))
    }
}

impl Rows {
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> serde_json::Result<Option<T>> {
        self.values.get(name).map(|json| serde_json::from_slice(json)).transpose()
    }

    pub fn apply(&mut self, changes: &[Change]) {
        for change in changes {
            match change {
                Change::Put(name, json) => drop(self.values.insert((*name).to_owned(), json.clone())),
                Change::Append(index, json) => drop(self.log.insert(*index, json.clone())),
                Change::RemoveEntries(range) => self.log.retain(|index, _| !range.contains(index)),
            }
        }
    }
}

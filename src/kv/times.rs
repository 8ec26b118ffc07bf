//! When each KV entry was last changed or deleted. It is a file of its own, so that the KV file stays upstream's.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::{Entry, KvError, KvTable, file, forget_oldest};
use crate::util::durable;

const FORMAT_VERSION: u32 = 1;
const MAX_DELETIONS: usize = 10_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TimesFile {
    format_version: u32,
    #[serde(default)]
    changes: Vec<(String, String, Change)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    unix_millis: u64,
    /// Of the value, which tells whether the KV file has been edited since. `None` for a deletion.
    crc32: Option<u32>,
}

/// By namespace and key.
#[derive(Clone, Debug, Default)]
pub(super) struct Times(BTreeMap<(String, String), Change>);

impl Times {
    pub fn load(kv_path: &Path) -> Result<Self, KvError> {
        let path = path_beside(kv_path);
        let damaged = |cause| KvError::Damaged { path: path.clone(), cause };
        let file: TimesFile = match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            Err(cause) => return Err(KvError::Read { path, cause }),
        };
        if file.format_version != FORMAT_VERSION {
            let version = file.format_version;
            return Err(damaged(format!(
                "it has formatVersion {version}, and this release reads {FORMAT_VERSION}"
            )));
        }
        Ok(Self(
            file.changes.into_iter().map(|(namespace, key, change)| ((namespace, key), change)).collect(),
        ))
    }

    /// An entry that another program has changed takes the time of the KV file. If that file is lost or cut off, or is
    /// the older one since a write was interrupted, the entry has no time, and so overrules nothing.
    pub fn fitted_to(mut self, table: &KvTable, kv_path: &Path) -> Self {
        let modified =
            |path: &Path| fs::metadata(path).ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
        let own = modified(&path_beside(kv_path));
        let is_edit =
            |time: &_| Some(*time) >= own && !table.namespaces.is_empty() && file::is_whole(kv_path);
        let modified = modified(kv_path).filter(|time| !self.0.is_empty() && is_edit(time));
        self.0.retain(|(namespace, key), change| {
            let crc32 = checksum(table.get(namespace, key));
            match modified {
                _ if crc32 == change.crc32 => {}
                Some(time) => *change = Change { unix_millis: time.as_millis() as u64, crc32 },
                None => return false,
            }
            true
        });
        self
    }

    pub fn with(mut self, entries: &[Entry]) -> Self {
        for Entry { namespace, key, value, unix_millis, .. } in entries {
            let change =
                unix_millis.map(|unix_millis| Change { unix_millis, crc32: checksum(value.as_deref()) });
            self.0.extend(change.map(|change| ((namespace.clone(), key.clone()), change)));
        }
        forget_oldest(&mut self.0, MAX_DELETIONS, |change| {
            change.crc32.is_none().then_some(change.unix_millis)
        });
        self
    }

    /// Keeps the later changes that the file has by now, since another server may share it. One that `table`
    /// does not bear out was lost with its value, and would pass for an edit at the next start.
    pub fn save(&self, table: &KvTable, kv_path: &Path) -> Result<(), KvError> {
        let mut stored = Self::load(kv_path)?;
        stored.0.retain(|key, theirs| self.0.get(key).is_none_or(|own| own.unix_millis < theirs.unix_millis));
        stored.0.retain(|(namespace, key), theirs| theirs.crc32 == checksum(table.get(namespace, key)));
        let all = Self(self.0.clone().into_iter().chain(stored.0).collect()).with(&[]);
        let changes = all.0.into_iter().map(|((namespace, key), change)| (namespace, key, change)).collect();
        let content =
            serde_json::to_vec(&TimesFile { format_version: FORMAT_VERSION, changes }).expect("it is text");
        let path = path_beside(kv_path);
        durable::replace(&path, None, &content).map_err(|cause| KvError::Write { path, cause })
    }

    pub fn entry(&self, table: &KvTable, namespace: &str, key: &str) -> Option<Entry> {
        let (value, name) =
            (table.get(namespace, key).map(str::to_owned), (namespace.to_owned(), key.to_owned()));
        let unix_millis = self.0.get(&name).map(|change| change.unix_millis);
        let is_known = value.is_some() || unix_millis.is_some();
        is_known.then_some(Entry { namespace: name.0, key: name.1, value, unix_millis, by: None })
    }

    /// From this position on: the values, and then the deletions.
    pub fn entries<'a>(&'a self, table: &'a KvTable, from: usize) -> impl Iterator<Item = Entry> {
        let values = table
            .namespaces
            .iter()
            .flat_map(|(namespace, values)| values.keys().map(move |key| (namespace, key)));
        let deletions = self.0.iter().filter(|(_, change)| change.crc32.is_none());
        let keys = values.chain(deletions.map(|((namespace, key), _)| (namespace, key)));
        keys.skip(from).filter_map(|(namespace, key)| self.entry(table, namespace, key))
    }
}

fn path_beside(kv_path: &Path) -> PathBuf {
    kv_path.with_extension("times.json")
}

fn checksum(value: Option<&str>) -> Option<u32> {
    value.map(|value| crc32fast::hash(value.as_bytes()))
}

//! How peers agree on KV entries and on held drains: the later change wins, and a deletion is a change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::wire::page;

/// About what an entry takes in JSON, beside its texts.
const ENTRY_BYTES: usize = 100;

/// The last change of one key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub namespace: String,
    pub key: String,
    /// `None` once it is deleted.
    pub value: Option<String>,
    /// Unknown for what the Java server or an earlier release wrote. Any known time is later.
    pub unix_millis: Option<u64>,
    pub by: Option<String>,
}

/// A table that peers keep alike. Only one thread at a time may change it.
pub(crate) trait Ledger {
    /// Equal on servers that have the same entries.
    fn digest(&self) -> u64;

    /// Some entries from this position on, and the position of the next.
    fn page(&self, from: usize) -> (Vec<Entry>, Option<usize>);

    fn entry(&self, namespace: &str, key: &str) -> Option<Entry>;

    /// Blocks until they are on disk.
    fn store(&self, entries: &[Entry]) -> Result<(), String>;

    /// Takes a peer's later entries. Gives those, and the ones that differ with no time on either side.
    fn adopt(&self, theirs: Vec<Entry>) -> Result<(Vec<Entry>, Vec<Entry>), String> {
        let (mut later, mut disputed) = (Vec::new(), Vec::new());
        for entry in theirs {
            match self.entry(&entry.namespace, &entry.key) {
                Some(own) if own.unix_millis.or(entry.unix_millis).is_none() => {
                    disputed.extend((own.value != entry.value).then_some(entry));
                }
                // Of two changes in one millisecond, every server takes the same.
                Some(own) if (own.unix_millis, &own.value) >= (entry.unix_millis, &entry.value) => {}
                _ => later.push(entry),
            }
        }
        if !later.is_empty() {
            self.store(&later)?;
        }
        Ok((later, disputed))
    }
}

/// The time for a change. It is after the one that it replaces, even if that came from a clock that runs ahead.
pub(crate) fn next_time(now: u64, last: Option<u64>) -> u64 {
    now.max(last.map_or(0, |last| last.saturating_add(1)))
}

pub(crate) fn digest(entries: impl Iterator<Item = Entry>) -> u64 {
    let hash =
        |entry| XxHash3_64::oneshot(&serde_json::to_vec(&Entry { by: None, ..entry }).expect("it is text"));
    entries.map(hash).fold(0, u64::wrapping_add)
}

/// [`Ledger::page`], given the entries from that position on.
pub(crate) fn page(mut entries: impl Iterator<Item = Entry>, from: usize) -> (Vec<Entry>, Option<usize>) {
    let (mut taken, mut bytes) = (Vec::new(), 0);
    while bytes < page::BYTES
        && let Some(entry) = entries.next()
    {
        bytes += ENTRY_BYTES
            + entry.namespace.len()
            + entry.key.len()
            + entry.value.as_ref().map_or(0, String::len);
        taken.push(entry);
    }
    let next = entries.next().map(|_| from + taken.len());
    (taken, next)
}

/// Keeps the latest `most` deletions. They keep a peer that missed one from bringing the entry back.
pub(crate) fn forget_oldest<K: Ord + Clone, V, T: Ord>(
    table: &mut BTreeMap<K, V>,
    most: usize,
    deleted_at: impl Fn(&V) -> Option<T>,
) {
    let deletions =
        BTreeSet::from_iter(table.iter().filter_map(|(key, last)| Some((deleted_at(last)?, key.clone()))));
    deletions.iter().rev().skip(most).for_each(|(_, key)| drop(table.remove(key)));
}

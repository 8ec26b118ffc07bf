//! The latest changes with their causes, for the status page. Each is also a line of the log.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;
use serde::Serialize;

use crate::util::unix_millis;
use crate::wire::state::PastEvent;

const CAPACITY: usize = 500;
const MESSAGE_BYTES: usize = 4096;

/// Logs a change as `throttled!` does, and keeps it in a [`Journal`].
macro_rules! record_change {
    ($journal:expr, $level:ident, $kind:expr, $($line:tt)+) => {{
        let message = $crate::server::journal::abridged(format!($($line)+));
        $crate::util::throttled!($level, "{message}");
        $journal.add($kind, message);
    }};
}
pub(crate) use record_change;

/// A message may quote any number of names that peers chose.
pub fn abridged(message: String) -> String {
    if message.len() <= MESSAGE_BYTES {
        return message;
    }
    format!("{}...", &message[..message.floor_char_boundary(MESSAGE_BYTES)])
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ChangeKind {
    Joined,
    Left,
    Expired,
    Outranked,
    NameClash,
    Drained,
    Undrained,
    DrainUndone,
    TopicRegistered,
    TopicDeleted,
    TopicReturned,
    WarmStart,
    #[cfg(feature = "controller")]
    Election,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JournalEntry {
    unix_millis: u64,
    kind: ChangeKind,
    message: String,
}

#[derive(Default)]
pub struct Journal(Mutex<VecDeque<JournalEntry>>);

impl Journal {
    pub fn add(&self, kind: ChangeKind, message: String) {
        let mut entries = self.0.lock();
        if entries.len() == CAPACITY {
            // The commonest kind gives way, so that a fleet that joins does not push out the one line that matters.
            let mut counts = BTreeMap::<ChangeKind, usize>::new();
            entries.iter().for_each(|entry| *counts.entry(entry.kind).or_default() += 1);
            let commonest = counts.into_iter().max_by_key(|&(_, count)| count).map(|(kind, _)| kind);
            entries
                .iter()
                .rposition(|entry| Some(entry.kind) == commonest)
                .map(|oldest| entries.remove(oldest));
        }
        entries.push_front(JournalEntry { unix_millis: unix_millis(), kind, message });
    }

    pub fn latest(&self, kind: ChangeKind, words: &str) -> Option<PastEvent> {
        let entries = self.0.lock();
        let entry = entries.iter().find(|entry| entry.kind == kind && entry.message.contains(words))?;
        Some(PastEvent { unix_millis: entry.unix_millis, message: entry.message.clone() })
    }

    /// For the Controller, which knows nothing of the name server.
    #[cfg(feature = "controller")]
    pub fn election_log(self: &std::sync::Arc<Self>) -> Box<dyn Fn(String) + Send + Sync> {
        let journal = self.clone();
        Box::new(move |line| record_change!(journal, INFO, ChangeKind::Election, "{line}"))
    }

    pub fn newest_first(&self) -> VecDeque<JournalEntry> {
        self.0.lock().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_kind_pushes_out_only_its_own() {
        let journal = Journal::default();
        journal.add(ChangeKind::Expired, "the one".into());
        (0..2 * CAPACITY).for_each(|number| journal.add(ChangeKind::Joined, number.to_string()));
        let entries = journal.newest_first();
        assert_eq!(
            (entries.len(), &*entries[0].message, &*entries[CAPACITY - 1].message),
            (CAPACITY, "999", "the one")
        );
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(abridged("主".repeat(5000)), "主".repeat(1365) + "...");
        assert_eq!(abridged("short".into()), "short");
    }
}

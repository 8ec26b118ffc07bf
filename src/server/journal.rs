//! The latest changes with their causes, for the status page. Each is also a line of the log.

use std::collections::VecDeque;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;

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

#[derive(Clone, Copy, Serialize)]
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
        let unix_millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let mut entries = self.0.lock();
        entries.truncate(CAPACITY - 1);
        entries.push_front(JournalEntry { unix_millis, kind, message });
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
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(abridged("主".repeat(5000)), "主".repeat(1365) + "...");
        assert_eq!(abridged("short".into()), "short");
    }
}

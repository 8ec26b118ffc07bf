//! Which routes may have changed, for those who watch them.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use foldhash::quality::RandomState;
use parking_lot::Mutex;

/// Changes pile up while nobody watches, so beyond this many they stand for all routes.
const MAX_NAMES: usize = 65_536;

/// Randomly keyed, since peers choose the names.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// Stands for a topic or a group, and costs the writer no allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameHash(u64);

impl NameHash {
    pub fn of_topic(name: impl AsRef<[u8]>) -> Self {
        Self(HASHER.hash_one(name.as_ref()))
    }

    pub fn of_group(name: &str) -> Self {
        Self(!HASHER.hash_one(name))
    }
}

#[derive(Debug)]
pub enum Changes {
    /// The routes of these topics, and of all topics that these groups had.
    Named(Vec<NameHash>),
    Everything,
}

impl Default for Changes {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

impl Changes {
    pub(super) fn note_group(&mut self, name: &str) {
        self.push(|| NameHash::of_group(name));
    }

    #[inline]
    pub fn note_topic(&mut self, topic: impl AsRef<[u8]>) {
        self.push(|| NameHash::of_topic(topic));
    }

    #[inline]
    fn push(&mut self, name: impl FnOnce() -> NameHash) {
        match self {
            Self::Named(names) if names.len() < MAX_NAMES => names.push(name()),
            _ => *self = Self::Everything,
        }
    }
}

/// What readers can see and the watcher has not taken yet. Clones share it.
#[derive(Clone, Default)]
pub struct ChangeLog(Arc<Mutex<Changes>>);

impl ChangeLog {
    pub fn take(&self) -> Changes {
        std::mem::take(&mut self.0.lock())
    }

    pub(super) fn append(&self, changes: Changes) {
        match (&mut *self.0.lock(), changes) {
            (Changes::Named(held), Changes::Named(new)) if held.len() + new.len() <= MAX_NAMES => {
                held.extend(new)
            }
            (held, _) => *held = Changes::Everything,
        }
    }
}

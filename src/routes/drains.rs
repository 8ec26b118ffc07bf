//! Groups whose write permission an admin has wiped. Upstream forgets that at the group's next change of topics.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::routes::store::Edit;
use crate::routes::{Event, PermEdit};
use crate::wire::state::Drain;

/// A group that never returns stays listed, so the drains that are not held need a bound.
const MAX_WIPED: usize = 65_536;

/// By broker name. Clones share the table: the writer changes it, and the status page reads it.
#[derive(Clone, Default)]
pub struct Drains(Arc<Mutex<BTreeMap<String, Drain>>>);

impl Drains {
    pub fn list(&self) -> BTreeMap<String, Drain> {
        self.0.lock().clone()
    }

    /// Lasts until write permission is added. It does not wipe the topics that the group has already.
    pub fn hold(&self, name: &str) {
        self.0.lock().insert(name.to_owned(), Drain::Held);
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.lock().contains_key(name)
    }

    pub fn is_held(&self, name: &str) -> bool {
        self.0.lock().get(name) == Some(&Drain::Held)
    }

    pub fn record(&self, name: &str, edit: PermEdit, topic_count: usize) {
        let mut table = self.0.lock();
        match edit {
            PermEdit::AddWrite | PermEdit::Restore => drop(table.remove(name)),
            PermEdit::WipeWrite if topic_count > 0 && table.len() < MAX_WIPED => {
                table.entry(name.to_owned()).or_insert(Drain::Wiped);
            }
            PermEdit::WipeWrite => {}
        }
    }

    pub(super) fn enforce(&self, edit: &mut Edit, events: &mut Vec<Event>) {
        let Edit::PlaceTopics { group, topics, overwrite, .. } = edit else { return };
        let mut table = self.0.lock();
        match table.get(group) {
            Some(Drain::Held) => topics.make_read_only(),
            Some(Drain::Wiped) if *overwrite && topics.iter().any(|(_, queues)| queues.is_writable()) => {
                // A body with one topic is incremental, and leaves the others drained.
                let only_topic = (topics.count() == 1).then(|| topics.get(0).0.to_owned());
                if only_topic.is_none() {
                    table.remove(group);
                }
                events.push(Event::DrainUndone { name: group.clone(), only_topic });
            }
            _ => {}
        }
    }
}

//! Holds the parked route watches, so that neither the workers nor the writer ever go through them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select};

use super::watch_table::WatchTable;
use crate::config::{LiveConfig, Settings};
use crate::kv::Namespace;
use crate::routes::{ChangeLog, Changes};
use crate::server::lifecycle::Lifecycle;
use crate::server::lookup::LookupTables;
use crate::server::mailbox::{Mailboxes, ParkedWatch};
use crate::server::watch::Watch;
use crate::wire::body::ORDER_TOPIC_NAMESPACE;

/// How often it looks for what does not wake it: deadlines, closed connections, a graceful stop, and settings
/// that were changed on the Controller's port.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// After comparing, the thread rests this many times as long. However fast routes change, it then takes at
/// most a quarter of one core.
const REST_FACTOR: u32 = 3;

pub struct Watcher {
    pub config: Arc<LiveConfig>,
    pub tables: LookupTables,
    pub changes: ChangeLog,
    pub mailboxes: Mailboxes,
}

/// What routes depend on, besides the route table.
struct SettingsAndOrderTopics {
    settings: Arc<Settings>,
    order_topics: Namespace,
}

impl Watcher {
    pub fn run(self, arrivals: &Receiver<ParkedWatch>, wakes: &Receiver<()>, lifecycle: &Lifecycle) {
        let (mut table, mut inputs) = (WatchTable::default(), self.inputs());
        let (mut next_sweep, mut rested) = (Instant::now(), Instant::now());
        while !lifecycle.is_stopped() {
            let mut select = Select::new();
            select.recv(&lifecycle.stop_signal);
            select.recv(arrivals);
            if Instant::now() < rested {
                let _ = select.ready_deadline(rested);
            } else if table.is_empty() {
                select.ready();
            } else {
                select.recv(wakes);
                let _ = select.ready_deadline(next_sweep);
            }

            let now = Instant::now();
            if now >= rested {
                let _ = wakes.try_recv();
                let affected = table.take_affected(self.take_changes(&mut inputs));
                self.compare(affected, &mut table);
                rested = Instant::now() + now.elapsed() * REST_FACTOR;
            }
            // A change may have come since the worker compared a watch, so newcomers are compared too.
            self.compare(arrivals.try_iter().take(arrivals.len()).collect(), &mut table);
            if now >= next_sweep {
                next_sweep = now + SWEEP_INTERVAL;
                let refusing = Watch::refusal(lifecycle, &self.config.current()).is_some();
                let due =
                    table.take_if(|one| refusing || now >= one.watch.deadline || one.connection.is_closed());
                ParkedWatch::hand_back(due, &self.mailboxes);
            }
        }
    }

    fn inputs(&self) -> SettingsAndOrderTopics {
        let order_topics = self.tables.kv.table().namespace(ORDER_TOPIC_NAMESPACE).cloned();
        SettingsAndOrderTopics {
            settings: self.config.current().clone(),
            order_topics: order_topics.unwrap_or_default(),
        }
    }

    fn take_changes(&self, inputs: &mut SettingsAndOrderTopics) -> Changes {
        let (old, mut changes) = (std::mem::replace(inputs, self.inputs()), self.changes.take());
        if !Arc::ptr_eq(&old.settings, &inputs.settings) {
            return Changes::Everything;
        }
        let (old, new) = (&old.order_topics, &inputs.order_topics);
        if old != new {
            let differing = old.keys().chain(new.keys()).filter(|&topic| old.get(topic) != new.get(topic));
            differing.for_each(|topic| changes.note_topic(topic));
        }
        changes
    }

    /// Hands back the watches whose answer has changed, and parks the others.
    fn compare(&self, watches: Vec<ParkedWatch>, table: &mut WatchTable) {
        let outdated = table.park(watches, &self.tables.view(&self.config.current()));
        ParkedWatch::hand_back(outdated, &self.mailboxes);
    }
}

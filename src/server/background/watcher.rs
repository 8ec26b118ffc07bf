//! Holds the parked route watches, so that neither the workers nor the writer ever go through them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select};

use super::watch_table::WatchTable;
use crate::config::Settings;
use crate::kv::Namespace;
use crate::routes::{ChangeLog, Changes};
use crate::server::mailbox::ParkedWatch;
use crate::server::name_server::NameServer;
use crate::server::watch::Watch;
use crate::wire::body::ORDER_TOPIC_NAMESPACE;

/// How often it looks for what does not wake it: deadlines, unwanted watches, a graceful stop, and settings
/// that were changed on the Controller's port.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// After comparing, the thread rests this many times as long. However fast routes change, it then takes at
/// most a quarter of one core.
const REST_FACTOR: u32 = 3;

/// What routes depend on, besides the route table.
struct SettingsAndOrderTopics {
    settings: Arc<Settings>,
    order_topics: Namespace,
}

pub fn run(arrivals: &Receiver<ParkedWatch>, wakes: &Receiver<()>, changes: &ChangeLog, server: &NameServer) {
    let lifecycle = &server.lifecycle;
    let (mut table, mut inputs) = (WatchTable::default(), inputs_of(server));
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
            let affected = table.take_affected(take_changes(changes, &mut inputs, server));
            compare(affected, &mut table, server);
            rested = Instant::now() + now.elapsed() * REST_FACTOR;
        }
        // Newcomers are compared too: a worker has not done so, or a change may have come since.
        compare(arrivals.try_iter().take(arrivals.len()).collect(), &mut table, server);
        if now >= next_sweep {
            next_sweep = now + SWEEP_INTERVAL;
            let refusing = Watch::refusal(lifecycle, &server.config.current()).is_some();
            let due = table.take_if(|one| refusing || now >= one.watch.deadline || one.is_unwanted());
            ParkedWatch::hand_back(due, &server.workers);
        }
    }
}

fn inputs_of(server: &NameServer) -> SettingsAndOrderTopics {
    let order_topics = server.kv.table().namespace(ORDER_TOPIC_NAMESPACE).cloned();
    SettingsAndOrderTopics {
        settings: server.config.current().clone(),
        order_topics: order_topics.unwrap_or_default(),
    }
}

fn take_changes(log: &ChangeLog, inputs: &mut SettingsAndOrderTopics, server: &NameServer) -> Changes {
    let (old, mut changes) = (std::mem::replace(inputs, inputs_of(server)), log.take());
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
fn compare(watches: Vec<ParkedWatch>, table: &mut WatchTable, server: &NameServer) {
    let outdated = table.park(watches, &server.lookup_view(&server.config.current()));
    ParkedWatch::hand_back(outdated, &server.workers);
}

//! What follows from the registry's events: a line in the log and the journal, a count, a call, a close.

use super::context::WriterContext;
use super::job::TaskSenders;
use crate::routes::{Broker, Cause, Event};
use crate::server::journal::{ChangeKind, record_change};
use crate::server::mailbox::{Mailboxes, WorkerMessage};

pub fn handle(event: Event, context: &WriterContext, tasks: &TaskSenders, mailboxes: &Mailboxes) {
    let WriterContext { registry, config, journal, problems, metrics, .. } = context;
    match event {
        Event::Joined(Broker { cluster, name, id, address, .. }) => {
            problems.note_join(&name);
            let message = format!("broker {address:?} joined {name:?} of cluster {cluster:?} with id {id}");
            record_change!(journal, INFO, ChangeKind::Joined, "{message}");
            if let Some(clash) = registry.reader().view().group(&name).and_then(|group| group.name_clash()) {
                record_change!(journal, WARN, ChangeKind::NameClash, "{clash}");
            }
        }
        Event::Left { name, id, address, cause } => {
            metrics.writer.departures[cause as usize].add(1);
            let kind = if cause == Cause::Expired { ChangeKind::Expired } else { ChangeKind::Left };
            record_change!(journal, INFO, kind, "broker {address:?} with id {id} left {name:?}: {cause}");
            if registry.reader().view().group(&name).is_none() {
                problems.note_loss(name, address, cause);
            }
        }
        Event::Displaced { name, id, old, new } => {
            if let Some(clash) = problems.note_takeover(&name, id, old, new) {
                record_change!(journal, WARN, ChangeKind::NameClash, "{clash}");
            }
        }
        Event::Outranked(Broker { name, id, address, .. }) => record_change!(
            journal,
            WARN,
            ChangeKind::Outranked,
            "ignored the claim of {address:?} to id {id} of {name:?}: its state version is older"
        ),
        Event::DrainUndone { name, only_topic } => record_change!(
            journal,
            WARN,
            ChangeKind::DrainUndone,
            "a registration made the drained {name:?} writable {}; holdWipedWritePerm=true prevents that",
            only_topic.as_ref().map_or("again".to_owned(), |topic| format!("for the topic {topic:?} alone"))
        ),
        Event::TopicReturned { topic, name } => record_change!(
            journal,
            INFO,
            ChangeKind::TopicReturned,
            "a registration for {name:?} brought back the deleted topic {topic:?}"
        ),
        Event::CopyEnded => {
            let message = "the warm start is over: only registered routes remain";
            record_change!(journal, INFO, ChangeKind::WarmStart, "{message}");
        }
        Event::LowestIdChanged(notice) if config.current().notify_min_broker_id_changed => {
            tasks.notify_brokers(notice);
        }
        Event::LowestIdChanged(_) => {}
        Event::LastLeasesExpired(ids) => {
            mailboxes.iter().for_each(|mailbox| mailbox.send(WorkerMessage::Close(ids.clone())))
        }
    }
}

//! What follows from the registry's events: a line in the log, a count, a call.

use crate::routes::{Cause, Event};
use crate::server::job::Mail;
use crate::server::journal::{Kind, note};
use crate::server::shared::Shared;

pub fn announce(event: Event, shared: &Shared) {
    match event {
        Event::Joined { cluster, name, id, address } => {
            note!(
                shared.journal,
                INFO,
                Kind::Joined,
                "broker {address:?} joined {name:?} of cluster {cluster:?} with id {id}"
            );
            if let Some(clash) = shared.routes.view().group(&name).and_then(|group| group.name_clash()) {
                note!(shared.journal, WARN, Kind::NameClash, "{clash}");
            }
        }
        Event::Left { name, id, address, cause } => {
            shared.meters.writer.departures[cause as usize].add(1);
            let kind = if cause == Cause::Expired { Kind::Expired } else { Kind::Left };
            note!(shared.journal, INFO, kind, "broker {address:?} with id {id} left {name:?}: {cause}");
        }
        Event::Outranked { name, id, address } => note!(
            shared.journal,
            WARN,
            Kind::Outranked,
            "ignored the claim of {address:?} to id {id} of {name:?}: its state version is older"
        ),
        Event::DrainUndone { name } => note!(
            shared.journal,
            WARN,
            Kind::DrainUndone,
            "a registration made the drained {name:?} writable again; holdWipedWritePerm=true prevents that"
        ),
        Event::TopicReturned { topic, name } => note!(
            shared.journal,
            INFO,
            Kind::TopicReturned,
            "a registration for {name:?} brought back the deleted topic {topic:?}"
        ),
        Event::CopyEnded => {
            note!(
                shared.journal,
                INFO,
                Kind::WarmStart,
                "the warm start is over: only registered routes remain"
            );
        }
        Event::LowestIdChanged(notice) if shared.config.current().notify_min_broker_id_changed => {
            shared.queues.notify(notice);
        }
        Event::LowestIdChanged(_) => {}
        Event::Abandoned(id) => shared.mailboxes.iter().for_each(|mailbox| mailbox.send(Mail::Close(id))),
    }
}

//! What follows from the registry's events: an entry in the log and the history, a count, a call, a close.

use std::sync::Arc;

use super::questions;
use crate::routes::{Cause, Event};
use crate::server::events::{ServerEvent, abridged};
use crate::server::mailbox::WorkerMessage;
use crate::server::name_server::NameServer;

pub fn handle(event: Event, server: &Arc<NameServer>) {
    let NameServer { routes, events, history, .. } = &**server;
    let record_clash = |clash| events.record(ServerEvent::NameClash(abridged(clash)));
    match event {
        Event::Joined(broker) => {
            let clash = routes.view().group(&broker.name).and_then(|group| group.name_clash());
            history.note_join(&broker);
            events.record(ServerEvent::Joined(broker));
            clash.map(record_clash);
        }
        Event::Lent { name, address } => {
            history.note_return(&name, None, &address);
            // A warm start is one event. Later, the peers may be about to lose this broker too.
            if server.lifecycle.opened.get().is_some() {
                events.record(ServerEvent::Lent { name, address });
                server.peers.hurry.notify_waiters();
            }
        }
        Event::Left { name, id, address, cause } => {
            server.metrics.writer.departures[cause as usize].add(1);
            let rest = routes.view().group(&name);
            if rest.is_none() {
                history.note_loss(name.clone(), address.clone(), cause);
            }
            // Of a broker that was only lent, the peer knows whether it said goodbye.
            if matches!(cause, Cause::Disconnected | Cause::Expired) {
                history.note_lost_replica(&name, id, address.clone(), cause, rest);
            }
            events.record(ServerEvent::Left { name, id, address, cause });
        }
        Event::Turned { name, address, turn } => events.record(ServerEvent::Turned { name, address, turn }),
        Event::Ask(key) => questions::ask(server, key),
        Event::Displaced { name, id, old, new } => {
            _ = history.note_takeover(&name, id, old, new).map(record_clash)
        }
        Event::NewSender { broker, connections, hosts } => {
            history.note_new_sender(broker, connections, hosts)
        }
        Event::Outranked(broker) => events.record(ServerEvent::Outranked(broker)),
        Event::DrainUndone { name, only_topic } => {
            events.record(ServerEvent::DrainUndone { name, only_topic })
        }
        Event::TopicReturned { topic, name } => events.record(ServerEvent::TopicReturned { topic, name }),
        Event::LowestIdChanged(notice) if server.config.current().notify_min_broker_id_changed => {
            server.outgoing.notices(&notice).for_each(|call| server.spawn(call));
        }
        Event::LowestIdChanged(_) => {}
        Event::LastLeasesExpired(ids) => {
            server.workers.iter().for_each(|worker| worker.send(WorkerMessage::Close(ids.clone())));
        }
    }
}

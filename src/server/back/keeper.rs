//! The one thread that touches the disk, so that a slow disk delays only those who write to it.

use std::time::Duration;

use crossbeam_channel::{Receiver, select, tick};

use crate::net::Peer;
use crate::server::held_drains::HeldDrains;
use crate::server::job::Job;
use crate::server::reply::Reply;
use crate::server::request::{Change, Save, Task};
use crate::server::shared::Shared;
use crate::util::throttled;

const CERTIFICATE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub fn run(shared: &Shared, saves: &Receiver<Job<Save>>, mut held_drains: HeldDrains) {
    let certificate_checks = tick(CERTIFICATE_CHECK_INTERVAL);
    loop {
        select! {
            recv(shared.halt.signal) -> _ => return,
            recv(certificate_checks) -> _ => shared.tls.reload_if_changed(),
            recv(saves) -> job => {
                let Ok(Job { task, ticket }) = job else { return };
                let peer = ticket.link.peer;
                match save(task, peer, shared, &mut held_drains) {
                    Ok(Saved::Done(reply)) => ticket.complete(Ok(reply)),
                    Ok(Saved::Then(change)) => shared.queues.submit(Job { task: Task::Change(change), ticket }),
                    Err(failure) => {
                        throttled!(WARN, "refused a change from {peer}: {:?}", failure.remark());
                        ticket.complete(Err(failure));
                    }
                }
                shared.queues.tell_watcher();
            }
        }
    }
}

enum Saved {
    Done(Reply),
    /// The writer has the rest to do, and replies.
    Then(Change),
}

fn save(save: Save, peer: Peer, shared: &Shared, held_drains: &mut HeldDrains) -> Result<Saved, Reply> {
    match save {
        Save::Drain { name, edit } => {
            held_drains.record(&name, edit, &shared.config.current()).map_err(Reply::error)?;
            return Ok(Saved::Then(Change::EditPerm { name, edit }));
        }
        Save::PutKv { namespace, key, value } => {
            shared.kv.put(&namespace, &key, &value)?;
            throttled!(INFO, "{peer} set the key {key:?} of namespace {namespace:?}");
        }
        Save::DeleteKv { namespace, key } => {
            shared.kv.delete(&namespace, &key)?;
            throttled!(INFO, "{peer} deleted the key {key:?} of namespace {namespace:?}");
        }
        Save::Settings(body) => return Ok(Saved::Done(Reply::updated(shared.config.update(&body)?, peer))),
    }
    Ok(Saved::Done(Reply::success()))
}

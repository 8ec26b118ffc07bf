//! The one thread that touches the disk, so that a slow disk delays only those who write to it.

use std::time::Duration;

use crossbeam_channel::{Receiver, select, tick};

use crate::server::job::{Job, Peer};
use crate::server::reply::Reply;
use crate::server::request::Save;
use crate::server::shared::Shared;
use crate::throttle::throttled;
use crate::wire::code::response;

const CERTIFICATE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub fn run(shared: &Shared, saves: &Receiver<Job<Save>>) {
    let certificate_checks = tick(CERTIFICATE_CHECK_INTERVAL);
    loop {
        select! {
            recv(shared.halt.signal) -> _ => return,
            recv(certificate_checks) -> _ => shared.tls.reload_if_changed(),
            recv(saves) -> job => {
                let Ok(Job { task, ticket }) = job else { return };
                let peer = ticket.link.peer;
                ticket.complete(save(task, peer, shared).inspect_err(|failure| {
                    throttled!(WARN, "refused a change from {peer}: {:?}", failure.remark());
                }));
                shared.queues.tell_watcher();
            }
        }
    }
}

fn save(save: Save, peer: Peer, shared: &Shared) -> Result<Reply, Reply> {
    match save {
        Save::PutKv { namespace, key, value } => {
            shared.kv.put(&namespace, &key, &value)?;
            throttled!(INFO, "{peer} set the key {key:?} of namespace {namespace:?}");
        }
        Save::DeleteKv { namespace, key } => {
            shared.kv.delete(&namespace, &key)?;
            throttled!(INFO, "{peer} deleted the key {key:?} of namespace {namespace:?}");
        }
        Save::Settings(body) => {
            let updated = shared.config.update(&body)?;
            throttled!(INFO, "{peer} changed the settings {:?}", updated.keys);
            if let Some(warning) = updated.warning {
                throttled!(WARN, "{warning}");
                return Ok(Reply::new(response::SUCCESS, warning));
            }
        }
    }
    Ok(Reply::success())
}

//! The disk thread. Between jobs it looks for new certificate files.

use std::time::Duration;

use crossbeam_channel::{Receiver, select, tick};

use super::context::DiskContext;
use super::job::{Job, Step, TaskSenders};
use crate::net::TlsAcceptor;
use crate::server::lifecycle::Lifecycle;
use crate::util::throttled;

const CERTIFICATE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub fn run(
    mut context: DiskContext,
    jobs: &Receiver<Job<DiskContext>>,
    tls: &TlsAcceptor,
    tasks: &TaskSenders,
    lifecycle: &Lifecycle,
) {
    let certificate_checks = tick(CERTIFICATE_CHECK_INTERVAL);
    loop {
        select! {
            recv(lifecycle.stop_signal) -> _ => return,
            recv(certificate_checks) -> _ => tls.reload_if_changed(),
            recv(jobs) -> job => {
                let Ok(Job { action, responder }) = job else { return };
                let next = action(&mut context).unwrap_or_else(|refusal| {
                    throttled!(WARN, "refused a change from {}: {:?}", responder.connection.peer, refusal.remark());
                    Step::Reply(refusal)
                });
                tasks.submit(next, responder);
                tasks.wake_watcher();
            }
        }
    }
}

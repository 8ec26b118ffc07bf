//! The disk thread.

use crossbeam_channel::{Receiver, select};

use super::context::DiskContext;
use super::job::{Job, JobStep, TaskSenders};
use crate::server::lifecycle::Lifecycle;
use crate::util::throttled;

pub fn run(
    mut context: DiskContext,
    jobs: &Receiver<Job<DiskContext>>,
    tasks: &TaskSenders,
    lifecycle: &Lifecycle,
) {
    loop {
        select! {
            recv(lifecycle.stop_signal) -> _ => return,
            recv(jobs) -> job => {
                let Ok(Job { action, responder }) = job else { return };
                let next = action(&mut context).unwrap_or_else(|refusal| {
                    throttled!(WARN, "refused a change from {}: {:?}", responder.connection.peer, refusal.remark());
                    JobStep::Reply(refusal)
                });
                tasks.submit(next, responder);
                tasks.wake_watcher();
            }
        }
    }
}

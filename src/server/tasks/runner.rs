//! The loop of a thread that only runs jobs: a decoder, the query thread, the list thread or the disk thread.

use crossbeam_channel::{Receiver, after, never, select_biased};

use super::context::DiskContext;
use super::job::{Job, JobStep, TaskSenders};
use super::memory_trim::{TRIM_AFTER_IDLE, trim};
use crate::server::lifecycle::Lifecycle;
use crate::util::throttled;

/// At this niceness a thread gets a third of a core that a worker also wants all of.
const NICENESS: i32 = 3;

pub fn run_jobs<C>(mut context: C, jobs: &Receiver<Job<C>>, tasks: &TaskSenders, lifecycle: &Lifecycle) {
    lower_priority();
    for_each_job(jobs, lifecycle, |Job { action, responder }| {
        tasks.submit(action(&mut context).unwrap_or_else(JobStep::Reply), responder);
    });
}

pub fn run_disk_jobs(
    mut context: DiskContext,
    jobs: &Receiver<Job<DiskContext>>,
    tasks: &TaskSenders,
    lifecycle: &Lifecycle,
) {
    for_each_job(jobs, lifecycle, |Job { action, responder }| {
        let next = action(&mut context).inspect_err(|refusal| {
            throttled!(WARN, "refused a change from {}: {:?}", responder.connection.peer, refusal.remark());
        });
        tasks.submit(next.unwrap_or_else(JobStep::Reply), responder);
        tasks.wake_watcher();
    });
}

fn for_each_job<C>(jobs: &Receiver<Job<C>>, lifecycle: &Lifecycle, mut run: impl FnMut(Job<C>)) {
    let mut trim_time = never();
    loop {
        select_biased! {
            recv(lifecycle.stop_signal) -> _ => return,
            recv(jobs) -> job => {
                let Ok(job) = job else { return };
                run(job);
                trim_time = after(TRIM_AFTER_IDLE);
            }
            recv(trim_time) -> _ => trim(),
        }
    }
}

/// Lets a worker that wakes take this thread's core at once. Only Linux has a niceness for each thread.
pub(super) fn lower_priority() {
    if cfg!(target_os = "linux") {
        // A sandbox may forbid it, which costs only tail latency.
        let _ = rustix::process::nice(NICENESS);
    }
}

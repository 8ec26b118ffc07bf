//! The loop of a thread that only runs jobs: a decoder, the query thread or the list thread.

use crossbeam_channel::{Receiver, after, never, select_biased};

use super::job::{Job, JobStep, TaskSenders};
use super::memory_trim::{TRIM_AFTER_IDLE, trim};
use crate::server::lifecycle::Lifecycle;

/// At this niceness a thread gets a third of a core that a worker also wants all of.
const NICENESS: i32 = 3;

pub fn run_jobs<C>(mut context: C, jobs: &Receiver<Job<C>>, tasks: &TaskSenders, lifecycle: &Lifecycle) {
    lower_priority();
    let mut trim_time = never();
    loop {
        select_biased! {
            recv(lifecycle.stop_signal) -> _ => return,
            recv(jobs) -> job => {
                let Ok(Job { action, responder }) = job else { return };
                tasks.submit(action(&mut context).unwrap_or_else(JobStep::Reply), responder);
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

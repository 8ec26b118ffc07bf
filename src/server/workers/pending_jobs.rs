//! One connection's jobs. Running them one at a time keeps their order, whichever threads they pass through,
//! and keeps one connection from filling a queue that all share.

use std::collections::VecDeque;
use std::sync::Arc;

use super::admission::Permit;
use super::context::WorkerServices;
use crate::net::reply::Reply;
use crate::server::mailbox::{ConnectionHandle, JobLane, ParkedWatch, Responder};
use crate::server::metrics::RequestTimer;
use crate::server::tasks::job::JobStep;

/// With this many jobs unanswered, or a frame's worth of bytes waiting, the connection is not read.
const MAX_JOBS: usize = 256;

/// What a job costs beyond the bytes of its request.
const JOB_BYTES: usize = 768;

pub struct PendingJobs {
    pub connection: Arc<ConnectionHandle>,
    /// Route watches whose replies wait for a turn with room.
    pub watches_to_answer: VecDeque<ParkedWatch>,
    /// By [`JobLane`].
    queues: [JobQueue; 2],
    waiting_bytes: usize,
    /// It has sent a body to a decoder, as every registration does.
    may_have_leases: bool,
    /// Of the large body that is on its way through a decoder and the writer.
    permit: Option<Permit>,
}

#[derive(Default)]
struct JobQueue {
    one_is_running: bool,
    waiting: VecDeque<(JobStep, Responder)>,
}

impl JobQueue {
    fn is_idle(&self) -> bool {
        !self.one_is_running && self.waiting.is_empty()
    }
}

impl PendingJobs {
    pub fn new(connection: ConnectionHandle) -> Self {
        Self {
            connection: Arc::new(connection),
            watches_to_answer: VecDeque::new(),
            queues: Default::default(),
            waiting_bytes: 0,
            may_have_leases: false,
            permit: None,
        }
    }

    pub fn is_full(&self, frame_limit: usize) -> bool {
        self.waiting_bytes > frame_limit
            || self.queues.iter().map(|queue| queue.waiting.len()).sum::<usize>() >= MAX_JOBS
    }

    pub fn is_idle(&self) -> bool {
        self.queues.iter().all(JobQueue::is_idle)
    }

    pub fn is_writing(&self) -> bool {
        !self.queues[JobLane::InOrder as usize].is_idle()
    }

    /// Keeps a frame's permit until its job is done, if that is the next write and a decoder has it first.
    /// Any other job may wait for the disk or the peer, and must not keep other frames out meanwhile.
    pub fn keep_for_decoding(&mut self, permit: Option<Permit>) {
        let queue = &self.queues[JobLane::InOrder as usize];
        if !queue.one_is_running && matches!(queue.waiting.front(), Some((JobStep::Decode(_), _))) {
            self.permit = permit;
        }
    }

    pub fn release_permit(&mut self) {
        self.permit = None;
    }

    pub fn push(
        &mut self,
        step: JobStep,
        opaque: Option<i32>,
        timer: Option<RequestTimer>,
        request_bytes: usize,
        services: &WorkerServices,
    ) {
        self.may_have_leases |= matches!(step, JobStep::Decode(_));
        let (lane, charge) = (step.lane(), services.budgets.queued_bytes.charge(request_bytes + JOB_BYTES));
        self.waiting_bytes += charge.amount();
        let responder = Responder { connection: Arc::clone(&self.connection), opaque, timer, lane, charge };
        self.queues[lane as usize].waiting.push_back((step, responder));
    }

    /// Starts the next job of each queue that has none running. A query waits while its reply would have no room.
    pub fn start_next(&mut self, has_room: bool, services: &WorkerServices) {
        for queue in self.queues.iter_mut().filter(|queue| !queue.one_is_running) {
            if let Some((step, responder)) =
                queue.waiting.pop_front_if(|(step, _)| has_room || !step.is_query())
            {
                self.waiting_bytes -= responder.charge.amount();
                queue.one_is_running = true;
                services.tasks.submit(step, responder);
            }
        }
    }

    pub fn finish(&mut self, lane: JobLane) {
        self.queues[lane as usize].one_is_running = false;
        self.permit.take_if(|_| lane == JobLane::InOrder);
    }

    /// Drops the queries, whose replies nobody would read. The writes still apply, and then the brokers go.
    pub fn close(&mut self, services: &WorkerServices) {
        self.connection.mark_closed();
        self.queues.iter_mut().for_each(|queue| queue.waiting.retain(|(step, _)| !step.is_query()));
        if self.may_have_leases {
            let disconnect = JobStep::Write(Box::new(|writer| {
                writer.registry.disconnect(writer.origin.connection);
                Ok(JobStep::Reply(Reply::success()))
            }));
            self.push(disconnect, None, None, 0, services);
        }
        self.start_next(false, services);
    }
}

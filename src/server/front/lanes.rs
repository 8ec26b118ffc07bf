//! One connection's jobs. Running them one at a time keeps their order, whichever threads they pass through,
//! and keeps one connection from filling a queue that all share.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::server::job::{Job, Lane, Link, Parked, Ticket};
use crate::server::meters::Receipt;
use crate::server::request::{Change, Report, Task, Upload};
use crate::server::shared::Shared;

/// With this many jobs unanswered, or a frame's worth of bytes waiting, the connection is not read.
const MAX_JOBS: usize = 256;

/// What a job costs beyond the bytes of its frame.
const JOB_BYTES: usize = 256;

pub struct Lanes {
    pub link: Arc<Link>,
    /// Route watches whose replies wait for a turn with room.
    pub due: VecDeque<Parked>,
    queues: [Queue; 2],
    waiting_bytes: usize,
    has_registered: bool,
}

#[derive(Default)]
struct Queue {
    busy: bool,
    waiting: VecDeque<Job<Task>>,
}

impl Lanes {
    pub fn new(link: Link) -> Self {
        Self {
            link: Arc::new(link),
            due: VecDeque::new(),
            queues: Default::default(),
            waiting_bytes: 0,
            has_registered: false,
        }
    }

    pub fn is_full(&self, frame_limit: usize) -> bool {
        self.waiting_bytes > frame_limit
            || self.queues.iter().map(|queue| queue.waiting.len()).sum::<usize>() >= MAX_JOBS
    }

    pub fn is_idle(&self) -> bool {
        self.queues.iter().all(|queue| !queue.busy && queue.waiting.is_empty())
    }

    pub fn is_writing(&self) -> bool {
        self.queues[Lane::Ordered as usize].busy
    }

    pub fn push(
        &mut self,
        task: Task,
        opaque: Option<i32>,
        receipt: Option<Receipt>,
        frame_bytes: usize,
        shared: &Shared,
    ) {
        self.has_registered |= matches!(task, Task::Upload(Upload::Registration(_)));
        let lane = lane_of(&task);
        let charge = shared.queued_bytes.charge(frame_bytes + JOB_BYTES);
        self.waiting_bytes += charge.amount();
        let ticket = Ticket { link: Arc::clone(&self.link), opaque, receipt, lane, charge };
        self.queues[lane as usize].waiting.push_back(Job { task, ticket });
    }

    /// Starts the next job of each lane that is free. A report waits while its reply would have no room.
    pub fn advance(&mut self, has_room: bool, shared: &Shared) {
        for queue in self.queues.iter_mut().filter(|queue| !queue.busy) {
            if let Some(job) = queue.waiting.pop_front_if(|job| has_room || !job.task.is_question()) {
                self.waiting_bytes -= job.ticket.charge.amount();
                queue.busy = true;
                shared.queues.submit(job);
            }
        }
    }

    pub fn finish(&mut self, lane: Lane) {
        self.queues[lane as usize].busy = false;
    }

    /// Drops the questions that nobody will hear answered. The writes still apply, and then the close.
    pub fn close(&mut self, shared: &Shared) {
        self.link.mark_closed();
        self.queues.iter_mut().for_each(|queue| queue.waiting.retain(|job| !job.task.is_question()));
        if self.has_registered {
            self.push(Task::Change(Change::Disconnect), None, None, 0, shared);
        }
        self.advance(false, shared);
    }
}

fn lane_of(task: &Task) -> Lane {
    match task {
        Task::Report(Report::KvValue { .. } | Report::KvNamespace(_) | Report::Settings) => Lane::Ordered,
        question if question.is_question() => Lane::Overtaking,
        _ => Lane::Ordered,
    }
}

//! One connection's work on the runtime. Running its jobs one at a time keeps their order, and keeps one connection
//! from filling a line that all share.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::waits::Waits;
use crate::routes::Close;
use crate::server::budget::Class;
use crate::server::mailbox::{ConnectionHandle, JobLane, JobResult, LongHeader, ParkedWatch};
use crate::server::name_server::NameServer;
use crate::server::requests::disconnect;

/// With this many jobs unanswered, or a frame's worth of bytes waiting, the connection is not read.
const MAX_JOBS: usize = 256;

pub struct Jobs {
    pub connection: Arc<ConnectionHandle>,
    /// By [`JobLane`].
    lanes: [JobQueue; 2],
    waiting_bytes: usize,
    has_registered: bool,
    pub waits: Waits,
    /// A job parses a long header, and the frames behind it wait.
    pub is_parsing: bool,
    pub parsed: Option<Box<LongHeader>>,
    /// Its route watches, from their parking to their reply: in number, and in bytes.
    pub watches: [usize; 2],
    /// Those whose replies wait for a turn with room.
    pub watches_to_answer: VecDeque<ParkedWatch>,
}

#[derive(Default)]
struct JobQueue {
    one_is_running: bool,
    waiting: VecDeque<Job>,
}

struct Job {
    class: Class,
    bytes: usize,
    work: BoxFuture<'static, JobResult>,
}

impl JobQueue {
    fn is_idle(&self) -> bool {
        !self.one_is_running && self.waiting.is_empty()
    }
}

impl Jobs {
    pub fn new(connection: ConnectionHandle) -> Self {
        Self {
            connection: Arc::new(connection),
            lanes: Default::default(),
            waiting_bytes: 0,
            has_registered: false,
            waits: Waits::default(),
            is_parsing: false,
            parsed: None,
            watches: [0; 2],
            watches_to_answer: VecDeque::new(),
        }
    }

    pub fn is_full(&self, frame_limit: usize) -> bool {
        self.is_parsing
            || self.waiting_bytes > frame_limit
            || self.lanes.iter().map(|lane| lane.waiting.len()).sum::<usize>() >= MAX_JOBS
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.iter().all(JobQueue::is_idle)
    }

    pub fn is_writing(&self) -> bool {
        !self.lanes[JobLane::InOrder as usize].is_idle()
    }

    /// `work` does nothing until [`Jobs::start_next`] spawns it.
    pub fn push(
        &mut self,
        class: Class,
        bytes: usize,
        work: impl Future<Output = JobResult> + Send + 'static,
    ) {
        self.has_registered |= class == Class::Registration;
        self.waiting_bytes += bytes;
        let lane = if class == Class::Query { JobLane::Overtaking } else { JobLane::InOrder };
        self.lanes[lane as usize].waiting.push_back(Job { class, bytes, work: Box::pin(work) });
    }

    /// Starts the next job of each lane that has none running. A read waits while its reply would have no room.
    pub fn start_next(&mut self, has_room: bool, server: &NameServer) {
        for lane in [JobLane::InOrder, JobLane::Overtaking] {
            let JobQueue { one_is_running, waiting } = &mut self.lanes[lane as usize];
            if !*one_is_running && let Some(job) = waiting.pop_front_if(|job| has_room || job.class.writes())
            {
                (*one_is_running, self.waiting_bytes) = (true, self.waiting_bytes - job.bytes);
                let connection = Arc::clone(&self.connection);
                server.spawn(async move { connection.finish_job(lane, job.work.await) });
            }
        }
    }

    pub fn finish(&mut self, lane: JobLane) {
        self.lanes[lane as usize].one_is_running = false;
    }

    /// Drops the reads, whose replies nobody would get. The writes still apply, and then the close.
    pub fn close(&mut self, close: Close, server: &Arc<NameServer>) {
        self.connection.mark_closed();
        self.lanes.iter_mut().for_each(|lane| lane.waiting.retain(|job| job.class.writes()));
        if self.has_registered {
            let (server, connection) = (Arc::clone(server), Arc::clone(&self.connection));
            self.push(Class::Write, 0, async move {
                disconnect(&server, &connection, close).await;
                JobResult::Disconnected
            });
        }
        self.start_next(false, server);
    }
}

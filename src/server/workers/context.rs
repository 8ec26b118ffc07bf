//! What a connection can reach during its turn.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashSet;
use mio::Token;

use super::admission::LargeFrameAdmission;
use super::buffer_ages::BufferAges;
use crate::config::LiveConfig;
use crate::net::{Authorizer, TlsAcceptor};
use crate::routes::Leases;
use crate::server::budgets::Budgets;
use crate::server::client_activity::WorkerClientTable;
use crate::server::held_back::HeldBackTimes;
use crate::server::lifecycle::Lifecycle;
use crate::server::lookup::LookupTables;
use crate::server::mailbox::{Mailbox, Mailboxes};
use crate::server::metrics::{Metrics, WorkerMetrics};
use crate::server::tasks::job::TaskSenders;

/// What a turn reads at most. It also holds the longest PROXY header.
pub const TURN_INPUT_BYTES: usize = 80 << 10;

/// The same while memory is short, since each frame that waits for admission holds its first read.
const SHORT_TURN_INPUT_BYTES: usize = 4 << 10;

/// The parts of the server that all workers use.
pub struct WorkerServices {
    pub config: Arc<LiveConfig>,
    pub lifecycle: Arc<Lifecycle>,
    pub tls: Arc<TlsAcceptor>,
    pub authorizer: Arc<Authorizer>,
    pub tables: LookupTables,
    pub leases: Arc<Leases>,
    pub tasks: TaskSenders,
    pub mailboxes: Mailboxes,
    pub budgets: Budgets,
    pub buffer_ages: BufferAges,
    pub admission: LargeFrameAdmission,
    pub held_back: HeldBackTimes,
    pub metrics: Arc<Metrics>,
}

/// What one worker lends to the connection whose turn it is.
pub struct WorkerContext<'a> {
    pub services: &'a WorkerServices,
    pub mailbox: &'a Arc<Mailbox>,
    pub metrics: &'a WorkerMetrics,
    pub read_buffer: Box<[u8]>,
    pub write_buffer: Vec<u8>,
    /// What a turn may read, unless its frame is admitted. A longer frame needs admission.
    pub read_limit: usize,
    /// The connections whose large frames have to show progress.
    pub admitted: HashSet<Token>,
    /// Read once for each round of events. It leaves out the times when the worker did not run.
    pub now: Instant,
    /// Those times together. Add it to compare a time with another worker's.
    pub paused: Duration,
    /// Read with `now`. It is the same on all workers.
    pub uptime: Duration,
    pub clients: WorkerClientTable,
    /// When each connection that waits for its address's rate is due, the earliest on top.
    pub slowed: BinaryHeap<Reverse<(Duration, Token)>>,
}

impl WorkerContext<'_> {
    /// Whether the buffers or the queues have used half of their budget.
    pub fn is_short_of_memory(&self) -> bool {
        let Budgets { buffered_bytes, queued_bytes, .. } = &self.services.budgets;
        buffered_bytes.used().max(queued_bytes.used()) > self.services.config.current().max_buffered_bytes / 4
    }

    pub fn update_read_limit(&mut self) {
        self.read_limit = if self.is_short_of_memory() { SHORT_TURN_INPUT_BYTES } else { TURN_INPUT_BYTES };
    }
}

//! What a connection can reach during its turn.

use std::sync::Arc;
use std::time::Instant;

use super::buffer_ages::BufferAges;
use crate::config::LiveConfig;
use crate::net::TlsAcceptor;
use crate::routes::Leases;
use crate::server::budgets::Budgets;
use crate::server::lifecycle::Lifecycle;
use crate::server::lookup::RouteSource;
use crate::server::mailbox::{Mailbox, Mailboxes};
use crate::server::metrics::{Metrics, WorkerMetrics};
use crate::server::tasks::job::TaskSenders;

/// The parts of the server that all workers use.
pub struct WorkerServices {
    pub config: Arc<LiveConfig>,
    pub lifecycle: Arc<Lifecycle>,
    pub tls: Arc<TlsAcceptor>,
    pub source: RouteSource,
    pub leases: Arc<Leases>,
    pub tasks: TaskSenders,
    pub mailboxes: Mailboxes,
    pub budgets: Budgets,
    pub buffer_ages: BufferAges,
    pub metrics: Arc<Metrics>,
}

/// What one worker lends to the connection whose turn it is.
pub struct WorkerContext<'a> {
    pub services: &'a WorkerServices,
    pub mailbox: &'a Arc<Mailbox>,
    pub metrics: &'a WorkerMetrics,
    pub read_buffer: Box<[u8]>,
    pub write_buffer: Vec<u8>,
    /// Read once for each round of events.
    pub now: Instant,
}

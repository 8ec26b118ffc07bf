//! What a connection can reach during its turn.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashSet;
use mio::Token;

use crate::config::SettingsCache;
use crate::server::budget::{Room, WorkerBuffers};
use crate::server::client_activity::WorkerClientTable;
use crate::server::mailbox::Mailbox;
use crate::server::metrics::WorkerMetrics;
use crate::server::name_server::NameServer;

/// What a turn reads at most. It also holds the longest PROXY header.
pub const TURN_INPUT_BYTES: usize = 80 << 10;

/// The same while memory is short, since each frame that waits for a permit holds its first read.
pub const SHORT_TURN_INPUT_BYTES: usize = 4 << 10;

/// What one worker lends to the connection whose turn it is.
pub struct WorkerContext<'a> {
    pub server: &'a Arc<NameServer>,
    pub mailbox: &'a Arc<Mailbox>,
    pub metrics: &'a WorkerMetrics,
    pub settings: SettingsCache<'a>,
    pub buffers: WorkerBuffers,
    pub read_buffer: Box<[u8]>,
    /// The replies of one turn.
    pub write_buffer: Vec<u8>,
    /// What a turn may read, unless its frame has a permit. A longer frame needs one.
    pub read_limit: usize,
    /// The connections whose large frames have to show progress.
    pub admitted: HashSet<Token>,
    /// Read once for each round of events. It leaves out the times when the worker did not run.
    pub now: Instant,
    /// Read with `now`. It is the same on all workers.
    pub uptime: Duration,
    pub clients: WorkerClientTable,
    /// When each connection that waits for its address's rate is due, the earliest on top.
    pub slowed: BinaryHeap<Reverse<(Duration, Token)>>,
}

impl WorkerContext<'_> {
    pub fn update_read_limit(&mut self) {
        let (budget, settings) = (&self.server.budget, self.settings.load());
        let is_short = budget.is_short(Room::Brokers, settings) || budget.is_short(Room::Clients, settings);
        self.read_limit = if is_short { SHORT_TURN_INPUT_BYTES } else { TURN_INPUT_BYTES };
    }
}

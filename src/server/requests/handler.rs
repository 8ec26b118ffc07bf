//! Where a handler runs.

use std::time::Duration;

use crate::config::Settings;
use crate::net::IncomingRequest;
use crate::net::reply::{Outcome, Reply};
use crate::routes::{Leases, Reader};
use crate::server::mailbox::JobOrder;
use crate::server::tasks::context::{DiskContext, QueryContext, WriterContext};
use crate::server::tasks::job::Step;

pub enum Handler {
    /// Workers answer these in batches: see `lookup`.
    Lookup,
    /// A worker answers it or parks it: see `watch`.
    Watch,
    /// At once, on the worker. It must be quick and must never wait.
    Worker(fn(&InlineContext, &IncomingRequest) -> Outcome),
    /// On the query thread, for a short read.
    Query(JobOrder, fn(&mut QueryContext, &IncomingRequest) -> Outcome),
    /// On the list thread, for a read that may take long.
    List(JobOrder, fn(&mut QueryContext, &IncomingRequest) -> Outcome),
    /// On the writer, to change routes.
    Writer(fn(&mut WriterContext, &IncomingRequest) -> Outcome),
    /// On the disk thread, to change a file.
    Disk(fn(&mut DiskContext, &IncomingRequest) -> Outcome),
    /// On several threads in turn. The function runs on the worker, and gives the first step.
    Steps(fn(&IncomingRequest, &Settings) -> Result<Step, Reply>),
}

/// What a handler can reach on a worker.
pub struct InlineContext<'a> {
    pub routes: &'a Reader,
    pub leases: &'a Leases,
    pub uptime: Duration,
}

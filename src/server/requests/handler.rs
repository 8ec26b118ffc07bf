//! Where a handler runs.

use std::time::Duration;

use crate::config::Settings;
use crate::net::IncomingRequest;
use crate::net::reply::{Outcome, Reply};
use crate::routes::{Leases, Reader};
use crate::server::mailbox::JobLane;
use crate::server::tasks::context::{DiskContext, QueryContext, WriterContext};
use crate::server::tasks::job::{JobStep, StepFn};

pub enum Handler {
    /// Workers answer these in batches: see `lookup`.
    Lookup,
    /// A worker answers it or parks it: see `watch`.
    Watch,
    /// At once, on the worker. It must never wait, and its work must not grow with the tables.
    Worker(fn(&WorkerHandlerContext, &IncomingRequest) -> Outcome),
    /// On the query thread, for a read that takes up to milliseconds.
    Query(JobLane, fn(&mut QueryContext, &IncomingRequest) -> Outcome),
    /// On the list thread, for a read that may take long.
    List(JobLane, fn(&mut QueryContext, &IncomingRequest) -> Outcome),
    /// On the writer, to change routes.
    Writer(fn(&mut WriterContext, &IncomingRequest) -> Outcome),
    /// On the disk thread, to change a file.
    Disk(fn(&mut DiskContext, &IncomingRequest) -> Outcome),
    /// On several threads in turn. The function runs on the worker, and gives the first step.
    Steps(fn(&IncomingRequest, &Settings) -> Result<JobStep, Reply>),
}

impl Handler {
    /// For a request that leaves its worker. One that a worker answers does so only if it is absurdly long.
    pub fn first_step(&self, request: IncomingRequest, settings: &Settings) -> Result<JobStep, Reply> {
        Ok(match *self {
            Self::Lookup | Self::Watch | Self::Worker(_) => {
                return Err(Reply::error("the request is too long"));
            }
            Self::Query(lane, run) => JobStep::Query(lane, bind(run, request)),
            Self::List(lane, run) => JobStep::List(lane, bind(run, request)),
            Self::Writer(run) => JobStep::Write(bind(run, request)),
            Self::Disk(run) => JobStep::Disk(bind(run, request)),
            Self::Steps(first) => first(&request, settings)?,
        })
    }
}

/// Packs a handler with its request, to run on another thread.
fn bind<C: 'static>(handler: fn(&mut C, &IncomingRequest) -> Outcome, request: IncomingRequest) -> StepFn<C> {
    let request = request.into_owned();
    Box::new(move |context| handler(context, &request).map(JobStep::Reply))
}

/// What a handler can reach on a worker.
pub struct WorkerHandlerContext<'a> {
    pub routes: &'a Reader,
    pub leases: &'a Leases,
    pub uptime: Duration,
}

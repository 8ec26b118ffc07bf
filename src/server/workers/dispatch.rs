//! One turn's frames in, their replies out. Look-ups are answered in batches; the rest go as their row says.

use std::iter::zip;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;
use bytes::Bytes;

use super::context::WorkerServices;
use super::pending_jobs::PendingJobs;
use crate::config::Settings;
use crate::net::reply::Reply;
use crate::net::{Access, IncomingRequest, Peer};
use crate::routes::snapshot::{FIND_BATCH, FoundTopics};
use crate::server::client_activity::{ClientActivity, WorkerClientTable};
use crate::server::fair_share::LookupPacer;
use crate::server::lookup::Lookup;
use crate::server::mailbox::{ConnectionHandle, ParkedWatch};
use crate::server::metrics::{RefusalReason, RequestTimer, WorkerMetrics};
use crate::server::requests::{Handler, REQUESTS, WorkerHandlerContext};
use crate::server::tasks::job::JobStep;
use crate::server::watch::Watch;
use crate::util::throttled;
use crate::wire::code::{request, response};
use crate::wire::software::Software;
use crate::wire::{Frame, FrameError, Header, LookupHeader, frame, version};

/// A turn ends once its replies reach this size.
pub const TURN_OUTPUT_BYTES: usize = 256 << 10;

/// A body of this size keeps the buffer that it arrived in. A smaller one is cheaper to copy than to pin.
const LARGE_BODY_BYTES: usize = 128 << 10;

/// What a header's field costs beyond its text, while its request waits.
const FIELD_BYTES: usize = 64;

/// Look-ups that are answered together, each with its opaque and the size of its frame.
type LookupBatch<'a> = ArrayVec<(Lookup<'a>, i32, usize), FIND_BATCH>;

pub struct Dispatcher<'a> {
    pub services: &'a WorkerServices,
    pub metrics: &'a WorkerMetrics,
    pub settings: &'a Settings,
    pub peer: Peer,
    pub jobs: &'a mut Option<Box<PendingJobs>>,
    /// Most connections only look routes up, so their handle and `jobs` are made on demand.
    pub new_handle: &'a dyn Fn() -> ConnectionHandle,
    pub out: &'a mut Vec<u8>,
    pub pacer: &'a mut LookupPacer,
    pub activity: &'a mut ClientActivity,
    pub clients: &'a mut WorkerClientTable,
    pub uptime: Duration,
}

impl Dispatcher<'_> {
    /// Handles whole frames until the output or the jobs are full, and gives the number of bytes used.
    ///
    /// `owner` holds `input`, unless that is the worker's read buffer.
    pub fn run(&mut self, input: &[u8], owner: Option<&Bytes>) -> Result<usize, FrameError> {
        let mut rest = input;
        while !self.is_full() {
            let Some(frame) = frame::split(rest, self.settings.frame_max_length)? else { break };
            // The first frame tells the client's software.
            let may_batch = self.pacer.slowed.is_empty() && self.activity.software.is_some();
            let mut used = if may_batch { self.run_batch(rest) } else { 0 };
            if used == 0 {
                let header = Header::decode(&frame)?;
                self.activity.software.get_or_insert_with(|| Software::of(&frame, header.version));
                self.serve_or_set_aside(header, &frame, owner);
                used = frame.size();
            }
            rest = &rest[used..];
        }
        Ok(input.len() - rest.len())
    }

    /// Handles the first frame, whose header a decoder has parsed, and gives its size.
    #[cold]
    pub fn run_parsed(&mut self, header: Header, input: &Bytes) -> Result<usize, FrameError> {
        let frame = frame::split(input, usize::MAX)?.expect("the input starts with a frame");
        self.serve_or_set_aside(header, &frame, Some(input));
        Ok(frame.size())
    }

    /// Answers the slowed look-ups whose time has come.
    #[cold]
    pub fn run_slowed(&mut self) {
        while !self.pacer.slowed.is_empty() && self.out.len() < TURN_OUTPUT_BYTES && self.admit() {
            let (header, charge) = *self.pacer.slowed.pop_front().expect("it is not empty");
            self.serve(header, &[], charge.amount(), None);
        }
    }

    /// Answers the plain look-ups that `input` starts with, and gives the number of bytes used.
    #[inline(never)]
    fn run_batch(&mut self, mut input: &[u8]) -> usize {
        let mut batch = LookupBatch::new();
        while !batch.is_full()
            && let Ok(Some(frame)) = frame::split(input, self.settings.frame_max_length)
            && let mut header = LookupHeader::default()
            && header.scan(&frame).is_some()
            && let Some(lookup) = self.plain_lookup(&header)
        {
            batch.push((lookup, header.opaque, frame.size()));
            input = &input[frame.size()..];
        }
        if batch.is_empty() { 0 } else { self.answer_lookups(&batch, self.rate()) }
    }

    fn serve_or_set_aside(&mut self, header: Header, frame: &Frame, owner: Option<&Bytes>) {
        let is_lookup = matches!(header.code, request::GET_ROUTEINFO_BY_TOPIC | request::WATCH_ROUTE);
        if !is_lookup || self.pacer.slowed.is_empty() && self.admit() {
            return self.serve(header, frame.body, frame.size(), owner);
        }
        let bytes = size_of::<Header>() + frame.header.len() + FIELD_BYTES * header.fields.iter().count();
        let charge = self.services.budgets.buffered_bytes.charge(bytes);
        self.pacer.slowed.push_back(Box::new((header.into_owned(), charge)));
    }

    /// `size` is that of the request's frame.
    fn serve(&mut self, header: Header, body: &[u8], size: usize, owner: Option<&Bytes>) {
        if let Some(lookup) = self.plain_lookup(&header.to_lookup()) {
            self.answer_lookups(&[(lookup, header.opaque, size)], None);
            return;
        }
        if header.is_response() {
            return;
        }
        let (row, opaque) = (row_of(header.code), (!header.is_oneway()).then_some(header.opaque));
        let request_bytes = size + FIELD_BYTES * header.fields.iter().count();
        match self.first_step(header, body, owner) {
            Ok(None) => {}
            Ok(Some(JobStep::Reply(reply))) | Err(reply) => self.send(row, opaque, reply),
            Ok(Some(step)) => self.enqueue(row, step, opaque, request_bytes),
        }
    }

    /// A broker is never slowed: it closes its connection when a look-up times out, and its routes go with that.
    fn rate(&self) -> Option<NonZero<u32>> {
        let is_broker = || self.jobs.as_ref().is_some_and(|jobs| jobs.connection.is_broker());
        self.settings.max_lookups_per_second_per_address.filter(|_| !is_broker())
    }

    fn admit(&mut self) -> bool {
        self.pacer.admit(self.rate(), self.peer.socket.ip(), self.uptime)
    }

    fn is_full(&self) -> bool {
        self.out.len() >= TURN_OUTPUT_BYTES
            || self.pacer.is_full()
            || self.jobs.as_ref().is_some_and(|jobs| jobs.is_full(self.settings.frame_max_length))
    }

    /// A look-up that is well formed, wants its reply and may have it.
    #[inline(always)]
    fn plain_lookup<'i>(&self, header: &LookupHeader<'i>) -> Option<Lookup<'i>> {
        let wanted =
            header.code == request::GET_ROUTEINFO_BY_TOPIC && !header.is_response() && !header.is_oneway();
        if wanted && !self.sends_away(header.version) && self.services.lifecycle.is_ready(self.settings) {
            Lookup::parse(header, &self.peer, self.settings).ok()
        } else {
            None
        }
    }

    #[inline]
    fn sends_away(&self, version: i32) -> bool {
        version >= version::GO_AWAY && self.services.lifecycle.is_sending_away()
    }

    /// Answers as many as it has room for and `rate` allows now, and gives the size of their frames.
    #[inline(never)]
    fn answer_lookups(&mut self, batch: &[(Lookup, i32, usize)], rate: Option<NonZero<u32>>) -> usize {
        // Loaded after the read, so it shows every write that the peer can have heard of.
        let view = self.services.tables.view(self.settings);
        let mut topics = FoundTopics::new();
        view.routes.find_all(batch.iter().map(|(lookup, ..)| &*lookup.topic), &mut topics);
        let (mut used, mut found, mut missing) = (0, 0, 0);
        for ((lookup, opaque, size), &topic) in zip(batch, &topics) {
            if self.out.len() >= TURN_OUTPUT_BYTES
                || rate.is_some_and(|rate| !self.pacer.take_free_slot(rate, self.uptime))
            {
                break;
            }
            if view.write_reply(lookup, topic, *opaque, self.out) {
                found += 1;
            } else if lookup.may_forward {
                self.forward(lookup, *opaque);
            } else {
                missing += 1;
                self.clients.note_miss(&lookup.topic, self.peer.socket.ip(), self.uptime);
            }
            used += size;
        }
        self.metrics.count_lookups(found, missing);
        self.activity.recent_lookups += f64::from((found + missing) as u32);
        used
    }

    #[cold]
    fn forward(&mut self, lookup: &Lookup, opaque: i32) {
        let step = JobStep::Forward(Box::new(lookup.clone().into_owned()));
        self.enqueue(row_of(request::GET_ROUTEINFO_BY_TOPIC), step, Some(opaque), lookup.text_bytes());
    }

    /// `None`: the request needs nothing more from this turn.
    fn first_step(
        &mut self,
        header: Header,
        body: &[u8],
        owner: Option<&Bytes>,
    ) -> Result<Option<JobStep>, Reply> {
        let WorkerServices { lifecycle, tables, leases, .. } = self.services;
        if self.sends_away(header.version) {
            return Err(Reply::go_away());
        }
        let row = REQUESTS.row(header.code)?;
        tracing::trace!("{} sent {}", self.peer, row.name);
        let body = match owner {
            Some(owner) if body.len() >= LARGE_BODY_BYTES => owner.slice_ref(body),
            _ => Bytes::copy_from_slice(body),
        };
        let request = IncomingRequest::new(header, body, self.peer, self.settings);
        if !matches!(row.access, Access::Anyone) {
            let authorize = self.authorization(row.access);
            if request.is_slow_to_verify(self.settings) {
                let request = request.into_owned();
                return Ok(Some(JobStep::Decode(Box::new(move |decoder| {
                    let settings = Arc::clone(&decoder.config.current());
                    authorize(&request, &settings)?;
                    match row.handler.first_step(request, &settings)? {
                        JobStep::Decode(next) => next(decoder),
                        step => Ok(step),
                    }
                }))));
            }
            authorize(&request, self.settings)?;
        }
        Ok(Some(match row.handler {
            Handler::Lookup if !lifecycle.is_ready(self.settings) => return Err(Reply::not_ready()),
            // `serve` has taken all look-ups but the malformed and the oneway.
            Handler::Lookup => {
                Lookup::parse(&request.header.to_lookup(), &self.peer, self.settings)?;
                return Ok(None);
            }
            Handler::Watch => return Ok(self.answer_or_park(&request.header)?.map(JobStep::Reply)),
            Handler::Worker(run) => {
                let context =
                    WorkerHandlerContext { routes: &tables.routes, leases, uptime: lifecycle.uptime() };
                JobStep::Reply(run(&context, &request)?)
            }
            _ => row.handler.first_step(request, self.settings)?,
        }))
    }

    /// The check of an access rule, for this thread or for a decoder.
    fn authorization(
        &mut self,
        access: Access,
    ) -> impl FnOnce(&IncomingRequest, &Settings) -> Result<(), Reply> + use<> {
        let (authorizer, metrics) =
            (Arc::clone(&self.services.authorizer), Arc::clone(&self.services.metrics));
        let broker = matches!(access, Access::Broker).then(|| Arc::clone(&self.jobs().connection));
        move |request, settings| {
            authorizer
                .check(access, request, settings)
                .inspect_err(|_| metrics.refuse(RefusalReason::AllowList))?;
            broker.inspect(|connection| connection.mark_as_broker());
            Ok(())
        }
    }

    fn answer_or_park(&mut self, header: &Header) -> Result<Option<Reply>, Reply> {
        let WorkerServices { lifecycle, tables, budgets, tasks, metrics, .. } = self.services;
        // `clusterTest` gives routes of other servers, whose changes this one does not hear of.
        if self.settings.cluster_test {
            return Err(Reply::unsupported(header.code));
        }
        let watch = Watch::parse(header, &self.peer, self.settings)?;
        self.activity.recent_lookups += 1.0;
        Watch::refusal(lifecycle, self.settings).map_or(Ok(()), Err)?;
        let (reply, digest) = watch.reply(&tables.view(self.settings));
        if watch.digest != Some(digest) || header.is_oneway() {
            return Ok(Some(reply));
        }
        let (charge, limit) = (budgets.watches.charge(1), self.settings.max_route_watches);
        if budgets.watches.used() > limit {
            throttled!(WARN, "{} has to poll: maxRouteWatches ({limit}) is reached", self.peer);
            metrics.refuse(RefusalReason::WatchLimit);
            return Ok(Some(reply.fields([])));
        }
        self.metrics.count_request(row_of(header.code), reply.code);
        tasks.park(ParkedWatch { watch, connection: Arc::clone(&self.jobs().connection), _charge: charge });
        Ok(None)
    }

    fn enqueue(&mut self, row: usize, step: JobStep, opaque: Option<i32>, request_bytes: usize) {
        // Anyone may send queries and leave them waiting, so those stop early enough to leave room for writes.
        let (services, share) = (self.services, if step.is_query() { 4 } else { 2 });
        if services.budgets.queued_bytes.used() > self.settings.max_buffered_bytes / share {
            throttled!(WARN, "refused a request of {}: the queues are full (maxBufferedBytes)", self.peer);
            services.metrics.refuse(RefusalReason::BufferLimit);
            let remark = "[OVERLOAD]system busy, start flow control for a while (maxBufferedBytes)";
            return self.send(row, opaque, Reply::new(response::SYSTEM_BUSY, remark));
        }
        self.jobs().push(step, opaque, Some(RequestTimer::start(row)), request_bytes, services);
    }

    fn send(&mut self, row: usize, opaque: Option<i32>, reply: Reply) {
        self.metrics.count_request(row, reply.code);
        if let Some(opaque) = opaque {
            reply.write(opaque, self.settings.serialize_type, self.out);
        }
    }

    fn jobs(&mut self) -> &mut PendingJobs {
        self.jobs.get_or_insert_with(|| Box::new(PendingJobs::new((self.new_handle)())))
    }
}

/// Where the metrics count a request code.
fn row_of(code: i32) -> usize {
    REQUESTS.position(code).unwrap_or(REQUESTS.rows.len())
}

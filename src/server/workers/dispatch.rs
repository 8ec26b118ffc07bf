//! One turn's frames in, their replies out. Look-ups are answered in batches; the rest go as their row says.

use std::iter::zip;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;
use bytes::Bytes;
use futures_util::FutureExt;

use super::context::TURN_INPUT_BYTES;
use super::jobs::Jobs;
use crate::config::Settings;
use crate::net::reply::Reply;
use crate::net::{Access, IncomingRequest, Peer};
use crate::routes::snapshot::{FIND_BATCH, FoundTopics};
use crate::server::budget::{Class, Permit, Reservation, Room};
use crate::server::client_activity::{ClientActivity, WorkerClientTable};
use crate::server::fair_share::LookupPacer;
use crate::server::lookup::{Lookup, LookupView};
use crate::server::mailbox::{ConnectionHandle, JobResult, LongHeader, ParkedWatch};
use crate::server::metrics::{RefusalReason, RequestTimer, WorkerMetrics};
use crate::server::name_server::NameServer;
use crate::server::pool::Work;
use crate::server::requests::{Call, Handler, REQUESTS, authorize, note_refusal};
use crate::server::watch::Watch;
use crate::util::{append, throttled};
use crate::wire::code::{request, response};
use crate::wire::software::Software;
use crate::wire::{Frame, FrameError, Head, Header, LookupHeader, frame};

/// A turn ends once its replies reach this size.
pub const TURN_OUTPUT_BYTES: usize = 256 << 10;

/// A ready route of this size goes from the snapshot to the socket, with no copy between.
const LONG_ROUTE_BYTES: usize = 8 << 10;

/// A body of this size keeps the buffer that it arrived in. A smaller one is cheaper to copy than to pin.
const LARGE_BODY_BYTES: usize = 128 << 10;

/// What a header's field costs beyond its text, while its request waits.
const FIELD_BYTES: usize = 64;
/// What a job costs beyond the bytes of its request.
const JOB_BYTES: usize = 1536;

/// Look-ups that are answered together, each with its opaque and the size of its frame.
type LookupBatch<'a> = ArrayVec<(Lookup<'a>, i32, usize), FIND_BATCH>;

pub struct Dispatcher<'a> {
    pub server: &'a Arc<NameServer>,
    pub metrics: &'a WorkerMetrics,
    pub settings: &'a Settings,
    pub view: &'a LookupView<'a>,
    pub peer: Peer,
    /// That of the first frame, if it is a large one.
    pub permit: Option<Permit>,
    pub jobs: &'a mut Option<Box<Jobs>>,
    /// Most connections only look routes up, so their handle and `jobs` are made on demand.
    pub new_handle: &'a dyn Fn() -> ConnectionHandle,
    pub out: &'a mut Vec<u8>,
    /// The body of the last reply in `out`, if it is not copied there. Only the input's last request gets one.
    pub tail: &'a [u8],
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
            let split = frame::split(rest, self.settings.frame_max_length);
            let Some(frame) = split.inspect_err(|error| self.note_bad_frame(rest, error))? else { break };
            if let Some(owner) = owner.filter(|_| frame.header.len() > TURN_INPUT_BYTES) {
                self.parse_elsewhere(owner.slice_ref(&rest[..frame.size()]));
                rest = &rest[frame.size()..];
                continue;
            }
            // The first frame tells the client's software.
            let may_batch = self.pacer.slowed.is_empty() && self.activity.software.is_some();
            let mut used = if may_batch { self.run_batch(rest) } else { 0 };
            if used == 0 {
                let header = Header::decode(&frame)?;
                self.activity.software.get_or_insert_with(|| Software::of(&frame, &header));
                self.serve_or_set_aside(header, &frame, owner);
                used = frame.size();
            }
            rest = &rest[used..];
        }
        Ok(input.len() - rest.len())
    }

    /// Answers what earlier turns have left: a long header, slowed look-ups, and watches whose wait is over.
    #[cold]
    pub fn run_backlog(&mut self, has_room: bool) -> Result<(), FrameError> {
        if let Some(long) = self.jobs.as_mut().and_then(|jobs| jobs.parsed.take()) {
            let LongHeader { header, frame } = *long;
            self.serve_or_set_aside(header?, &whole_frame(&frame), Some(&frame));
        }
        if !has_room {
            return Ok(());
        }
        while !self.pacer.slowed.is_empty() && self.out.len() < TURN_OUTPUT_BYTES && self.admit() {
            let (header, bytes) = *self.pacer.slowed.pop_front().expect("it is not empty");
            self.serve(header, &[], bytes, None);
        }
        let Some(jobs) = self.jobs else { return Ok(()) };
        while let Some(ParkedWatch { watch, .. }) =
            jobs.watches_to_answer.pop_front_if(|_| self.out.len() < TURN_OUTPUT_BYTES)
        {
            jobs.watches = [jobs.watches[0] - 1, jobs.watches[1] - watch.bytes()];
            let reply = Watch::refusal(&self.server.lifecycle, self.settings)
                .unwrap_or_else(|| watch.reply(self.view).0);
            reply.write(watch.opaque, self.settings.serialize_type, self.out);
        }
        jobs.watches_to_answer.shrink_to(2 * jobs.watches_to_answer.len());
        Ok(())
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
        if batch.is_empty() { 0 } else { self.answer_lookups(&batch, self.rate(), input.is_empty()) }
    }

    fn serve_or_set_aside(&mut self, header: Header, frame: &Frame, owner: Option<&Bytes>) {
        let is_lookup = matches!(header.code, request::GET_ROUTEINFO_BY_TOPIC | request::WATCH_ROUTE);
        if !is_lookup || self.pacer.slowed.is_empty() && self.admit() {
            return self.serve(header, frame.body, frame.size(), owner);
        }
        let bytes = size_of::<Header>() + frame.header.len() + FIELD_BYTES * header.fields.iter().count();
        self.pacer.slowed.push_back(Box::new((header.into_owned(), bytes)));
    }

    /// `size` is that of the request's frame.
    fn serve(&mut self, header: Header, body: &[u8], size: usize, owner: Option<&Bytes>) {
        if let Some(lookup) = self.plain_lookup(&header.to_lookup()) {
            self.answer_lookups(&[(lookup, header.opaque, size)], None, false);
            return;
        }
        if header.is_response() {
            return;
        }
        let (row, opaque) = (row_of(header.code), (!header.is_oneway()).then_some(header.opaque));
        if let Some(reply) = self.answer_or_queue(header, body, size, owner).unwrap_or_else(Some) {
            self.send(row, opaque, reply);
        }
    }

    /// A broker is never slowed: it closes its connection when a look-up times out.
    fn rate(&self) -> Option<NonZero<u32>> {
        self.settings.max_lookups_per_second_per_address.filter(|_| !self.is_broker())
    }

    fn is_broker(&self) -> bool {
        self.jobs.as_ref().is_some_and(|jobs| jobs.connection.is_broker())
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
        if wanted && self.server.lifecycle.is_ready(self.settings) {
            Lookup::parse(header, &self.peer, self.settings).ok()
        } else {
            None
        }
    }

    /// Answers as many as it has room for and `rate` allows now, and gives the size of their frames.
    #[inline(never)]
    fn answer_lookups(
        &mut self,
        batch: &[(Lookup, i32, usize)],
        rate: Option<NonZero<u32>>,
        ends_input: bool,
    ) -> usize {
        let (view, mut topics) = (self.view, FoundTopics::new());
        view.routes.find_all(batch.iter().map(|(lookup, ..)| &*lookup.topic), &mut topics);
        let (mut used, mut found, mut missing) = (0, 0, 0);
        for ((lookup, opaque, size), &topic) in zip(batch, &topics) {
            if self.out.len() >= TURN_OUTPUT_BYTES
                || rate.is_some_and(|rate| !self.pacer.take_free_slot(rate, self.uptime))
            {
                break;
            }
            if let Some(route) = view.ready_route(lookup, topic) {
                Head::response(response::SUCCESS, *opaque).write(
                    self.settings.serialize_type,
                    route.len(),
                    self.out,
                );
                if route.len() >= LONG_ROUTE_BYTES && ends_input && batch.len() == 1 {
                    self.tail = route;
                } else {
                    append(route, self.out);
                }
                found += 1;
            } else if view.write_reply(lookup, topic, *opaque, self.out) {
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

    /// `None`: the request needs nothing more from this turn.
    fn answer_or_queue(
        &mut self,
        header: Header,
        body: &[u8],
        size: usize,
        owner: Option<&Bytes>,
    ) -> Result<Option<Reply>, Reply> {
        let server = self.server;
        let row = REQUESTS.row(header.code)?;
        tracing::trace!("{} sent {}", self.peer, row.name);
        let body = match owner {
            Some(owner) if body.len() >= LARGE_BODY_BYTES => owner.slice_ref(body),
            _ => Bytes::copy_from_slice(body),
        };
        let request = IncomingRequest::new(header, body, self.peer, self.settings);
        let mut unchecked = Some(row.access).filter(|access| !matches!(access, Access::Anyone));
        if let Some(access) = unchecked.take_if(|_| !request.is_slow_to_verify(self.settings)) {
            authorize(server, access, &request, &self.jobs().connection)?;
            self.peer.is_broker = self.is_broker();
        }
        match row.handler {
            (class, Handler::Task(run)) => {
                let (header, peer) = (&request.header, self.peer);
                let bytes = size + FIELD_BYTES * header.fields.iter().count();
                let reserved = self.reserve(class, bytes);
                let reservation =
                    reserved.inspect_err(|busy| note_refusal(server, header, peer, busy.remark()))?;
                let (code, opaque) = (header.code, (!header.is_oneway()).then_some(header.opaque));
                let connection = Arc::clone(&self.jobs().connection);
                let call = Call { request: request.into_owned(), connection, reservation };
                self.queue(code, opaque, class, bytes, call.answer(Arc::clone(server), unchecked, run));
                Ok(None)
            }
            _ if unchecked.is_some() => Err(Reply::error("the request is too long")),
            (_, Handler::Worker(run)) => run(server, &request).map(Some),
            (_, Handler::Watch) => self.answer_or_park(&request),
            (_, Handler::Lookup) if !server.lifecycle.is_ready(self.settings) => Err(Reply::not_ready()),
            // `serve` has taken all look-ups but the malformed and the oneway.
            (_, Handler::Lookup) => {
                Lookup::parse(&request.header.to_lookup(), &self.peer, self.settings)?;
                Ok(None)
            }
        }
    }

    fn answer_or_park(&mut self, request: &IncomingRequest) -> Result<Option<Reply>, Reply> {
        let (server, settings, header) = (self.server, self.settings, &request.header);
        // `clusterTest` gives routes of other servers, whose changes this one does not hear of.
        if settings.cluster_test {
            return Err(Reply::unsupported(header.code));
        }
        let watch = Watch::parse(request, settings)?;
        self.activity.recent_lookups += 1.0;
        Watch::refusal(&server.lifecycle, settings).map_or(Ok(()), Err)?;
        let (reply, has_news) = watch.reply(self.view);
        if has_news || header.is_oneway() {
            return Ok(Some(reply));
        }
        let Jobs { watches: own, connection, .. } = self.jobs();
        match server.budget.reserve_watch(watch.bytes(), *own, settings) {
            Ok(charges) => {
                *own = [own[0] + 1, own[1] + watch.bytes()];
                let _ = server.watches.send(ParkedWatch::new(watch, connection, charges));
                self.metrics.count_request(row_of(header.code), reply.code);
                Ok(None)
            }
            Err(setting) => {
                throttled!(WARN, "{} has to poll: {setting} leaves no room for its watch", self.peer);
                server.metrics.refuse(RefusalReason::WatchLimit);
                if watch.is_of_many {
                    return Err(Reply::new(response::FLOW_CONTROL, format_args!("{setting} leaves no room")));
                }
                Ok(Some(reply.fields([])))
            }
        }
    }

    /// A look-up that missed under `clusterTest`.
    #[cold]
    fn forward(&mut self, lookup: &Lookup, opaque: i32) {
        let (code, bytes) = (request::GET_ROUTEINFO_BY_TOPIC, lookup.text_bytes());
        let (server, lookup) = (Arc::clone(self.server), lookup.clone().into_owned());
        match self.reserve(Class::Query, bytes) {
            Ok(reservation) => self.queue(code, Some(opaque), Class::Query, bytes, async move {
                let _reservation = reservation;
                server.outgoing.forward(&lookup).await
            }),
            Err(busy) => self.send(row_of(code), Some(opaque), busy),
        }
    }

    /// A long header would hold the worker for too long. The job's result comes back through [`Self::run_backlog`].
    #[cold]
    fn parse_elsewhere(&mut self, frame: Bytes) {
        let (server, permit) = (Arc::clone(self.server), self.permit.take());
        let charge = server.budget.buffers(self.room(), permit.is_some()).charge(frame.len());
        self.jobs().is_parsing = true;
        self.jobs().push(Class::Write, 0, async move {
            let _held = (permit, charge);
            let parse = |_: &_| LongHeader {
                header: Header::decode(&whole_frame(&frame)).map(Header::into_owned),
                frame,
            };
            JobResult::Parsed(Box::new(server.blocking(Work::Parse, parse).await))
        });
    }

    /// The connection is closed for it, and a broker that sent it would never learn why.
    #[cold]
    fn note_bad_frame(&self, input: &[u8], error: &FrameError) {
        if let Some(header) = Header::peek(input) {
            note_refusal(self.server, &header, self.peer, &error.to_string());
        }
    }

    fn reserve(&mut self, class: Class, request_bytes: usize) -> Result<Reservation, Reply> {
        // Any other job may wait for the disk or the peer, and must not keep other frames out meanwhile.
        let permit = self.permit.take().filter(|_| class == Class::Registration && !self.jobs().is_writing());
        let (server, bytes) = (self.server, request_bytes + JOB_BYTES);
        server.budget.reserve(self.room(), class, bytes, permit, self.settings).ok_or_else(|| {
            throttled!(WARN, "refused a request of {}: the queues are full (maxBufferedBytes)", self.peer);
            server.metrics.refuse(RefusalReason::BufferLimit);
            let remark = "[OVERLOAD]system busy, start flow control for a while (maxBufferedBytes)";
            Reply::new(response::SYSTEM_BUSY, remark)
        })
    }

    fn room(&self) -> Room {
        if self.is_broker() { Room::Brokers } else { Room::Clients }
    }

    fn queue(
        &mut self,
        code: i32,
        opaque: Option<i32>,
        class: Class,
        bytes: usize,
        answer: impl Future<Output = Reply> + Send + 'static,
    ) {
        let timer = RequestTimer::start(row_of(code));
        self.jobs().push(class, bytes, answer.map(move |reply| JobResult::Reply { timer, opaque, reply }));
    }

    fn send(&mut self, row: usize, opaque: Option<i32>, reply: Reply) {
        self.metrics.count_request(row, reply.code);
        if let Some(opaque) = opaque {
            reply.write(opaque, self.settings.serialize_type, self.out);
        }
    }

    fn jobs(&mut self) -> &mut Jobs {
        self.jobs.get_or_insert_with(|| Box::new(Jobs::new((self.new_handle)())))
    }
}

/// Where the metrics count a request code.
fn row_of(code: i32) -> usize {
    REQUESTS.position(code).unwrap_or(REQUESTS.rows.len())
}

fn whole_frame(bytes: &[u8]) -> Frame<'_> {
    frame::split(bytes, usize::MAX).ok().flatten().expect("it was split off before")
}

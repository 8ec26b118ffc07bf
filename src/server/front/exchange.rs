//! One turn's frames in, their replies out. Look-ups and heartbeats are answered here; the rest become jobs.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrayvec::ArrayVec;
use bytes::Bytes;

use super::lanes::Lanes;
use crate::config::Settings;
use crate::net::Peer;
use crate::routes::snapshot::PREFETCH_BATCH;
use crate::server::job::{Link, Parked};
use crate::server::lookup::{Answer, Lookup};
use crate::server::meters::{Receipt, Refused, WorkerMeter};
use crate::server::reply::Reply;
use crate::server::request::{Forward, Task, authorize, name_field};
use crate::server::shared::Shared;
use crate::server::watch::{Present, Watch};
use crate::util::throttled;
use crate::wire::body::DataVersion;
use crate::wire::code::{request, response};
use crate::wire::{Frame, FrameError, Header, frame, json, version};

/// A turn ends once its replies reach this size.
pub const TURN_OUTPUT_BYTES: usize = 256 << 10;

/// A body of this size keeps the buffer that it arrived in. A smaller one is cheaper to copy than to pin.
const LARGE_BODY_BYTES: usize = 128 << 10;

/// A worker parses a data version itself, so it has to be small.
const MAX_DATA_VERSION_BYTES: usize = 4096;

/// Look-ups that wait to be answered together, each with the offset at which its frame ends.
type Batch<'a> = ArrayVec<(Lookup<'a>, usize), PREFETCH_BATCH>;

pub struct Exchange<'a> {
    pub shared: &'a Shared,
    pub meter: &'a WorkerMeter,
    pub settings: &'a Settings,
    pub peer: Peer,
    pub lanes: &'a mut Option<Box<Lanes>>,
    /// Most connections only look routes up, so their link and lanes are made on demand.
    pub new_link: &'a dyn Fn() -> Link,
    pub out: &'a mut Vec<u8>,
}

impl Exchange<'_> {
    /// Handles whole frames until the output or the lanes are full, and gives the number of bytes used.
    ///
    /// `owner` holds `input`, unless that is the worker's read buffer.
    pub fn run(&mut self, input: &[u8], owner: Option<&Bytes>) -> Result<usize, FrameError> {
        let (mut batch, mut header) = (Batch::new(), Header::default());
        let (mut read, mut used) = (0, 0);
        loop {
            let next = frame::split(&input[read..], self.settings.frame_max_length)
                .and_then(|frame| frame.map(|frame| header.read(&frame).map(|()| frame)).transpose());
            if let Ok(Some(frame)) = &next
                && let Some(lookup) = self.plain_lookup(&header)
            {
                read += frame.size();
                batch.push((lookup, read));
                if !batch.is_full() {
                    continue;
                }
            }
            let batch_was_full = batch.is_full();
            used = self.answer(&mut batch).unwrap_or(used);
            if used < read || self.is_full() {
                return Ok(used);
            }
            if !batch_was_full {
                let Some(frame) = next? else { return Ok(used) };
                self.handle(&header, &frame, owner);
                read += frame.size();
                used = read;
            }
        }
    }

    fn is_full(&self) -> bool {
        self.out.len() >= TURN_OUTPUT_BYTES
            || self.lanes.as_ref().is_some_and(|lanes| lanes.is_full(self.settings.frame_max_length))
    }

    /// A look-up that is well formed, wants its reply and may have it.
    #[inline]
    fn plain_lookup<'i>(&self, header: &Header<'i>) -> Option<Lookup<'i>> {
        let wanted =
            header.code == request::GET_ROUTEINFO_BY_TOPIC && !header.is_response() && !header.is_oneway();
        if wanted && !self.sends_away(header) && self.shared.is_ready(self.settings) {
            Lookup::parse(header, self.settings).ok()
        } else {
            None
        }
    }

    #[inline]
    fn sends_away(&self, header: &Header) -> bool {
        header.version >= version::GO_AWAY && self.shared.draining.load(Ordering::Relaxed)
    }

    /// Empties the batch, and gives the end of the last look-up that it had room to answer.
    fn answer(&mut self, batch: &mut Batch) -> Option<usize> {
        if batch.is_empty() {
            return None;
        }
        // Loaded after the read, so these show every write that the peer can have heard of.
        let (shared, settings) = (self.shared, self.settings);
        let routes = shared.routes.view();
        let kv = (settings.order_message_enable || settings.cluster_test).then(|| shared.kv.table());
        if batch.len() > 1 {
            routes.prefetch(batch.iter().map(|(lookup, _)| &*lookup.topic));
        }
        let (mut used, mut found, mut missing) = (None, 0, 0);
        for (lookup, end) in &*batch {
            if self.out.len() >= TURN_OUTPUT_BYTES {
                break;
            }
            match lookup.answer(&routes, kv.as_deref().map(|table| &**table), settings, self.out) {
                Answer::Found => found += 1,
                Answer::Missing => missing += 1,
                Answer::Forward(forward) => self.forward(forward, lookup.opaque),
            }
            used = Some(*end);
        }
        self.meter.count_lookups(found, missing);
        batch.clear();
        used
    }

    #[cold]
    fn forward(&mut self, forward: Forward, opaque: i32) {
        let code = request::GET_ROUTEINFO_BY_TOPIC;
        let bytes = forward.topic.len() + forward.zone.as_ref().map_or(0, String::len);
        if let Err(busy) = self.enqueue(code, Task::Forward(forward), Some(opaque), bytes) {
            self.meter.count_request(code, busy.code);
            busy.write(opaque, self.settings.serialize_type.into(), self.out);
        }
    }

    fn handle(&mut self, header: &Header, frame: &Frame, owner: Option<&Bytes>) {
        if header.is_response() {
            return;
        }
        let opaque = (!header.is_oneway()).then_some(header.opaque);
        let Some(reply) = self.respond(header, frame, owner, opaque).unwrap_or_else(Some) else { return };
        self.meter.count_request(header.code, reply.code);
        if let Some(opaque) = opaque {
            reply.write(opaque, self.settings.serialize_type.into(), self.out);
        }
    }

    /// Gives no reply if a job will.
    fn respond(
        &mut self,
        header: &Header,
        frame: &Frame,
        owner: Option<&Bytes>,
        opaque: Option<i32>,
    ) -> Result<Option<Reply>, Reply> {
        if self.sends_away(header) {
            return Err(Reply::go_away());
        }
        authorize(header, self.peer, self.settings)
            .inspect_err(|_| self.shared.meters.refuse(Refused::AllowList))?;
        match header.code {
            request::GET_ROUTEINFO_BY_TOPIC if !self.shared.is_ready(self.settings) => {
                Err(Reply::not_ready())
            }
            // What is left of look-ups is the malformed and the oneway.
            request::GET_ROUTEINFO_BY_TOPIC => Lookup::parse(header, self.settings).map(|_| None),
            // `clusterTest` gives routes of other servers, whose changes this one does not hear of.
            request::WATCH_ROUTE if !self.settings.cluster_test => self.watch(header),
            request::BROKER_HEARTBEAT => self.renew(header).map(|_| Some(Reply::success())),
            request::QUERY_DATA_VERSION => self.query_data_version(header, frame.body).map(Some),
            _ => {
                let body = match owner {
                    Some(owner) if frame.body.len() >= LARGE_BODY_BYTES => owner.slice_ref(frame.body),
                    _ => Bytes::copy_from_slice(frame.body),
                };
                let task = Task::parse(header, body, self.settings)?;
                self.enqueue(header.code, task, opaque, frame.size()).map(|()| None)
            }
        }
    }

    fn watch(&mut self, header: &Header) -> Result<Option<Reply>, Reply> {
        let watch = Watch::parse(header, self.settings)?;
        let (reply, digest) = Present::load(self.shared, self.settings).reply(&watch);
        if digest.is_none() || digest != watch.digest || header.is_oneway() {
            return Ok(Some(reply));
        }
        let (seat, limit) = (self.shared.watches.charge(1), self.settings.max_route_watches);
        if self.shared.watches.used() > limit {
            throttled!(WARN, "{} has to poll: maxRouteWatches ({limit}) is reached", self.peer);
            self.shared.meters.refuse(Refused::WatchLimit);
            return Ok(Some(reply.fields([])));
        }
        let link = Arc::clone(&self.lanes().link);
        self.meter.count_request(header.code, reply.code);
        self.shared.queues.park(Parked { watch, link, _seat: seat });
        Ok(None)
    }

    fn renew(&self, header: &Header) -> Result<Option<DataVersion>, Reply> {
        let cluster = name_field(&header.fields, "clusterName", self.settings.max_name_length)?;
        let address = name_field(&header.fields, "brokerAddr", self.settings.max_name_length)?;
        Ok(self.shared.leases.renew(cluster, address, self.shared.uptime()))
    }

    fn query_data_version(&self, header: &Header, body: &[u8]) -> Result<Reply, Reply> {
        let unreadable = |cause: &str| Reply::error(format_args!("the body is not a DataVersion: {cause}"));
        let claimed = match body.len() {
            0 => None,
            1..=MAX_DATA_VERSION_BYTES => {
                Some(json::parse(body).map_err(|error| unreadable(&json::describe(&error)))?)
            }
            _ => return Err(unreadable("it is too long")),
        };
        let held = self.renew(header)?;
        let reply = Reply::success().fields([("changed", (held.is_none() || held != claimed).to_string())]);
        Ok(match held {
            Some(version) => reply.json(&version),
            None => reply,
        })
    }

    /// Anyone may ask questions and leave them waiting, so they stop early enough to leave room for writes.
    fn check_queue_room(&self, task: &Task) -> Result<(), Reply> {
        let share = if task.is_question() { 4 } else { 2 };
        if self.shared.queued_bytes.used() <= self.settings.max_buffered_bytes / share {
            return Ok(());
        }
        throttled!(WARN, "refused a request of {}: the queues are full (maxBufferedBytes)", self.peer);
        self.shared.meters.refuse(Refused::BufferLimit);
        let remark = "[OVERLOAD]system busy, start flow control for a while (maxBufferedBytes)";
        Err(Reply::new(response::SYSTEM_BUSY, remark))
    }

    fn enqueue(
        &mut self,
        code: i32,
        task: Task,
        opaque: Option<i32>,
        frame_bytes: usize,
    ) -> Result<(), Reply> {
        self.check_queue_room(&task)?;
        let shared = self.shared;
        self.lanes().push(task, opaque, Some(Receipt::new(code)), frame_bytes, shared);
        Ok(())
    }

    fn lanes(&mut self) -> &mut Lanes {
        self.lanes.get_or_insert_with(|| Box::new(Lanes::new((self.new_link)())))
    }
}

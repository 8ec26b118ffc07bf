//! One open connection and its turn. An idle one holds no buffer.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use mio::Token;

use super::context::{TURN_INPUT_BYTES, WorkerContext};
use super::dispatch::{Dispatcher, TURN_OUTPUT_BYTES};
use super::input_buffer::InputBuffer;
use super::large_frame::LargeFrame;
use super::large_header::LargeHeader;
use super::output_queue::OutputQueue;
use super::pending_jobs::PendingJobs;
use super::transport::Transport;
use crate::config::Settings;
use crate::net::CloseReason;
use crate::net::budget::Charge;
use crate::net::reply::Reply;
use crate::routes::ConnectionId;
use crate::server::budgets::Budgets;
use crate::server::client_activity::{ClientActivity, ConnectionSummary};
use crate::server::fair_share::LookupPacer;
use crate::server::held_back::HeldBackGuard;
use crate::server::mailbox::{ConnectionHandle, NewConnection, ParkedWatch};
use crate::server::watch::Watch;

/// A frame that grows by this much has made progress.
const PROGRESS_BYTES: usize = 64 << 10;

/// Makes a connection that the server holds back count as younger than any that is stuck by itself.
const SHED_LAST: Duration = Duration::from_secs(365 * 86_400);

pub struct Connection {
    pub id: ConnectionId,
    /// Its place among its worker's connections.
    pub token: Token,
    pub transport: Transport,
    input: InputBuffer,
    large_frame: Option<Box<LargeFrame>>,
    large_header: Option<Box<LargeHeader>>,
    output: OutputQueue,
    pub jobs: Option<Box<PendingJobs>>,
    /// The server does not read it for now, through no fault of the peer.
    held_back: Option<HeldBackGuard>,
    pub pacer: LookupPacer,
    pub activity: ClientActivity,
    last_active: Instant,
    /// When it last made progress with a frame or with queued output, or had nothing buffered.
    last_progress: Instant,
    /// It is in one of the worker's lists for another turn.
    pub is_scheduled: bool,
    _charge: Charge,
}

impl Connection {
    pub fn new(new: NewConnection, token: Token, context: &WorkerContext) -> Self {
        let NewConnection { id, socket, peer, share, charge } = new;
        Self {
            id,
            token,
            transport: Transport::new(socket, peer),
            input: InputBuffer::new(&context.services.budgets.buffered_bytes),
            large_frame: None,
            large_header: None,
            output: OutputQueue::default(),
            jobs: None,
            held_back: None,
            pacer: LookupPacer::new(share),
            activity: ClientActivity::default(),
            last_active: context.now,
            last_progress: context.now,
            is_scheduled: false,
            _charge: charge,
        }
    }

    /// Reads once, answers what it can in one write, and says whether it could go on at once.
    pub fn take_turn(&mut self, context: &mut WorkerContext) -> Result<bool, CloseReason> {
        if self.input.is_empty() && self.output.is_empty() && !self.transport.is_half_open() {
            self.last_progress = context.now;
        }
        if self.output.flush(&mut self.transport)? {
            (self.last_active, self.last_progress) = (context.now, context.now);
            self.hold_back_or_release(context);
        }
        if self.has_due_lookups(context.uptime) {
            (self.last_active, self.last_progress) = (context.now, context.now);
            self.with_dispatcher(context, |dispatcher, _| dispatcher.run_slowed())?;
        }
        if self.pacer.is_full() && self.transport.is_ending() {
            return Err(CloseReason::Closed);
        }
        // A parsed header has a permit, which must not wait for a peer that does not read.
        if !self.is_paused() || self.large_header.as_ref().is_some_and(|header| header.is_parsed()) {
            let has_frame = self.has_frame(context);
            let limit = if self.is_admitted() { TURN_INPUT_BYTES } else { context.read_limit };
            let count = if has_frame {
                0
            } else {
                self.transport.read(&mut context.read_buffer, limit, context.services)?
            };
            if has_frame || count > 0 {
                self.last_active = context.now;
                self.dispatch(count, context)?;
            }
        }
        self.transport.flush()?;
        let mut has_more = false;
        if self.jobs.is_some() || !self.input.is_empty() {
            if let Some(jobs) = &mut self.jobs {
                jobs.start_next(self.output.is_empty(), context.services);
                has_more = !jobs.watches_to_answer.is_empty()
                    && self.output.is_empty()
                    && self.answer_watches(context)?;
            }
            self.hold_back_or_release(context);
        }
        Ok(has_more
            || self.has_due_lookups(context.uptime)
            || (self.transport.is_readable() || self.has_frame(context)) && !self.is_paused())
    }

    fn has_frame(&self, context: &WorkerContext) -> bool {
        self.large_header.is_some()
            || !self.input.is_empty()
                && self.input.has_frame(context.services.config.current().frame_max_length)
    }

    /// Handles the buffered input and the `count` bytes just read. As a rule none is buffered, and nothing is copied.
    fn dispatch(&mut self, count: usize, context: &mut WorkerContext) -> Result<(), CloseReason> {
        let services = context.services;
        let (mut held, mut parsed) = (None, None);
        if let Some(header) = self.large_header.take() {
            let (input, header) = header.finish();
            (held, parsed) = (Some(input), header);
        } else if !self.input.is_empty() {
            let steps_before = self.input.len() / PROGRESS_BYTES;
            self.input.append(&context.read_buffer[..count]);
            if self.input.len() / PROGRESS_BYTES > steps_before {
                self.last_progress = context.now;
            }
            if !self.has_frame(context) {
                return Ok(());
            }
            let input = self.input.take();
            if LargeHeader::is_first_in(&input) {
                let handle =
                    || ConnectionHandle::new(self.id, self.transport.peer, self.token, context.mailbox);
                let jobs = self.jobs.get_or_insert_with(|| Box::new(PendingJobs::new(handle())));
                self.large_header = Some(Box::new(LargeHeader::parse(input, jobs, services)));
                return Ok(());
            }
            held = Some(input);
        }
        let used = self.with_dispatcher(context, |dispatcher, read| match (parsed, &held) {
            (Some(header), Some(input)) => dispatcher.run_parsed(header?, input),
            _ => dispatcher.run(held.as_deref().unwrap_or(&read[..count]), held.as_ref()),
        })??;
        if let Some(frame) = self.large_frame.take() {
            self.charge_input(&services.budgets);
            if let Some(jobs) = &mut self.jobs {
                jobs.keep_for_decoding(frame.into_permit());
            }
        }
        if used > 0 {
            self.last_progress = context.now;
        }
        self.input.append(&held.as_deref().unwrap_or(&context.read_buffer[..count])[used..]);
        Ok(())
    }

    /// Lends `run` a dispatcher and the read buffer, and sends the replies: those before a bad frame too.
    #[inline]
    fn with_dispatcher<T>(
        &mut self,
        context: &mut WorkerContext,
        run: impl FnOnce(&mut Dispatcher, &[u8]) -> T,
    ) -> Result<T, CloseReason> {
        let &mut WorkerContext { services, mailbox, metrics, uptime, .. } = context;
        let (id, token, peer, was_due) = (self.id, self.token, self.transport.peer, self.pacer.due());
        context.write_buffer.clear();
        let mut dispatcher = Dispatcher {
            services,
            metrics,
            // Loaded after the read, to show every change that the peer can have heard of.
            settings: &services.config.current(),
            peer,
            jobs: &mut self.jobs,
            new_handle: &|| ConnectionHandle::new(id, peer, token, mailbox),
            out: &mut context.write_buffer,
            pacer: &mut self.pacer,
            activity: &mut self.activity,
            clients: &mut context.clients,
            uptime,
        };
        let outcome = run(&mut dispatcher, &context.read_buffer);
        if let Some(due) = self.pacer.due().filter(|&due| Some(due) != was_due) {
            context.slowed.push(Reverse((due, token)));
        }
        self.output.send(context, &mut self.transport)?;
        Ok(outcome)
    }

    /// Decides whether the next turn may read: not while a large frame waits, nor while the connection's jobs are full.
    fn hold_back_or_release(&mut self, context: &mut WorkerContext) {
        context.update_read_limit();
        let size = self.input.announced_size();
        if size > context.read_limit.max(self.input.len()) && self.large_frame.is_none() {
            let seniority = (context.now + context.paused, self.id);
            self.large_frame = Some(Box::new(LargeFrame::new(size, seniority, context)));
        }
        if let Some(frame) = &mut self.large_frame {
            let is_writing = self.jobs.as_ref().is_some_and(|jobs| jobs.is_writing());
            frame.advance(self.input.len(), is_writing, self.token, context);
            self.charge_input(&context.services.budgets);
        }

        let frame_limit = context.services.config.current().frame_max_length;
        // A peer that has closed is read to its end, so that its routes go at once.
        let must_wait = self
            .large_frame
            .as_ref()
            .is_some_and(|frame| frame.is_held_back() && !self.transport.is_ending())
            || self.large_header.as_ref().is_some_and(|header| !header.is_parsed())
            || self.jobs.as_ref().is_some_and(|jobs| jobs.is_full(frame_limit));
        // A peer that does not read its replies holds itself back.
        if must_wait && self.output.is_empty() {
            self.held_back.get_or_insert_with(|| context.services.held_back.begin(self.id));
        } else if self.held_back.take().is_some() {
            (self.last_active, self.last_progress) = (context.now, context.now);
        }
    }

    /// Takes the permit from a large frame whose sender is slow.
    pub fn check_pace(&mut self, context: &WorkerContext) {
        let has_read_all = !self.is_scheduled && self.large_header.is_none();
        if has_read_all && let Some(frame) = &mut self.large_frame {
            frame.check_pace(self.input.len(), context);
            self.charge_input(&context.services.budgets);
        }
    }

    /// Call it when a frame may have got or lost its permit.
    fn charge_input(&mut self, Budgets { admitted_bytes, buffered_bytes, .. }: &Budgets) {
        self.input.charge.move_to(if self.is_admitted() { admitted_bytes } else { buffered_bytes });
    }

    /// It has a write under way, or is sending what is most likely a large registration.
    pub fn is_registering(&self) -> bool {
        self.large_frame.is_some() || self.jobs.as_ref().is_some_and(|jobs| jobs.is_writing())
    }

    pub fn is_admitted(&self) -> bool {
        self.large_frame.as_ref().is_some_and(|frame| frame.is_admitted())
    }

    /// Sends a turn's worth of replies to watches, and says whether it could go on at once.
    fn answer_watches(&mut self, context: &mut WorkerContext) -> Result<bool, CloseReason> {
        let Some(jobs) = &mut self.jobs else { return Ok(false) };
        let settings = context.services.config.current();
        let view = context.services.tables.view(&settings);
        context.write_buffer.clear();
        while let Some(ParkedWatch { watch, .. }) =
            jobs.watches_to_answer.pop_front_if(|_| context.write_buffer.len() < TURN_OUTPUT_BYTES)
        {
            let reply = Watch::refusal(&context.services.lifecycle, &settings)
                .unwrap_or_else(|| watch.reply(&view).0);
            reply.write(watch.opaque, settings.serialize_type, &mut context.write_buffer);
        }
        self.last_active = context.now;
        self.output.send(context, &mut self.transport)?;
        jobs.watches_to_answer.shrink_to(2 * jobs.watches_to_answer.len());
        Ok(!jobs.watches_to_answer.is_empty() && self.output.is_empty())
    }

    /// Sends the reply of a finished job.
    pub fn deliver(
        &mut self,
        opaque: Option<i32>,
        reply: Reply,
        context: &mut WorkerContext,
    ) -> Result<(), CloseReason> {
        let Some(opaque) = opaque else { return Ok(()) };
        self.last_active = context.now;
        if self.output.is_empty() {
            self.last_progress = context.now;
        }
        context.write_buffer.clear();
        let form = context.services.config.current().serialize_type;
        let shared_body = reply.write(opaque, form, &mut context.write_buffer);
        self.output.send(context, &mut self.transport)?;
        shared_body.into_iter().for_each(|body| self.output.push(body.into()));
        Ok(())
    }

    /// TCP holds back a peer that is not read, and nothing is lost.
    fn is_paused(&self) -> bool {
        !self.output.is_empty() || self.held_back.is_some() || self.pacer.is_full()
    }

    fn has_due_lookups(&self, uptime: Duration) -> bool {
        !self.pacer.slowed.is_empty() && !self.is_slowed(uptime) && self.output.is_empty()
    }

    fn is_slowed(&self, uptime: Duration) -> bool {
        self.pacer.due().is_some_and(|due| due > uptime)
            && !self.jobs.as_ref().is_some_and(|jobs| jobs.connection.is_broker())
    }

    pub fn summary(&self) -> ConnectionSummary {
        ConnectionSummary {
            address: self.transport.peer.socket.ip(),
            activity: self.activity,
            is_tls: self.transport.is_tls(),
            is_slowed: self.pacer.due().is_some(),
        }
    }

    fn holds_buffers(&self) -> bool {
        !self.input.is_empty() && !self.is_admitted()
            || !self.output.is_empty()
            || !self.pacer.slowed.is_empty()
            || self.transport.holds_buffers()
    }

    /// Since when it has held buffers without progress.
    pub fn holding_since(&self, context: &WorkerContext) -> Option<Instant> {
        let delay = if self.waits_for_server() { SHED_LAST } else { Duration::ZERO };
        self.holds_buffers().then(|| self.last_progress + context.paused + delay)
    }

    fn waits_for_server(&self) -> bool {
        self.held_back.is_some() || self.is_scheduled && self.transport.is_handshaking()
    }

    /// Leaves a wait for the server out of its time-outs.
    pub fn excuse(&mut self, wait: Duration) {
        self.last_active += wait;
        self.last_progress += wait;
    }

    pub fn check_timeouts(&self, context: &WorkerContext, settings: &Settings) -> Result<(), CloseReason> {
        let now = context.now;
        if self.waits_for_server() || self.is_slowed(context.uptime) {
            return Ok(());
        }
        if settings.idle_timeout().is_some_and(|timeout| now - self.last_active >= timeout) {
            return Err(CloseReason::Idle);
        }
        let awaits_frame =
            (!self.input.is_empty() || self.transport.is_half_open()) && self.output.is_empty();
        if awaits_frame && now - self.last_progress >= settings.frame_timeout() {
            return Err(CloseReason::Stalled);
        }
        Ok(())
    }
}

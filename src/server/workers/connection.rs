//! One open connection and its turn. An idle one holds no buffer.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use mio::Token;

use super::context::{SHORT_TURN_INPUT_BYTES, TURN_INPUT_BYTES, WorkerContext};
use super::dispatch::Dispatcher;
use super::input_buffer::InputBuffer;
use super::jobs::Jobs;
use super::large_frame::LargeFrame;
use super::output_queue::OutputQueue;
use super::transport::Transport;
use crate::config::Settings;
use crate::net::budget::Charge;
use crate::net::reply::Reply;
use crate::net::{CloseReason, Peer};
use crate::routes::ConnectionId;
use crate::server::budget::Room;
use crate::server::client_activity::{ClientActivity, ConnectionSummary};
use crate::server::fair_share::LookupPacer;
use crate::server::held_back::HeldBackGuard;
use crate::server::mailbox::{ConnectionHandle, NewConnection};

/// A frame that grows by this much has made progress.
const PROGRESS_BYTES: usize = 64 << 10;

/// Makes a connection that the server holds back count as younger than any that is stuck by itself.
const SHED_LAST: Duration = Duration::from_secs(365 * 86_400);

/// How long a connection in a spare seat has to show that it is a broker's.
const SPARE_SEAT_TIME: Duration = Duration::from_secs(2);

/// A Java client moves to another server when it finds its connection closed. After `GO_AWAY` it dials the same one.
const IDLE_TIME_WHILE_STOPPING: Duration = Duration::from_secs(1);

pub struct Connection {
    pub id: ConnectionId,
    /// Its place among its worker's connections.
    pub token: Token,
    pub transport: Transport,
    input: InputBuffer,
    large_frame: Option<Box<LargeFrame>>,
    output: OutputQueue,
    pub jobs: Option<Box<Jobs>>,
    /// The server does not read it for now, through no fault of the peer.
    held_back: Option<HeldBackGuard>,
    pub pacer: LookupPacer,
    pub activity: ClientActivity,
    last_active: Instant,
    /// When it last made progress with a frame or with queued output, or had nothing buffered.
    last_progress: Instant,
    /// It is in one of the worker's lists for another turn.
    pub is_scheduled: bool,
    /// For all that it has buffered.
    buffers: Charge,
    _seats: [Charge; 2],
    /// When it came in, if that was beyond the limit on connections.
    spare_since: Option<Instant>,
}

impl Connection {
    pub fn new(new: NewConnection, token: Token, context: &WorkerContext) -> Self {
        let NewConnection { id, socket, peer, share, seats, is_spare } = new;
        Self {
            id,
            token,
            transport: Transport::new(socket, peer),
            input: InputBuffer::default(),
            large_frame: None,
            output: OutputQueue::default(),
            jobs: None,
            held_back: None,
            pacer: LookupPacer::new(share),
            activity: ClientActivity::default(),
            last_active: context.now,
            last_progress: context.now,
            is_scheduled: false,
            buffers: context.buffers.of(Room::Clients).charge(0),
            _seats: seats,
            spare_since: is_spare.then_some(context.now),
        }
    }

    /// Reads once, answers what it can, and writes once. Says whether it could go on at once.
    pub fn take_turn(&mut self, context: &mut WorkerContext) -> Result<bool, CloseReason> {
        self.write_backlog(context)?;
        let count = self.read(context)?;
        let answered = self.answer(count, context);
        // The replies before a bad frame are sent too.
        self.write(context)?;
        answered?;
        self.settle(context);
        Ok(self.can_go_on(context))
    }

    #[inline]
    fn write_backlog(&mut self, context: &mut WorkerContext) -> Result<(), CloseReason> {
        if self.input.is_empty() && self.output.is_empty() && !self.transport.is_half_open() {
            self.last_progress = context.now;
        }
        if self.output.flush(&mut self.transport)? {
            self.note_progress(context);
            self.hold_back_or_release(context);
        }
        Ok(())
    }

    /// Gives the number of bytes that it has left in the worker's read buffer. A frame's rest joins its start instead.
    #[inline]
    fn read(&mut self, context: &mut WorkerContext) -> Result<usize, CloseReason> {
        if self.pacer.is_full() && self.transport.is_ending() && !self.has_due_lookups(context.uptime) {
            return Err(CloseReason::Closed);
        }
        if self.is_paused() || self.has_frame(context) {
            return Ok(0);
        }
        let limit = if self.is_admitted() { TURN_INPUT_BYTES } else { context.read_limit };
        let count = self.transport.read(&mut context.read_buffer, limit, &context.server.tls)?;
        if count > 0 {
            self.last_active = context.now;
        }
        if self.input.is_empty() {
            return Ok(count);
        }
        if (self.input.len() + count) / PROGRESS_BYTES > self.input.len() / PROGRESS_BYTES {
            self.last_progress = context.now;
        }
        self.input.append(&context.read_buffer[..count]);
        Ok(0)
    }

    /// Leaves the replies in the worker's write buffer. As a rule no input is buffered, and none is copied.
    #[inline]
    fn answer(&mut self, count: usize, context: &mut WorkerContext) -> Result<(), CloseReason> {
        let held = (!self.is_paused() && self.has_frame(context)).then(|| self.input.take());
        let has_backlog = self.has_backlog(context.uptime);
        if count == 0 && held.is_none() && !has_backlog {
            return Ok(());
        }
        let (id, token, peer, was_due) = (self.id, self.token, self.transport.peer, self.pacer.due());
        let is_tls = self.transport.is_tls();
        let frame = self.large_frame.take_if(|_| held.is_some());
        // Loaded after the read, to show every change that the peer can have heard of.
        let settings = context.settings.load();
        let view = context.server.lookup_view(settings);
        let mut dispatcher = Dispatcher {
            server: context.server,
            metrics: context.metrics,
            settings,
            view: &view,
            peer: Peer { is_broker: self.is_broker(), ..peer },
            permit: frame.and_then(|frame| frame.into_permit()),
            jobs: &mut self.jobs,
            new_handle: &|| ConnectionHandle::new(id, peer, is_tls, token, context.mailbox),
            out: &mut context.write_buffer,
            tail: &[],
            pacer: &mut self.pacer,
            activity: &mut self.activity,
            clients: &mut context.clients,
            uptime: context.uptime,
        };
        if has_backlog {
            dispatcher.run_backlog(self.output.is_empty())?;
        }
        let input = held.as_deref().unwrap_or(&context.read_buffer[..count]);
        let used = dispatcher.run(input, held.as_ref())?;
        if let tail @ [_, ..] = dispatcher.tail {
            self.output.send_with_tail(dispatcher.out, tail, &mut self.transport)?;
        }
        drop(view);
        self.input.append(&input[used..]);
        if used > 0 || has_backlog {
            self.note_progress(context);
        }
        if let Some(due) = self.pacer.due().filter(|&due| Some(due) != was_due) {
            context.slowed.push(Reverse((due, token)));
        }
        Ok(())
    }

    /// Leaves the worker's write buffer empty.
    #[inline]
    fn write(&mut self, context: &mut WorkerContext) -> Result<(), CloseReason> {
        let sent = self.output.send(&context.write_buffer, &mut self.transport);
        context.write_buffer.clear();
        sent.and_then(|()| self.transport.flush()).map(drop)
    }

    /// Starts the jobs that can run, and accounts for what is left over.
    #[inline]
    fn settle(&mut self, context: &mut WorkerContext) {
        if let Some(jobs) = &mut self.jobs {
            jobs.start_next(self.output.is_empty(), context.server);
        }
        let has_jobs = self.jobs.as_ref().is_some_and(|jobs| !jobs.is_idle());
        if has_jobs || self.held_back.is_some() || !self.input.is_empty() {
            self.hold_back_or_release(context);
        }
        if let Some(jobs) = &mut self.jobs {
            // A large frame that was held back once counts until it is answered.
            if self.held_back.is_some() || has_jobs {
                jobs.waits.begin(context.now);
            } else if self.large_frame.is_none() {
                jobs.waits.end(context.now);
            }
        }
        self.charge_buffers(context);
    }

    #[inline]
    fn can_go_on(&self, context: &WorkerContext) -> bool {
        self.has_backlog(context.uptime)
            || (self.transport.is_readable() || self.has_frame(context)) && !self.is_paused()
    }

    /// Sends the reply of a finished job.
    pub fn deliver(
        &mut self,
        opaque: i32,
        reply: Reply,
        context: &mut WorkerContext,
    ) -> Result<(), CloseReason> {
        self.last_active = context.now;
        if self.output.is_empty() {
            self.last_progress = context.now;
        }
        let form = context.server.config.current().serialize_type;
        let shared_body = reply.write_but_shared(opaque, form, &mut context.write_buffer);
        self.write(context)?;
        shared_body.into_iter().for_each(|body| self.output.push_shared(body));
        Ok(())
    }

    /// Decides whether the next turn may read: not while a large frame waits, nor while the connection's jobs are full.
    fn hold_back_or_release(&mut self, context: &mut WorkerContext) {
        context.update_read_limit();
        let (settings, received) = (context.server.config.current(), self.input.len());
        if self.large_frame.is_none()
            && received >= SHORT_TURN_INPUT_BYTES
            && self.input.announced_size() > context.read_limit.max(received)
        {
            let is_brokers = self.is_broker()
                || self.input.starts_with_registration()
                    && context
                        .server
                        .authorizer
                        .knows_address(&settings.broker_allow_list, &self.transport.peer);
            let room = if is_brokers { Room::Brokers } else { Room::Clients };
            self.large_frame =
                Some(Box::new(LargeFrame::new(self.input.announced_size(), room, self.id, context)));
        }
        if let Some(frame) = &mut self.large_frame {
            let is_writing = self.jobs.as_ref().is_some_and(|jobs| jobs.is_writing());
            frame.advance(received, is_writing, self.token, context);
        }

        // A peer that has closed is read to its end, so that its routes go at once.
        let must_wait = self.large_frame.as_ref().is_some_and(|frame| frame.is_held_back())
            && !self.transport.is_ending()
            || self.jobs.as_ref().is_some_and(|jobs| jobs.is_full(settings.frame_max_length));
        // A peer that does not read its replies holds itself back.
        if must_wait && self.output.is_empty() {
            self.held_back.get_or_insert_with(|| context.server.held_back.begin(self.id));
        } else if self.held_back.take().is_some() {
            self.note_progress(context);
        }
    }

    /// Takes the permit from a large frame whose sender is slow.
    pub fn check_pace(&mut self, context: &mut WorkerContext) {
        let has_read_all = !self.is_scheduled;
        if has_read_all && let Some(frame) = &mut self.large_frame {
            frame.check_pace(self.input.len(), context);
            self.charge_buffers(context);
        }
    }

    #[inline]
    fn charge_buffers(&mut self, context: &mut WorkerContext) {
        let bytes =
            self.input.len() + self.output.own_bytes() + self.transport.buffered_bytes() + self.pacer.bytes();
        if bytes == 0 && self.buffers.amount() == 0 {
            return;
        }
        let (room, budget) = (self.room(), &context.server.budget);
        self.buffers.move_to(if self.is_admitted() {
            budget.buffers(room, true)
        } else {
            context.buffers.of(room)
        });
        self.buffers.set(bytes);
        context.buffers.report_drift(context.settings.load());
    }

    pub fn room(&self) -> Room {
        let usual = if self.is_broker() { Room::Brokers } else { Room::Clients };
        self.large_frame.as_ref().map_or(usual, |frame| frame.room)
    }

    /// The uptime since which it has held buffers without progress.
    #[inline]
    pub fn stuck_since(&self, context: &WorkerContext) -> Option<Duration> {
        let holds_buffers = self.buffers.amount() > 0 && !self.is_admitted() || !self.output.is_empty();
        holds_buffers.then(|| {
            let delay = if self.waits_for_server() { SHED_LAST } else { Duration::ZERO };
            context.uptime.saturating_sub(context.now - self.last_progress) + delay
        })
    }

    /// Leaves a wait for the server out of its time-outs.
    pub fn excuse(&mut self, wait: Duration) {
        self.last_active += wait;
        self.last_progress += wait;
        self.spare_since.iter_mut().for_each(|since| *since += wait);
    }

    pub fn check_timeouts(&self, context: &WorkerContext, settings: &Settings) -> Result<(), CloseReason> {
        let (now, seats) = (context.now, &context.server.seats);
        let is_stranger = self.room() == Room::Clients && !self.is_registering();
        if is_stranger && self.spare_since.is_some_and(|since| now - since >= SPARE_SEAT_TIME) {
            return Err(seats.why_full(settings));
        }
        if self.waits_for_server() || self.is_slowed(context.uptime) {
            return Ok(());
        }
        let is_waiting = !self.output.is_empty() || self.jobs.as_ref().is_some_and(|jobs| !jobs.is_idle());
        let is_done = !is_waiting && !self.is_broker() && now - self.last_active >= IDLE_TIME_WHILE_STOPPING;
        if is_done && self.activity.software.is_some() && context.server.lifecycle.sends_away(self.id) {
            return Err(CloseReason::Stopping);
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

    pub fn summary(&self) -> ConnectionSummary {
        ConnectionSummary {
            address: self.transport.peer.socket.ip(),
            activity: self.activity,
            watches: self.jobs.as_ref().map_or(0, |jobs| jobs.watches[0]),
            is_tls: self.transport.is_tls(),
            is_slowed: self.pacer.due().is_some(),
        }
    }

    /// It has a write under way, or is sending what is most likely a large registration.
    pub fn is_registering(&self) -> bool {
        self.large_frame.is_some() || self.jobs.as_ref().is_some_and(|jobs| jobs.is_writing())
    }

    pub fn is_admitted(&self) -> bool {
        self.large_frame.as_ref().is_some_and(|frame| frame.is_admitted())
    }

    fn is_broker(&self) -> bool {
        self.jobs.as_ref().is_some_and(|jobs| jobs.connection.is_broker())
    }

    /// TCP holds back a peer that is not read, and nothing is lost.
    fn is_paused(&self) -> bool {
        !self.output.is_empty() || self.held_back.is_some() || self.pacer.is_full()
    }

    fn waits_for_server(&self) -> bool {
        self.held_back.is_some() || self.is_scheduled && self.transport.is_handshaking()
    }

    fn is_slowed(&self, uptime: Duration) -> bool {
        self.pacer.due().is_some_and(|due| due > uptime) && !self.is_broker()
    }

    fn has_frame(&self, context: &WorkerContext) -> bool {
        !self.input.is_empty() && self.input.has_frame(context.server.config.current().frame_max_length)
    }

    fn has_due_lookups(&self, uptime: Duration) -> bool {
        !self.pacer.slowed.is_empty() && !self.is_slowed(uptime) && self.output.is_empty()
    }

    /// Whether a request of an earlier turn can be answered now.
    #[inline]
    fn has_backlog(&self, uptime: Duration) -> bool {
        let has_watches = |jobs: &Jobs| !jobs.watches_to_answer.is_empty() && self.output.is_empty();
        self.has_due_lookups(uptime)
            || self.jobs.as_ref().is_some_and(|jobs| jobs.parsed.is_some() || has_watches(jobs))
    }

    fn note_progress(&mut self, context: &WorkerContext) {
        (self.last_active, self.last_progress) = (context.now, context.now);
    }
}

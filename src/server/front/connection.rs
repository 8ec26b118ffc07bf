//! One open connection and its turn. An idle one holds no buffer.

use std::sync::Arc;
use std::time::Instant;

use mio::Token;
use mio::net::TcpStream;

use super::exchange::{Exchange, TURN_OUTPUT_BYTES};
use super::inbox::Inbox;
use super::lanes::Lanes;
use super::outbox::Outbox;
use super::transport::{CloseReason, Transport};
use crate::config::Settings;
use crate::net::Peer;
use crate::routes::ConnectionId;
use crate::server::budget::Charge;
use crate::server::job::{Link, Mailbox, Ticket};
use crate::server::meters::WorkerMeter;
use crate::server::reply::Reply;
use crate::server::shared::Shared;
use crate::server::watch::Present;

/// What a worker lends to the connection whose turn it is.
pub struct Desk<'a> {
    pub shared: &'a Shared,
    pub mailbox: &'a Arc<Mailbox>,
    pub meter: &'a WorkerMeter,
    pub input: Box<[u8]>,
    pub output: Vec<u8>,
    /// Read once for each round of events.
    pub now: Instant,
}

pub struct Connection {
    pub id: ConnectionId,
    pub transport: Transport,
    inbox: Inbox,
    outbox: Outbox,
    pub lanes: Option<Box<Lanes>>,
    last_active: Instant,
    /// When it last completed a frame, sent held output, or held no buffer.
    last_clear: Instant,
    /// It is in the worker's list for another turn.
    pub is_scheduled: bool,
    _seat: Charge,
}

impl Connection {
    pub fn new(id: ConnectionId, socket: TcpStream, peer: Peer, seat: Charge, desk: &Desk) -> Self {
        Self {
            id,
            transport: Transport::new(socket, peer),
            inbox: Inbox::new(&desk.shared.buffered_bytes),
            outbox: Outbox::default(),
            lanes: None,
            last_active: desk.now,
            last_clear: desk.now,
            is_scheduled: false,
            _seat: seat,
        }
    }

    pub fn peer(&self) -> Peer {
        self.transport.peer
    }

    /// Reads once, answers what it can in one write, and says whether it could go on at once.
    pub fn take_turn(&mut self, token: Token, desk: &mut Desk) -> Result<bool, CloseReason> {
        if self.holding_since().is_none() && !self.transport.is_half_open() {
            self.last_clear = desk.now;
        }
        if self.outbox.flush(&mut self.transport)? {
            (self.last_active, self.last_clear) = (desk.now, desk.now);
        }
        let mut settings = desk.shared.config.current();
        if !self.is_paused(&settings) {
            let is_ripe = self.inbox.is_ripe(settings.frame_max_length);
            let count = if is_ripe { 0 } else { self.transport.read(&mut desk.input, &desk.shared.tls)? };
            if is_ripe || count > 0 {
                self.last_active = desk.now;
                // Loaded again after the read, to show every change that the peer can have heard of.
                settings = desk.shared.config.current();
                self.exchange(count, token, &settings, desk)?;
            }
        }
        self.transport.flush()?;
        if let Some(lanes) = &mut self.lanes {
            lanes.advance(self.outbox.is_empty(), desk.shared);
            if !lanes.due.is_empty() && self.outbox.is_empty() && self.answer_watches(desk)? {
                return Ok(true);
            }
        }
        Ok((self.transport.is_readable() || self.inbox.is_ripe(settings.frame_max_length))
            && !self.is_paused(&settings))
    }

    /// Handles the inbox and the `count` bytes just read. As a rule the inbox is empty, and nothing is copied.
    fn exchange(
        &mut self,
        count: usize,
        token: Token,
        settings: &Settings,
        desk: &mut Desk,
    ) -> Result<(), CloseReason> {
        let mut held = None;
        if !self.inbox.is_empty() {
            self.inbox.append(&desk.input[..count]);
            if !self.inbox.is_ripe(settings.frame_max_length) {
                return Ok(());
            }
            held = Some(self.inbox.take());
        }
        let input = held.as_deref().unwrap_or(&desk.input[..count]);
        let (id, peer, mailbox) = (self.id, self.peer(), desk.mailbox);
        let new_link = || Link::new(id, peer, token, mailbox);
        desk.output.clear();
        let (shared, lanes, out) = (desk.shared, &mut self.lanes, &mut desk.output);
        let used = Exchange { shared, meter: desk.meter, settings, peer, lanes, new_link: &new_link, out }
            .run(input, held.as_ref());

        // The requests before a bad frame still get their replies.
        self.outbox.send(&desk.output, &mut self.transport, &shared.buffered_bytes)?;
        let used = used?;
        if used > 0 {
            self.last_clear = desk.now;
        }
        self.inbox.append(&input[used..]);
        Ok(())
    }

    /// Sends a turn's worth of replies to due watches, and says whether it could go on at once.
    fn answer_watches(&mut self, desk: &mut Desk) -> Result<bool, CloseReason> {
        let Some(lanes) = &mut self.lanes else { return Ok(false) };
        let settings = desk.shared.config.current();
        let present = Present::load(desk.shared, &settings);
        desk.output.clear();
        while let Some(parked) = lanes.due.pop_front_if(|_| desk.output.len() < TURN_OUTPUT_BYTES) {
            let (reply, _) = present.reply(&parked.watch);
            reply.write(parked.watch.opaque(), settings.serialize_type.into(), &mut desk.output);
        }
        self.last_active = desk.now;
        self.outbox.send(&desk.output, &mut self.transport, &desk.shared.buffered_bytes)?;
        lanes.due.shrink_to(2 * lanes.due.len());
        Ok(!lanes.due.is_empty() && self.outbox.is_empty())
    }

    /// Sends the reply of a finished job.
    pub fn deliver(&mut self, ticket: &Ticket, reply: Reply, desk: &mut Desk) -> Result<(), CloseReason> {
        let Some(opaque) = ticket.opaque else { return Ok(()) };
        self.last_active = desk.now;
        if self.outbox.is_empty() {
            self.last_clear = desk.now;
        }
        desk.output.clear();
        let shared_body =
            reply.write(opaque, desk.shared.config.current().serialize_type.into(), &mut desk.output);
        self.outbox.send(&desk.output, &mut self.transport, &desk.shared.buffered_bytes)?;
        shared_body.into_iter().for_each(|body| self.outbox.push(body.into()));
        Ok(())
    }

    /// A peer that does not read, or is far ahead with its requests, is not read: TCP then holds it back.
    fn is_paused(&self, settings: &Settings) -> bool {
        !self.outbox.is_empty()
            || self.lanes.as_ref().is_some_and(|lanes| lanes.is_full(settings.frame_max_length))
    }

    pub fn holding_since(&self) -> Option<Instant> {
        (!self.inbox.is_empty() || !self.outbox.is_empty()).then_some(self.last_clear)
    }

    pub fn check_timeouts(&self, now: Instant, settings: &Settings) -> Result<(), CloseReason> {
        if settings.idle_timeout().is_some_and(|timeout| now - self.last_active >= timeout) {
            return Err(CloseReason::Idle);
        }
        let awaits_frame =
            (!self.inbox.is_empty() || self.transport.is_half_open()) && !self.is_paused(settings);
        if awaits_frame && now - self.last_clear >= settings.frame_timeout() {
            return Err(CloseReason::Stalled);
        }
        Ok(())
    }
}

//! A worker's event loop: its connections take turns, and none can hold the thread.

use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Token};
use slab::Slab;

use super::acceptor::wait;
use super::connection::{Connection, Desk};
use super::exchange::TURN_OUTPUT_BYTES;
use super::lanes::Lanes;
use super::transport::CloseReason;
use crate::server::job::{EventLoop, Mail, Mailbox, Parked, Ticket};
use crate::server::meters::RoundTimer;
use crate::server::reply::Reply;
use crate::server::shared::Shared;
use crate::util::throttled;

/// What a turn reads at most. It also holds the longest PROXY header.
const TURN_INPUT_BYTES: usize = 80 << 10;
const EVENTS_PER_POLL: usize = 256;
const TIMEOUT_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[expect(clippy::large_enum_variant, reason = "nearly every slot is open, and a box would cost a cache miss")]
enum Slot {
    Open(Connection),
    /// The socket is gone, but its writes and its close are still being applied.
    Closing(Box<Lanes>),
}

pub struct Worker<'a> {
    index: usize,
    event_loop: EventLoop,
    desk: Desk<'a>,
    /// By token.
    slots: Slab<Slot>,
    /// Connections whose last turn left work.
    scheduled: Vec<Token>,
}

impl<'a> Worker<'a> {
    pub fn new(shared: &'a Shared, index: usize, event_loop: EventLoop) -> Self {
        let desk = Desk {
            shared,
            mailbox: &shared.mailboxes[index],
            meter: &shared.meters.workers[index],
            input: vec![0; TURN_INPUT_BYTES].into(),
            output: Vec::with_capacity(2 * TURN_OUTPUT_BYTES),
            now: Instant::now(),
        };
        Self { index, event_loop, desk, slots: Slab::new(), scheduled: Vec::with_capacity(EVENTS_PER_POLL) }
    }

    pub fn run(mut self) {
        let mut events = Events::with_capacity(EVENTS_PER_POLL);
        let mut next_check = self.desk.now;
        let mut timer = RoundTimer::new(self.desk.meter, self.desk.now);
        loop {
            let has_work = !self.scheduled.is_empty() || !self.event_loop.mail.is_empty();
            let patience = if has_work { Duration::ZERO } else { TIMEOUT_CHECK_INTERVAL };
            wait(&mut self.event_loop.poll, &mut events, Some(patience));
            self.desk.now = Instant::now();
            timer.begin(self.desk.now);

            let left_over = self.scheduled.len();
            for event in events.iter().filter(|event| event.token() != Mailbox::TOKEN) {
                if let Some(connection) = self.open(event.token()) {
                    connection.transport.note(event);
                    self.give_turn(event.token());
                }
            }
            // Only what has come so far, so that a busy mailbox cannot starve the sockets.
            for _ in 0..self.event_loop.mail.len() {
                match self.event_loop.mail.try_recv() {
                    Ok(Mail::Halt) | Err(_) => return,
                    Ok(mail) => self.read_mail(mail),
                }
            }
            self.resume(left_over);
            timer.end(self.desk.now);
            if self.desk.now >= next_check {
                next_check = self.desk.now + TIMEOUT_CHECK_INTERVAL;
                self.close_overdue();
                self.desk.meter.pulse.beat(self.desk.now - self.desk.shared.started);
            }
        }
    }

    fn open(&mut self, token: Token) -> Option<&mut Connection> {
        match self.slots.get_mut(token.0) {
            Some(Slot::Open(connection)) => Some(connection),
            _ => None,
        }
    }

    fn connections(&self) -> impl Iterator<Item = (Token, &Connection)> {
        self.slots.iter().filter_map(|(key, slot)| match slot {
            Slot::Open(connection) => Some((Token(key), connection)),
            Slot::Closing(_) => None,
        })
    }

    /// A scheduled connection gets its turn from the list, so it has one in each round.
    fn give_turn(&mut self, token: Token) {
        let Some(Slot::Open(connection)) = self.slots.get_mut(token.0) else { return };
        if connection.is_scheduled {
            return;
        }
        match connection.take_turn(token, &mut self.desk) {
            Ok(has_more) => {
                if has_more {
                    connection.is_scheduled = true;
                    self.scheduled.push(token);
                }
                if let Some(since) = connection.holding_since() {
                    self.desk.shared.hoards.note(self.index, since - self.desk.shared.started);
                    self.shed_over_budget();
                }
            }
            Err(reason) => self.close(token, &reason),
        }
    }

    fn resume(&mut self, count: usize) {
        for index in 0..count {
            let token = self.scheduled[index];
            if let Some(connection) = self.open(token) {
                connection.is_scheduled = false;
                self.give_turn(token);
            }
        }
        self.scheduled.drain(..count);
    }

    fn read_mail(&mut self, mail: Mail) {
        match mail {
            Mail::Accepted { mut socket, peer, id, seat } => match self.watch(&mut socket) {
                Ok(()) => {
                    self.slots.insert(Slot::Open(Connection::new(id, socket, peer, seat, &self.desk)));
                }
                Err(error) => throttled!(WARN, "cannot serve {peer}: {error}"),
            },
            Mail::Done(ticket, reply) => self.finish_job(&ticket, reply),
            Mail::Due(watches) => self.answer_watches(watches),
            Mail::Close(id) => {
                let found = self.connections().find(|(_, connection)| connection.id == id);
                // A registration that is under way brings the broker back.
                if let Some((token, connection)) = found
                    && !connection.lanes.as_ref().is_some_and(|lanes| lanes.is_writing())
                {
                    self.close(token, &CloseReason::LeaseExpired);
                }
            }
            Mail::Shed => self.shed_over_budget(),
            Mail::Halt => {}
        }
    }

    fn watch(&self, socket: &mut TcpStream) -> std::io::Result<()> {
        socket.set_nodelay(true)?;
        let token = Token(self.slots.vacant_key());
        self.event_loop.poll.registry().register(socket, token, Interest::READABLE | Interest::WRITABLE)
    }

    /// A slot outlives its jobs, so the token still names the connection that asked.
    fn finish_job(&mut self, ticket: &Ticket, reply: Reply) {
        if let Some(receipt) = ticket.receipt {
            self.desk.meter.count_job(receipt, reply.code);
        }
        let token = ticket.link.token;
        match &mut self.slots[token.0] {
            Slot::Open(connection) => {
                connection.lanes.iter_mut().for_each(|lanes| lanes.finish(ticket.lane));
                match connection.deliver(ticket, reply, &mut self.desk) {
                    Ok(()) => self.give_turn(token),
                    Err(reason) => self.close(token, &reason),
                }
            }
            Slot::Closing(lanes) => {
                lanes.finish(ticket.lane);
                lanes.advance(false, self.desk.shared);
                if lanes.is_idle() {
                    self.slots.remove(token.0);
                }
            }
        }
    }

    /// A watch may outlive its connection, whose token another one then has.
    fn answer_watches(&mut self, watches: Vec<Parked>) {
        for parked in watches {
            let token = parked.link.token;
            if let Some(connection) = self.open(token).filter(|connection| connection.id == parked.link.id)
                && let Some(lanes) = &mut connection.lanes
            {
                lanes.due.push_back(parked);
                if !std::mem::replace(&mut connection.is_scheduled, true) {
                    self.scheduled.push(token);
                }
            }
        }
    }

    fn close(&mut self, token: Token, reason: &CloseReason) {
        let shared = self.desk.shared;
        let Some(connection) = self.open(token) else { return };
        reason.log(connection.peer(), None);
        reason.refusal().inspect(|&refused| shared.meters.refuse(refused));
        let mut lanes = connection.lanes.take();
        lanes.iter_mut().for_each(|lanes| lanes.close(shared));
        match lanes.filter(|lanes| !lanes.is_idle()) {
            Some(lanes) => self.slots[token.0] = Slot::Closing(lanes),
            None => drop(self.slots.remove(token.0)),
        }
    }

    fn close_overdue(&mut self) {
        let (now, settings) = (self.desk.now, self.desk.shared.config.current());
        let overdue = |(token, connection): (_, &Connection)| {
            Some((token, connection.check_timeouts(now, &settings).err()?))
        };
        for (token, reason) in self.connections().filter_map(overdue).collect::<Vec<_>>() {
            self.close(token, &reason);
        }
        // One huge reply must not leave its room behind.
        self.desk.output.clear();
        self.desk.output.shrink_to(2 * TURN_OUTPUT_BYTES);
    }

    /// Whoever has held buffers longest goes first, so hoarders cannot crowd out a broker's registration.
    fn shed_over_budget(&mut self) {
        let shared = self.desk.shared;
        while shared.buffered_bytes.used() > shared.config.current().max_buffered_bytes / 2 {
            let holders = self
                .connections()
                .filter_map(|(token, connection)| Some((connection.holding_since()?, token)));
            let oldest = holders.min();
            let since = oldest.map(|(since, _)| since - shared.started);
            if let Some(worker) = shared.hoards.older_elsewhere(self.index, since) {
                return shared.mailboxes[worker].send(Mail::Shed);
            }
            let Some((_, token)) = oldest else { return };
            self.close(token, &CloseReason::Shed);
        }
    }
}

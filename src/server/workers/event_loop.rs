//! A worker's event loop: its connections take turns, and none can hold the thread.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use hashbrown::HashSet;
use mio::{Events, Interest, Poll, Token};
use rustix::time::{ClockId, clock_gettime};
use slab::Slab;

use super::acceptor::wait;
use super::connection::Connection;
use super::context::{TURN_INPUT_BYTES, WorkerContext};
use super::dispatch::TURN_OUTPUT_BYTES;
use super::jobs::Jobs;
use super::large_frame::PACE_INTERVAL;
use super::waits::Waits;
use crate::net::CloseReason;
use crate::routes::{Close, ConnectionId, keep_alive_time};
use crate::server::budget::{Room, WorkerBuffers};
use crate::server::client_activity::{RATE_WINDOW, WorkerClientTable};
use crate::server::mailbox::{JobLane, JobResult, Mailbox, NewConnection, ParkedWatch, WorkerMessage};
use crate::server::memory_trim::MemoryTrimmer;
use crate::server::metrics::{RefusalReason, RoundTimer};
use crate::server::name_server::NameServer;
use crate::util::{PauseDetector, throttled};

const EVENTS_PER_POLL: usize = 256;
/// A step of a TLS handshake costs as much as a hundred look-ups, so a crowd of them must not fill a round.
const HANDSHAKES_PER_ROUND: usize = 4;
const TIMEOUT_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[expect(clippy::large_enum_variant, reason = "nearly every slot is open, and a box would cost a cache miss")]
enum ConnectionSlot {
    Open(Connection),
    /// The socket is gone, but its writes and its close are still being applied.
    Closing(Box<Jobs>),
}

pub struct Worker<'a> {
    index: usize,
    poll: Poll,
    context: WorkerContext<'a>,
    /// By token.
    slots: Slab<ConnectionSlot>,
    /// Connections whose last turn left work.
    scheduled: Vec<Token>,
    /// Connections whose TLS handshake waits for a turn, and since when.
    handshakes: VecDeque<(Token, Instant)>,
    /// `maxLookupsPerSecondPerAddress` at the last check.
    rate: Option<NonZero<u32>>,
    /// Those of all its connections, while the worker did not run.
    waits: Waits,
    /// The CPU time of its thread at the last check.
    cpu_time: Duration,
}

impl<'a> Worker<'a> {
    pub fn new(server: &'a Arc<NameServer>, index: usize, poll: Poll) -> Self {
        let context = WorkerContext {
            server,
            mailbox: &server.workers[index],
            metrics: &server.metrics.workers[index],
            settings: server.config.cache(),
            buffers: WorkerBuffers::new(&server.budget),
            read_buffer: vec![0; TURN_INPUT_BYTES].into(),
            write_buffer: Vec::with_capacity(2 * TURN_OUTPUT_BYTES),
            read_limit: TURN_INPUT_BYTES,
            admitted: HashSet::new(),
            now: Instant::now(),
            uptime: Duration::ZERO,
            clients: WorkerClientTable::default(),
            slowed: BinaryHeap::new(),
        };
        let scheduled = Vec::with_capacity(EVENTS_PER_POLL);
        let rate = server.config.current().max_lookups_per_second_per_address;
        Self {
            index,
            poll,
            context,
            slots: Slab::new(),
            scheduled,
            handshakes: VecDeque::new(),
            rate,
            waits: Waits::default(),
            cpu_time: Duration::ZERO,
        }
    }

    pub fn run(mut self, messages: &Receiver<WorkerMessage>) {
        let mut events = Events::with_capacity(EVENTS_PER_POLL);
        let mut next_check = self.context.now;
        let mut timer = RoundTimer::new(self.context.metrics, self.context.now);
        let (mut pauses, mut paused) = (PauseDetector::new(self.context.now), Duration::ZERO);
        let (lifecycle, mut trimmer) = (&self.context.server.lifecycle, MemoryTrimmer::default());
        while !lifecycle.is_stopped() {
            let timeout = if messages.is_empty() { self.poll_timeout() } else { Duration::ZERO };
            wait(&mut self.poll, &mut events, Some(timeout));
            let woke = Instant::now();
            let pause = pauses.check(woke);
            paused += pause;
            (self.context.now, self.context.uptime) = (woke - paused, woke - lifecycle.started);
            self.waits.note(pause, self.context.now);
            timer.begin(woke);

            let left_over = self.scheduled.len();
            for event in events.iter() {
                if event.token() == Mailbox::TOKEN {
                    self.context.mailbox.note_wake();
                } else if let Some(connection) = self.open(event.token()) {
                    connection.transport.note_event(event);
                    self.give_turn(event.token());
                }
            }
            // Only what has come so far, so that a busy mailbox cannot starve the sockets.
            for message in messages.try_iter().take(messages.len()) {
                self.handle_message(message);
            }
            self.resume(left_over);
            self.resume_slowed();
            timer.end(woke);
            self.continue_handshakes();
            // With more events waiting, a frame may seem slow only because it has not been read.
            if !self.context.admitted.is_empty() && events.iter().count() < EVENTS_PER_POLL {
                self.check_paces();
                trimmer.note_work(woke);
            }
            if self.context.now >= next_check {
                next_check = self.context.now + TIMEOUT_CHECK_INTERVAL;
                self.close_overdue();
                self.fade_activity();
                self.follow_rate();
                self.note_load();
                trimmer.trim_if_due(woke);
                self.context.buffers.report();
                self.context.update_read_limit();
                self.context.metrics.progress.mark(lifecycle.uptime());
            }
        }
    }

    fn poll_timeout(&self) -> Duration {
        if !self.scheduled.is_empty() || !self.handshakes.is_empty() {
            return Duration::ZERO;
        }
        let usual =
            if self.context.admitted.is_empty() { PauseDetector::INTERVAL } else { PACE_INTERVAL / 2 };
        let slowed =
            self.context.slowed.peek().map(|Reverse((due, _))| due.saturating_sub(self.context.uptime));
        slowed.map_or(usual, |wait| wait.min(usual))
    }

    fn open(&mut self, token: Token) -> Option<&mut Connection> {
        match self.slots.get_mut(token.0) {
            Some(ConnectionSlot::Open(connection)) => Some(connection),
            _ => None,
        }
    }

    fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.slots.iter().filter_map(|(_, slot)| match slot {
            ConnectionSlot::Open(connection) => Some(connection),
            ConnectionSlot::Closing(_) => None,
        })
    }

    /// A scheduled connection gets its turn from the list, so it has one in each round.
    fn give_turn(&mut self, token: Token) {
        let Some(ConnectionSlot::Open(connection)) = self.slots.get_mut(token.0) else { return };
        if connection.is_scheduled {
            return;
        }
        if connection.transport.is_handshaking() {
            connection.is_scheduled = true;
            return self.handshakes.push_back((token, self.context.now));
        }
        self.run_turn(token);
    }

    #[inline]
    fn run_turn(&mut self, token: Token) {
        let Some(ConnectionSlot::Open(connection)) = self.slots.get_mut(token.0) else { return };
        match connection.take_turn(&mut self.context) {
            Ok(has_more) => {
                if has_more {
                    connection.is_scheduled = true;
                    self.scheduled.push(token);
                }
                if let Some(since) = connection.stuck_since(&self.context) {
                    self.context.server.budget.note_stuck(connection.room(), self.index, since);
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

    fn resume_slowed(&mut self) {
        let now = self.context.uptime;
        while let Some(Reverse((_, token))) =
            self.context.slowed.peek_mut().filter(|top| top.0.0 <= now).map(PeekMut::pop)
        {
            self.give_turn(token);
        }
    }

    /// Look-ups that wait for a slot of another rate take a new one.
    fn follow_rate(&mut self) {
        let rate = self.context.server.config.current().max_lookups_per_second_per_address;
        if std::mem::replace(&mut self.rate, rate) != rate {
            for Reverse((_, token)) in std::mem::take(&mut self.context.slowed) {
                self.open(token).into_iter().for_each(|connection| connection.pacer.give_up_slot());
                self.give_turn(token);
            }
        }
    }

    fn note_load(&mut self) {
        let cpu_time = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let used = cpu_time.saturating_sub(std::mem::replace(&mut self.cpu_time, cpu_time));
        self.context.mailbox.load.note_busy(used.div_duration_f64(TIMEOUT_CHECK_INTERVAL));
    }

    fn fade_activity(&mut self) {
        let factor = 1.0 - TIMEOUT_CHECK_INTERVAL.div_duration_f64(RATE_WINDOW);
        self.context.clients.fade(factor, self.context.uptime);
        for (_, slot) in &mut self.slots {
            if let ConnectionSlot::Open(connection) = slot {
                connection.activity.recent_lookups *= factor;
            }
        }
    }

    fn continue_handshakes(&mut self) {
        for _ in 0..HANDSHAKES_PER_ROUND {
            let Some((token, since)) = self.handshakes.pop_front() else { return };
            let wait = self.context.now - since;
            if let Some(connection) = self.open(token) {
                connection.is_scheduled = false;
                connection.excuse(wait);
                self.run_turn(token);
            }
        }
    }

    #[cold]
    fn check_paces(&mut self) {
        for token in std::mem::take(&mut self.context.admitted) {
            let Some(ConnectionSlot::Open(connection)) = self.slots.get_mut(token.0) else { continue };
            connection.check_pace(&mut self.context);
            if connection.is_admitted() {
                self.context.admitted.insert(token);
            } else if let Some(since) = connection.stuck_since(&self.context) {
                self.context.server.budget.note_stuck(connection.room(), self.index, since);
                self.shed_over_budget();
            }
        }
    }

    fn handle_message(&mut self, message: WorkerMessage) {
        match message {
            WorkerMessage::Accepted(new) => self.add(new),
            WorkerMessage::Finished(token, lane, result) => self.finish_job(token, lane, result),
            WorkerMessage::AnswerWatches(watches) => self.answer_watches(watches),
            WorkerMessage::Close(ids) => self.close_expired(&ids),
            WorkerMessage::KeepAlive(token, is_on) => self.set_keep_alive(token, is_on),
            WorkerMessage::Admitted(token) => self.give_turn(token),
            WorkerMessage::ReportClients(asker) => {
                let open = self.connections().map(Connection::summary).collect();
                drop(asker.send(self.context.clients.report(open)));
            }
            WorkerMessage::ShedOldest => self.shed_over_budget(),
        }
    }

    fn add(&mut self, mut new: NewConnection) {
        let (token, interests) = (Token(self.slots.vacant_key()), Interest::READABLE | Interest::WRITABLE);
        let registry = self.poll.registry();
        if let Err(error) =
            new.socket.set_nodelay(true).and_then(|()| registry.register(&mut new.socket, token, interests))
        {
            return throttled!(WARN, "cannot serve {}: {error}", new.peer);
        }
        self.slots.insert(ConnectionSlot::Open(Connection::new(new, token, &self.context)));
    }

    fn set_keep_alive(&mut self, token: Token, is_on: bool) {
        let time =
            self.context.server.config.current().silence_limit().filter(|_| is_on).map(keep_alive_time);
        if let Some(Connection { transport, .. }) = self.open(token)
            && let Err(error) = transport.set_keep_alive(time)
        {
            throttled!(WARN, "cannot set keep-alive for {}: {error}", transport.peer);
        }
    }

    /// A slot outlives its jobs, so the token still names the connection that asked.
    fn finish_job(&mut self, token: Token, lane: JobLane, result: JobResult) {
        if let JobResult::Reply { timer, reply, .. } = &result {
            self.context.metrics.count_job(*timer, reply.code);
        }
        match &mut self.slots[token.0] {
            ConnectionSlot::Open(connection) => {
                let jobs = connection.jobs.as_mut().expect("it has had a job");
                jobs.finish(lane);
                match result {
                    JobResult::Parsed(header) => (jobs.is_parsing, jobs.parsed) = (false, Some(header)),
                    JobResult::Reply { opaque: Some(opaque), reply, .. } => {
                        if let Err(reason) = connection.deliver(opaque, reply, &mut self.context) {
                            return self.close(token, &reason);
                        }
                    }
                    JobResult::Reply { opaque: None, .. } | JobResult::Disconnected => {}
                }
                self.give_turn(token);
            }
            ConnectionSlot::Closing(jobs) => {
                jobs.finish(lane);
                jobs.start_next(false, self.context.server);
                if jobs.is_idle() {
                    self.slots.remove(token.0);
                }
            }
        }
    }

    /// A watch may outlive its connection, whose token another one then has.
    fn answer_watches(&mut self, watches: Vec<ParkedWatch>) {
        for parked in watches {
            let token = parked.connection.token;
            if let Some(connection) =
                self.open(token).filter(|connection| connection.id == parked.connection.id)
                && let Some(jobs) = &mut connection.jobs
            {
                jobs.watches_to_answer.push_back(parked);
                if !std::mem::replace(&mut connection.is_scheduled, true) {
                    self.scheduled.push(token);
                }
            }
        }
    }

    fn close(&mut self, token: Token, reason: &CloseReason) {
        let server = self.context.server;
        let Some(connection) = self.open(token) else { return };
        reason.log(connection.transport.peer, None);
        RefusalReason::of_close(reason).inspect(|&refused| server.metrics.refuse(refused));
        let (mut jobs, summary) = (connection.jobs.take(), connection.summary());
        self.context.clients.note_close(summary.address, summary.activity);
        if let Some(jobs) = &mut jobs {
            let has_waited =
                [&self.waits, &jobs.waits].iter().any(|waits| waits.may_have_timed_out(self.context.now));
            let close = match reason {
                _ if reason.is_timeout() => Close::TimedOut(self.context.uptime),
                CloseReason::Shed => Close::OurFault,
                _ if has_waited => Close::OurFault,
                _ => Close::Plain,
            };
            jobs.close(close, server);
        }
        match jobs.filter(|jobs| !jobs.is_idle()) {
            Some(jobs) => self.slots[token.0] = ConnectionSlot::Closing(jobs),
            None => drop(self.slots.remove(token.0)),
        }
        self.context.buffers.report();
    }

    fn close_expired(&mut self, ids: &[ConnectionId]) {
        // A registration that is under way brings the broker back.
        let is_expired = |one: &&Connection| ids.binary_search(&one.id).is_ok() && !one.is_registering();
        for token in self.connections().filter(is_expired).map(|one| one.token).collect::<Vec<_>>() {
            self.close(token, &CloseReason::LeaseExpired);
        }
    }

    fn close_overdue(&mut self) {
        let settings = self.context.server.config.current();
        let overdue =
            |one: &Connection| Some((one.token, one.check_timeouts(&self.context, &settings).err()?));
        for (token, reason) in self.connections().filter_map(overdue).collect::<Vec<_>>() {
            self.close(token, &reason);
        }
        // One huge reply must not leave its room behind.
        self.context.write_buffer.shrink_to(2 * TURN_OUTPUT_BYTES);
    }

    /// Closes whoever has held buffers longest, so that stuck peers cannot crowd out those that make progress.
    fn shed_over_budget(&mut self) {
        let server = self.context.server;
        for room in [Room::Brokers, Room::Clients] {
            while server.budget.is_overfull(room, 0, &server.config.current()) {
                let in_room = self.connections().filter(|one| one.room() == room);
                let oldest =
                    in_room.filter_map(|one| Some((one.stuck_since(&self.context)?, one.token))).min();
                if let Some(worker) =
                    server.budget.older_elsewhere(room, self.index, oldest.map(|(since, _)| since))
                {
                    server.workers[worker].send(WorkerMessage::ShedOldest);
                    break;
                }
                let Some((_, token)) = oldest else { break };
                self.close(token, &CloseReason::Shed);
            }
        }
    }
}

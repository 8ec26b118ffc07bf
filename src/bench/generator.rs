//! Sends look-ups over many connections from one thread, in a closed or an open loop.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::workload::TOPIC_PREFIX;
use super::{Failure, RouteVerifier};
use crate::wire::code::{request, response};
use crate::wire::{Head, Header, HeaderForm, frame};

/// How long a run waits for a reply before it fails.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Each connection keeps this many requests in flight.
    Closed { depth: usize },
    /// Requests are due at even intervals, whatever the server does. Their latency counts from when they were due.
    Open { per_second: u32 },
}

pub struct Tally {
    pub elapsed: Duration,
    /// In nanoseconds, of correct replies.
    pub latency: Histogram<u64>,
    /// Replies with an error code.
    pub refused: u64,
    /// Successful replies that were not the topic's route.
    pub wrong: u64,
}

impl Tally {
    pub fn correct(&self) -> u64 {
        self.latency.len()
    }
}

pub struct Generator {
    pub verifier: RouteVerifier,
    /// The server is the benchmark's no-work "floor", which answers in order and always with the route of topic 0.
    pub expects_fixed_reply: bool,
    /// `poll` counts in milliseconds, so an open loop has to spin to send on time. Without that it sends in bursts.
    pub spins: bool,
    poll: Poll,
    connections: Vec<Connection>,
    random: fastrand::Rng,
    in_flight: usize,
}

struct Connection {
    socket: TcpStream,
    input: Vec<u8>,
    filled: usize,
    output: Vec<u8>,
    pending: VecDeque<Pending>,
    next_opaque: i32,
}

struct Pending {
    opaque: i32,
    topic: usize,
    due: Instant,
}

impl Generator {
    pub fn connect(server: SocketAddr, connections: usize, verifier: RouteVerifier) -> Result<Self, Failure> {
        let poll = Poll::new()?;
        let open = |index| -> std::io::Result<_> {
            let socket = std::net::TcpStream::connect(server)?;
            socket.set_nodelay(true)?;
            socket.set_nonblocking(true)?;
            let mut socket = TcpStream::from_std(socket);
            poll.registry().register(&mut socket, Token(index), Interest::READABLE | Interest::WRITABLE)?;
            Ok(Connection {
                socket,
                input: Vec::new(),
                filled: 0,
                output: Vec::new(),
                pending: VecDeque::new(),
                next_opaque: 0,
            })
        };
        let connections: Result<_, _> = (0..connections).map(open).collect();
        let connections = connections.map_err(|error| format!("cannot connect to {server}: {error}"))?;
        Ok(Self {
            verifier,
            expects_fixed_reply: false,
            spins: true,
            poll,
            connections,
            random: fastrand::Rng::with_seed(1),
            in_flight: 0,
        })
    }

    /// Sends for `duration`, and then waits for every reply. `progress` is given the elapsed time.
    pub fn run(
        &mut self,
        pace: Pace,
        duration: Duration,
        progress: impl Fn(Duration),
    ) -> Result<Tally, Failure> {
        let latency = Histogram::new(3)?;
        let mut tally = Tally { elapsed: Duration::ZERO, latency, refused: 0, wrong: 0 };
        let mut events = Events::with_capacity(1024);
        let start = Instant::now();
        let (mut sent, mut last_reply, mut next_progress) = (0, start, start);
        if let Pace::Closed { depth } = pace {
            (0..self.connections.len()).try_for_each(|index| self.send(index, depth, start))?;
        }
        loop {
            let now = Instant::now();
            let mut patience = PROGRESS_INTERVAL;
            if let Pace::Open { per_second } = pace {
                let due = |number: u64| Duration::from_secs_f64(number as f64 / f64::from(per_second));
                while due(sent) < duration && start + due(sent) <= now {
                    self.send(sent as usize % self.connections.len(), 1, start + due(sent))?;
                    sent += 1;
                }
                patience = if self.spins { Duration::ZERO } else { Duration::from_millis(1) };
            }
            if now >= start + duration && self.in_flight == 0 {
                tally.elapsed = now - start;
                return Ok(tally);
            }
            if self.in_flight == 0 {
                last_reply = now;
            } else if now - last_reply > REPLY_TIMEOUT {
                return Err(format!("the server left {} look-ups unanswered", self.in_flight).into());
            }
            if now >= next_progress {
                next_progress = now + PROGRESS_INTERVAL;
                progress(now - start);
            }
            match self.poll.poll(&mut events, Some(patience)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            for event in &events {
                let (index, before) = (event.token().0, self.in_flight);
                let received = if event.is_readable() { self.receive(index, &mut tally)? } else { now };
                let answered = before - self.in_flight;
                if answered > 0 {
                    last_reply = now;
                }
                let refill = matches!(pace, Pace::Closed { .. }) && now < start + duration;
                self.send(index, if refill { answered } else { 0 }, received)?;
            }
        }
    }

    /// Adds `count` look-ups of random topics, and writes all that the socket takes.
    fn send(&mut self, index: usize, count: usize, due: Instant) -> Result<(), Failure> {
        let connection = &mut self.connections[index];
        for _ in 0..count {
            let (topic, opaque) = (self.random.usize(..self.verifier.topic_count()), connection.next_opaque);
            connection.next_opaque = opaque.wrapping_add(1);
            write_lookup(topic, opaque, &mut connection.output);
            connection.pending.push_back(Pending { opaque, topic, due });
        }
        self.in_flight += count;
        while !connection.output.is_empty() {
            match connection.socket.write(&connection.output) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                written => drop(connection.output.drain(..written?)),
            }
        }
        Ok(())
    }

    /// Reads until the socket is empty, and gives the time of the last read.
    fn receive(&mut self, index: usize, tally: &mut Tally) -> Result<Instant, Failure> {
        let Connection { socket, input, filled, pending, .. } = &mut self.connections[index];
        loop {
            input.resize(input.len().max(*filled + READ_BYTES), 0);
            let count = match socket.read(&mut input[*filled..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Instant::now()),
                Ok(0) => return Err("the server closed a connection".into()),
                count => count?,
            };
            let (now, mut used) = (Instant::now(), 0);
            *filled += count;
            let is_drained = *filled < input.len();
            while let Some(frame) = frame::split(&input[used..*filled], usize::MAX)? {
                used += frame.size();
                let header = Header::decode(&frame)?;
                let position =
                    pending.iter().position(|sent| sent.opaque == header.opaque || self.expects_fixed_reply);
                let sent = position
                    .and_then(|at| pending.remove(at))
                    .ok_or("the server sent a reply to no request")?;
                self.in_flight -= 1;
                let topic = if self.expects_fixed_reply { 0 } else { sent.topic };
                if header.code != response::SUCCESS {
                    tally.refused += 1;
                } else if self.verifier.is_route_of(topic, frame.body) {
                    tally.latency.record((now - sent.due).as_nanos() as u64)?;
                } else {
                    tally.wrong += 1;
                }
            }
            input.copy_within(used..*filled, 0);
            *filled -= used;
            if is_drained {
                return Ok(now);
            }
        }
    }
}

/// The frame of a Java 5.x client. It spells the name out itself, since `format!` would slow the generator.
fn write_lookup(mut topic: usize, opaque: i32, out: &mut Vec<u8>) {
    let mut name = [0; TOPIC_PREFIX.len() + 8];
    let (prefix, digits) = name.split_at_mut(TOPIC_PREFIX.len());
    prefix.copy_from_slice(TOPIC_PREFIX.as_bytes());
    for digit in digits.iter_mut().rev() {
        (*digit, topic) = (b'0' + (topic % 10) as u8, topic / 10);
    }
    let fields = [("topic", str::from_utf8(&name).expect("the name is ASCII"))];
    Head::request(request::GET_ROUTEINFO_BY_TOPIC, opaque, &fields).write(HeaderForm::Json, 0, out);
}

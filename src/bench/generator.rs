//! Sends look-ups over many connections from one thread, in a closed or an open loop.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use mio::{Events, Poll, Token};

use super::client::{Client, Lookup};
use super::{Failure, Habits, RouteVerifier};
use crate::wire::Header;
use crate::wire::code::response;

/// How long a run waits for a reply before it fails.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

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
    pub reconnections: u64,
}

impl Tally {
    pub fn correct(&self) -> u64 {
        self.latency.len()
    }

    /// Adds that of a generator which ran at the same time.
    pub fn join(mut self, other: Self) -> Result<Self, Failure> {
        self.elapsed = self.elapsed.max(other.elapsed);
        self.latency.add(other.latency)?;
        self.refused += other.refused;
        self.wrong += other.wrong;
        self.reconnections += other.reconnections;
        Ok(self)
    }
}

pub struct Generator {
    pub verifier: RouteVerifier,
    /// The server is the benchmark's no-work "floor", which answers in order and always with the route of topic 0.
    pub expects_fixed_reply: bool,
    /// `poll` counts in milliseconds, so an open loop has to spin to send on time. Without that it sends in bursts.
    pub spins: bool,
    server: SocketAddr,
    habits: Habits,
    poll: Poll,
    clients: Vec<Client>,
    random: fastrand::Rng,
    in_flight: usize,
}

impl Generator {
    pub fn connect(
        server: SocketAddr,
        connections: usize,
        habits: Habits,
        verifier: RouteVerifier,
    ) -> Result<Self, Failure> {
        let poll = Poll::new()?;
        let connect = |index| Client::connect(server, &habits, poll.registry(), Token(index));
        let clients = (0..connections).map(connect).collect::<Result<_, _>>()?;
        Ok(Self {
            verifier,
            expects_fixed_reply: false,
            spins: true,
            server,
            habits,
            poll,
            clients,
            random: fastrand::Rng::new(),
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
        let mut tally = Tally { elapsed: Duration::ZERO, latency, refused: 0, wrong: 0, reconnections: 0 };
        let mut events = Events::with_capacity(1024);
        let start = Instant::now();
        let (mut sent, mut last_reply, mut next_progress) = (0, start, start);
        if let Pace::Closed { depth } = pace {
            (0..self.clients.len()).try_for_each(|index| self.send(index, depth, start, &mut tally))?;
        }
        loop {
            let now = Instant::now();
            let mut patience = PROGRESS_INTERVAL;
            if let Pace::Open { per_second } = pace {
                let due = |number: u64| Duration::from_secs_f64(number as f64 / f64::from(per_second));
                while due(sent) < duration && start + due(sent) <= now {
                    self.send(sent as usize % self.clients.len(), 1, start + due(sent), &mut tally)?;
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
                self.send(index, if refill { answered } else { 0 }, received, &mut tally)?;
            }
        }
    }

    /// Adds `count` look-ups of random topics, and writes all that the socket takes.
    fn send(&mut self, index: usize, count: usize, due: Instant, tally: &mut Tally) -> Result<(), Failure> {
        let (client, zone) = (&mut self.clients[index], self.verifier.zone);
        for _ in 0..count {
            let topic = self.random.usize(..self.verifier.topic_count());
            client.waiting.push_back(Lookup { topic, zone, due });
        }
        self.in_flight += count;
        tally.reconnections += u64::from(client.send(self.server, &self.habits, self.poll.registry())?);
        Ok(())
    }

    /// Counts the replies that have come, and gives the time of the last read.
    fn receive(&mut self, index: usize, tally: &mut Tally) -> Result<Instant, Failure> {
        self.clients[index].receive(&self.habits, |frame, now, pending| {
            let header = Header::decode(frame)?;
            let position =
                pending.iter().position(|sent| sent.0 == header.opaque || self.expects_fixed_reply);
            let (_, sent) =
                position.and_then(|at| pending.remove(at)).ok_or("the server sent a reply to no request")?;
            self.in_flight -= 1;
            let topic = if self.expects_fixed_reply { 0 } else { sent.topic };
            if header.code != response::SUCCESS {
                tally.refused += 1;
            } else if self.verifier.is_route_of(topic, frame.body) {
                tally.latency.record((now - sent.due).as_nanos() as u64)?;
            } else {
                tally.wrong += 1;
            }
            Ok(())
        })
    }
}

//! A made-up client: one connection at a time, with its look-ups in flight.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use socket2::SockRef;

use super::stream::Stream;
use super::workload::{TOPIC_PREFIX, ZONES};
use super::{Failure, Tls};
use crate::wire::code::request;
use crate::wire::lookup_fields::{ZONE_MODE, ZONE_NAME};
use crate::wire::{Frame, Head, HeaderForm, frame};

const READ_BYTES: usize = 64 << 10;

/// How clients connect.
#[derive(Clone, Default)]
pub struct Habits {
    pub tls: Option<Tls>,
    /// A client closes its connection after so many, and dials again for the next.
    pub lookups_per_connection: Option<usize>,
}

pub struct Client {
    stream: Stream<TcpStream>,
    token: Token,
    input: Vec<u8>,
    filled: usize,
    output: Vec<u8>,
    /// Look-ups that are due but not written, since they belong to the next connection.
    pub waiting: VecDeque<Lookup>,
    /// By opaque.
    pending: VecDeque<(i32, Lookup)>,
    next_opaque: i32,
    /// On this connection.
    sent: usize,
}

pub struct Lookup {
    pub topic: usize,
    pub zone: Option<usize>,
    pub due: Instant,
}

impl Client {
    pub fn connect(
        server: SocketAddr,
        habits: &Habits,
        registry: &Registry,
        token: Token,
    ) -> Result<Self, Failure> {
        let mut stream = Stream::open(None, server, habits.tls.as_ref())?.into_nonblocking()?;
        registry.register(&mut stream.socket, token, Interest::READABLE | Interest::WRITABLE)?;
        let (input, output, waiting, pending) = Default::default();
        Ok(Self { stream, token, input, filled: 0, output, waiting, pending, next_opaque: 0, sent: 0 })
    }

    /// Writes all that the socket takes, and says whether that needed a new connection.
    pub fn send(
        &mut self,
        server: SocketAddr,
        habits: &Habits,
        registry: &Registry,
    ) -> Result<bool, Failure> {
        let limit = habits.lookups_per_connection.unwrap_or(usize::MAX);
        let is_spent = self.sent == limit && self.pending.is_empty() && !self.waiting.is_empty();
        if is_spent {
            let renewal = self.reconnect(server, habits, registry);
            renewal.map_err(|error| format!("cannot connect to {server} again: {error}"))?;
        }
        while self.sent < limit
            && let Some(lookup) = self.waiting.pop_front()
        {
            write_lookup(&lookup, self.next_opaque, &mut self.output);
            self.pending.push_back((self.next_opaque, lookup));
            (self.next_opaque, self.sent) = (self.next_opaque.wrapping_add(1), self.sent + 1);
        }
        match self.flush() {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::NotConnected) => {}
            outcome => outcome?,
        }
        Ok(is_spent)
    }

    fn flush(&mut self) -> io::Result<()> {
        while !self.output.is_empty() {
            let count = self.stream.write(&self.output)?;
            self.output.drain(..count);
        }
        self.stream.flush()
    }

    fn reconnect(&mut self, server: SocketAddr, habits: &Habits, registry: &Registry) -> Result<(), Failure> {
        let mut socket = TcpStream::connect(server)?;
        socket.set_nodelay(true)?;
        registry.register(&mut socket, self.token, Interest::READABLE | Interest::WRITABLE)?;
        let mut old = std::mem::replace(&mut self.stream, Stream::over(socket, server, habits.tls.as_ref())?);
        self.sent = 0;
        // The server reads an orderly end. The reset behind it frees the port, which TIME_WAIT would hold for a minute.
        SockRef::from(&old.socket).set_linger(Some(Duration::ZERO))?;
        old.say_goodbye()?;
        // It fails if the server has closed first, at the goodbye.
        let _ = old.socket.shutdown(Shutdown::Write);
        Ok(())
    }

    /// Reads until the socket is empty, and gives the time of the last read.
    ///
    /// `judge` is given each reply with the time of its read, and takes its look-up from those pending.
    pub fn receive(
        &mut self,
        habits: &Habits,
        mut judge: impl FnMut(&Frame, Instant, &mut VecDeque<(i32, Lookup)>) -> Result<(), Failure>,
    ) -> Result<Instant, Failure> {
        let Self { stream, input, filled, pending, .. } = self;
        loop {
            input.resize(input.len().max(*filled + READ_BYTES), 0);
            let count = match stream.read(&mut input[*filled..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Instant::now()),
                Ok(0) => return Err("the server closed a connection".into()),
                count => count.map_err(|error| format!("a connection failed: {error}"))?,
            };
            let (now, mut used) = (Instant::now(), 0);
            *filled += count;
            let is_drained = *filled < input.len() && habits.tls.is_none();
            while let Some(frame) = frame::split(&input[used..*filled], usize::MAX)? {
                used += frame.size();
                judge(&frame, now, pending)?;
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
fn write_lookup(&Lookup { mut topic, zone, .. }: &Lookup, opaque: i32, out: &mut Vec<u8>) {
    let mut name = [0; TOPIC_PREFIX.len() + 8];
    let (prefix, digits) = name.split_at_mut(TOPIC_PREFIX.len());
    prefix.copy_from_slice(TOPIC_PREFIX.as_bytes());
    for digit in digits.iter_mut().rev() {
        (*digit, topic) = (b'0' + (topic % 10) as u8, topic / 10);
    }
    let topic = ("topic", str::from_utf8(&name).expect("the name is ASCII"));
    let fields: &[_] = match zone {
        Some(zone) => &[topic, (ZONE_MODE, "true"), (ZONE_NAME, ZONES[zone])],
        None => &[topic],
    };
    Head::request(request::GET_ROUTEINFO_BY_TOPIC, opaque, fields).write(HeaderForm::Json, 0, out);
}

//! A socket's bytes, after an optional PROXY header and through optional TLS.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::time::Duration;

use mio::net::TcpStream;
use rustls::ServerConnection;
use socket2::{SockRef, TcpKeepalive};

use super::tls_session::TlsSession;
use crate::net::{CloseReason, Opening, OpeningStep, Peer, TlsAcceptor};

pub struct Transport {
    socket: TcpStream,
    state: TransportState,
    pub peer: Peer,
    /// Events are edge-triggered, so this remembers one until a read finds the socket empty.
    readable: bool,
    /// The peer has sent its last byte, so only a read of nothing shows the socket empty.
    ending: bool,
}

enum TransportState {
    Opening { begun: bool, opening: Opening },
    Plain,
    Tls(Box<TlsSession>),
}

impl Transport {
    pub fn new(socket: TcpStream, peer: Peer) -> Self {
        Self {
            socket,
            state: TransportState::Opening { begun: false, opening: Opening::default() },
            peer,
            readable: false,
            ending: false,
        }
    }

    pub fn note_event(&mut self, event: &mio::event::Event) {
        self.ending |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.ending;
    }

    /// Has the kernel end the connection once the peer's host has acknowledged nothing for `time`.
    pub fn set_keep_alive(&self, time: Option<Duration>) -> io::Result<()> {
        let socket = SockRef::from(&self.socket);
        // Keep-alive rests while a reply is on its way. Only Linux has a limit for that too.
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(time)?;
        let Some(time) = time else { return socket.set_keepalive(false) };
        let step = Duration::from_secs((time.as_secs() / 8).clamp(1, 3600));
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(2 * step).with_interval(step))
    }

    pub fn is_readable(&self) -> bool {
        self.readable
    }

    /// Whether the peer has begun a preamble or a TLS handshake, and owes the rest.
    pub fn is_half_open(&self) -> bool {
        match &self.state {
            TransportState::Opening { begun, .. } => *begun,
            TransportState::Plain => false,
            TransportState::Tls(session) => session.is_handshaking(),
        }
    }

    pub fn is_tls(&self) -> bool {
        matches!(self.state, TransportState::Tls(_))
    }

    #[inline]
    pub fn is_handshaking(&self) -> bool {
        matches!(&self.state, TransportState::Tls(session) if session.is_handshaking())
    }

    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        if let TransportState::Tls(session) = &self.state { session.buffered_bytes() } else { 0 }
    }

    /// The peer has closed, so all that it sent has arrived.
    pub fn is_ending(&self) -> bool {
        self.ending
    }

    /// Gives the number of bytes read, from none to `limit`.
    #[inline]
    pub fn read(&mut self, buffer: &mut [u8], limit: usize, tls: &TlsAcceptor) -> Result<usize, CloseReason> {
        if !self.readable {
            return Ok(0);
        }
        let outcome = match &mut self.state {
            TransportState::Plain => read_plain(&mut self.socket, &mut buffer[..limit]).inspect(|&count| {
                // A short read has emptied the socket, which saves the system call that would say so.
                self.readable = count == limit || self.ending;
            }),
            TransportState::Tls(session) => session.read(&mut self.socket, &mut buffer[..limit]),
            TransportState::Opening { .. } => self.open(buffer, tls).map(|()| 0),
        };
        match outcome {
            Err(CloseReason::Broken(error)) if error.kind() == ErrorKind::WouldBlock => {
                self.readable = false;
                Ok(0)
            }
            outcome => outcome,
        }
    }

    /// Gives the number of bytes taken, which is short of all only when the socket is full.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, CloseReason> {
        let mut taken = 0;
        while self.flush()? && taken < bytes.len() {
            let outcome = match &mut self.state {
                TransportState::Tls(session) => session.write(&bytes[taken..]),
                _ => self.socket.write(&bytes[taken..]),
            };
            match unless_blocked(outcome)? {
                Some(count @ 1..) => taken += count,
                _ => break,
            }
        }
        Ok(taken)
    }

    /// One system call for two buffers. TLS takes none of them, since it would copy them anyway.
    pub fn write_both(&mut self, first: &[u8], second: &[u8]) -> Result<usize, CloseReason> {
        if self.is_tls() {
            return Ok(0);
        }
        Ok(unless_blocked(self.socket.write_vectored(&[first, second].map(IoSlice::new)))?.unwrap_or(0))
    }

    /// Sends what TLS holds back, and says whether all of it went.
    #[inline]
    pub fn flush(&mut self) -> Result<bool, CloseReason> {
        let TransportState::Tls(session) = &mut self.state else { return Ok(true) };
        Ok(unless_blocked(session.flush(&mut self.socket))?.is_some())
    }

    /// Peeks, so that the bytes stay in the socket until it is clear whose they are.
    #[cold]
    fn open(&mut self, buffer: &mut [u8], tls: &TlsAcceptor) -> Result<(), CloseReason> {
        let TransportState::Opening { begun, opening } = &mut self.state else { return Ok(()) };
        let count = self.socket.peek(buffer)?;
        match opening.step(&buffer[..count], &mut self.peer, tls)? {
            OpeningStep::ReadMore if self.ending || count == 0 => return Err(CloseReason::Closed),
            OpeningStep::ReadMore => (*begun, self.readable) = (true, false),
            OpeningStep::Skip(length) => {
                self.socket.read_exact(&mut buffer[..length])?;
                *begun = false;
            }
            OpeningStep::Tls(config) => {
                let session = TlsSession::new(ServerConnection::new(config)?);
                self.state = TransportState::Tls(Box::new(session));
            }
            OpeningStep::Plain => self.state = TransportState::Plain,
        }
        Ok(())
    }
}

#[inline]
fn read_plain(socket: &mut TcpStream, buffer: &mut [u8]) -> Result<usize, CloseReason> {
    match socket.read(buffer)? {
        0 => Err(CloseReason::Closed),
        count => Ok(count),
    }
}

#[inline]
fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}

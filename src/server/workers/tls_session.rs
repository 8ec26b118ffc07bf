//! One connection's TLS. What it buffers counts against the budget, as a plain connection's buffers do.

use std::io::{self, ErrorKind, Read, Write};

use mio::net::TcpStream;
use rustls::ServerConnection;

use crate::net::CloseReason;

/// TLS records read in one turn. It bounds the turn of a peer whose records hold no data.
const READS_PER_TURN: usize = 16;

pub struct TlsSession {
    connection: ServerConnection,
    /// Received, and not yet given out as plaintext or used by a finished handshake.
    received_bytes: usize,
    /// Handed to TLS, and not yet written to the socket.
    unsent_bytes: usize,
}

impl TlsSession {
    pub fn new(connection: ServerConnection) -> Self {
        Self { connection, received_bytes: 0, unsent_bytes: 0 }
    }

    pub fn is_handshaking(&self) -> bool {
        self.connection.is_handshaking()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.received_bytes + self.unsent_bytes
    }

    pub fn read(&mut self, socket: &mut TcpStream, buffer: &mut [u8]) -> Result<usize, CloseReason> {
        for _ in 0..READS_PER_TURN {
            match self.connection.reader().read(buffer) {
                Ok(0) => return Err(CloseReason::Closed),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => {
                    self.received_bytes = 0;
                    return Ok(outcome?);
                }
            }
            let was_handshaking = self.is_handshaking();
            self.received_bytes += self.connection.read_tls(socket)?;
            if let Err(error) = self.connection.process_new_packets() {
                // The alert tells the peer why, if the socket takes it.
                let _ = self.connection.write_tls(socket);
                return Err(error.into());
            }
            if was_handshaking && !self.is_handshaking() {
                self.received_bytes = 0;
            }
        }
        Ok(0)
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.connection.writer().write(bytes).inspect(|&taken| self.unsent_bytes += taken)
    }

    /// Sends what it holds, until the socket would block.
    pub fn flush(&mut self, socket: &mut TcpStream) -> io::Result<()> {
        let mut outcome = Ok(());
        while outcome.is_ok() && self.connection.wants_write() {
            outcome = self.connection.write_tls(socket).map(drop);
        }
        if outcome.is_ok() {
            self.unsent_bytes = 0;
        }
        outcome
    }
}

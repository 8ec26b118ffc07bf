//! A socket with or without TLS, which may be blocking or not.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::client::Resumption;
use rustls::{ClientConfig, ClientConnection};

use super::Failure;
use super::host::{Host, dial};
use crate::config::Config;
use crate::net::client_tls;

/// The slowest server measured takes many seconds over a burst of large registrations.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

/// How made-up peers speak TLS. Each stands for a new process, so none resumes a session.
#[derive(Clone)]
pub struct Tls(pub(super) Arc<ClientConfig>);

impl Tls {
    /// By the `tls.client` settings, whether `tls.enable` is set or not.
    pub fn new(config: &Config) -> Result<Self, Failure> {
        let mut settings = config.settings().clone();
        settings.tls_enable = true;
        let mut client = Arc::unwrap_or_clone(client_tls(&settings)?.expect("it is enabled"));
        client.resumption = Resumption::disabled();
        Ok(Self(Arc::new(client)))
    }
}

pub struct Stream<S> {
    pub socket: S,
    session: Option<Box<ClientConnection>>,
}

impl Stream<TcpStream> {
    /// A blocking stream, whose handshake is done.
    pub fn open(host: Option<&Host>, server: SocketAddr, tls: Option<&Tls>) -> Result<Self, Failure> {
        let socket = dial(host, server).map_err(|error| format!("cannot connect to {server}: {error}"))?;
        socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
        socket.set_write_timeout(Some(REPLY_TIMEOUT))?;
        let mut stream = Self::over(socket, server, tls)?;
        if let Some(session) = &mut stream.session {
            let handshake = session.complete_io(&mut stream.socket);
            handshake.map_err(|error| format!("cannot start TLS with {server}: {error}"))?;
        }
        Ok(stream)
    }

    pub fn into_nonblocking(self) -> io::Result<Stream<mio::net::TcpStream>> {
        self.socket.set_nonblocking(true)?;
        Ok(Stream { socket: mio::net::TcpStream::from_std(self.socket), session: self.session })
    }
}

impl<S: Read + Write> Stream<S> {
    pub fn plain(socket: S) -> Self {
        Self { socket, session: None }
    }

    /// The handshake goes on within reads, and what is written waits for it.
    pub fn over(socket: S, server: SocketAddr, tls: Option<&Tls>) -> Result<Self, Failure> {
        let Some(Tls(config)) = tls else { return Ok(Self::plain(socket)) };
        let mut session = ClientConnection::new(Arc::clone(config), server.ip().into())?;
        session.set_buffer_limit(None);
        Ok(Self { socket, session: Some(Box::new(session)) })
    }

    /// Tells the server that the end which follows is meant.
    pub fn say_goodbye(&mut self) -> io::Result<()> {
        self.session.iter_mut().for_each(|session| session.send_close_notify());
        self.flush()
    }
}

impl<S: Read + Write> Read for Stream<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let Some(session) = &mut self.session else { return self.socket.read(buffer) };
            match session.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            session.read_tls(&mut self.socket)?;
            session.process_new_packets().map_err(io::Error::other)?;
            match self.flush() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => outcome?,
            }
        }
    }
}

impl<S: Write> Write for Stream<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.session {
            Some(session) => session.writer().write(bytes),
            None => self.socket.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(session) = self.session.as_mut().filter(|session| session.wants_write()) {
            session.write_tls(&mut self.socket)?;
        }
        Ok(())
    }
}

//! The listener, and the thread that deals its connections out to the workers.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::{Domain, Socket, Type};

use crate::config::Settings;
use crate::routes::ConnectionId;
use crate::server::job::Mail;
use crate::server::meters::Refused;
use crate::server::shared::Shared;
use crate::throttle::throttled;

/// How long to leave the backlog alone when the process has no descriptor to spare.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// Binds without `SO_REUSEPORT`, so that a second server on the port fails loudly.
pub fn listen(settings: &Settings) -> io::Result<(TcpListener, SocketAddr)> {
    let host = settings.bind_address.trim_matches(['[', ']']);
    let mut wanted =
        (host, settings.listen_port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable)?;
    // The JVM takes 0.0.0.0 for every address of both families, on a host that has both.
    let dual_stack =
        (wanted.ip() == Ipv4Addr::UNSPECIFIED).then(|| Socket::new(Domain::IPV6, Type::STREAM, None));
    let (socket, bound) = match dual_stack {
        Some(Ok(socket)) => (socket, (Ipv6Addr::UNSPECIFIED, wanted.port()).into()),
        _ => (Socket::new(Domain::for_address(wanted), Type::STREAM, None)?, wanted),
    };
    if bound.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    if settings.server_socket_snd_buf_size > 0 {
        socket.set_send_buffer_size(settings.server_socket_snd_buf_size)?;
    }
    if settings.server_socket_rcv_buf_size > 0 {
        socket.set_recv_buffer_size(settings.server_socket_rcv_buf_size)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&bound.into())?;
    socket.listen(settings.server_socket_backlog as i32)?;
    let listener = TcpListener::from_std(socket.into());
    wanted.set_port(listener.local_addr()?.port());
    Ok((listener, wanted))
}

pub struct Acceptor {
    listener: TcpListener,
    poll: Poll,
    accepted: u64,
}

impl Acceptor {
    /// Also gives the waker that makes it notice a halt.
    pub fn new(mut listener: TcpListener) -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, Token(0), Interest::READABLE)?;
        let waker = Waker::new(poll.registry(), Token(1))?;
        Ok((Self { listener, poll, accepted: 0 }, waker))
    }

    pub fn run(mut self, shared: &Shared) {
        let mut events = Events::with_capacity(2);
        while !shared.halt.is_signalled() {
            let patience = match self.accept(shared) {
                Ok(()) => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    throttled!(WARN, "cannot accept connections for now: {error}");
                    Some(RETRY_AFTER)
                }
            };
            wait(&mut self.poll, &mut events, patience);
        }
    }

    fn accept(&mut self, shared: &Shared) -> io::Result<()> {
        let (socket, mut address) = self.listener.accept()?;
        address.set_ip(address.ip().to_canonical());
        let limit = shared.config.current().max_connections;
        if shared.connections.used() >= limit {
            throttled!(WARN, "closed the connection of {address}: maxConnections ({limit}) is reached");
            shared.meters.refuse(Refused::ConnectionLimit);
            return Ok(());
        }
        self.accepted += 1;
        shared.meters.accepted_connections.add(1);
        let mailbox = &shared.mailboxes[self.accepted as usize % shared.mailboxes.len()];
        let seat = shared.connections.charge(1);
        mailbox.send(Mail::Accepted { socket, address, id: ConnectionId(self.accepted), seat });
        Ok(())
    }
}

pub(super) fn wait(poll: &mut Poll, events: &mut Events, patience: Option<Duration>) {
    if let Err(error) = poll.poll(events, patience) {
        assert_eq!(error.kind(), ErrorKind::Interrupted, "poll failed: {error}");
    }
}

//! The listeners, and the thread that deals their connections out to the workers.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::net::{ACCEPT_RETRY_DELAY, Peer, listen};
use crate::routes::ConnectionId;
use crate::server::fair_share::AddressShares;
use crate::server::mailbox::{NewConnection, WorkerMessage};
use crate::server::metrics::RefusalReason;
use crate::server::name_server::NameServer;
use crate::util::throttled;

pub struct Acceptor {
    listeners: Vec<(TcpListener, SocketAddr)>,
    shares: AddressShares,
    poll: Poll,
}

impl Acceptor {
    /// Also gives the waker that makes it notice a stop.
    pub fn new() -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), Token(1))?;
        Ok((Self { listeners: Vec::new(), shares: AddressShares::default(), poll }, waker))
    }

    /// Opens all ports, and gives the address of `listenPort`.
    pub fn listen(&mut self, server: &NameServer) -> Result<SocketAddr, Box<dyn Error>> {
        let settings = &server.config.current();
        if let limit = server.seats.limit(settings)
            && limit < settings.max_connections
        {
            tracing::info!(
                "the limit on open files allows {limit} connections, which is less than maxConnections; `ulimit -n` raises it"
            );
        }
        for &port in [&settings.listen_port].into_iter().chain(settings.extra_listen_ports.iter()) {
            let (listener, address) = listen(port, settings)?;
            let mut listener = TcpListener::from_std(listener);
            self.poll.registry().register(&mut listener, Token(0), Interest::READABLE)?;
            self.listeners.push((listener, address));
        }
        Ok(self.listeners[0].1)
    }

    pub fn run(mut self, server: &NameServer) {
        let mut events = Events::with_capacity(2);
        while !server.lifecycle.is_stopped() {
            let (mut may_have_more, mut timeout) = (false, None);
            for index in 0..self.listeners.len() {
                match self.accept(index, server) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(error) if error.kind() != ErrorKind::ConnectionAborted => {
                        throttled!(WARN, "cannot accept connections for now: {error}");
                        timeout = Some(ACCEPT_RETRY_DELAY);
                    }
                    _ => may_have_more = true,
                }
            }
            if !may_have_more {
                wait(&mut self.poll, &mut events, timeout);
            }
        }
    }

    fn accept(&mut self, index: usize, server: &NameServer) -> io::Result<()> {
        let NameServer { config, lifecycle, seats, metrics, workers, .. } = server;
        let (listener, dialled) = &self.listeners[index];
        let (socket, address) = listener.accept()?;
        let peer = Peer { is_on_extra_port: index > 0, ..Peer::accepted(address, dialled.port()) };
        let settings = config.current();
        let (ip, is_spare) = (peer.socket.ip(), seats.is_full(&settings));
        // An admin gets a moment to ask what is wrong.
        let is_known = || {
            settings.broker_allow_list.contains(ip)
                || settings.admin_allow_list.contains(ip)
                || server.history.is_brokers_host(ip)
        };
        if is_spare && !(seats.has_spare(&settings) && !peer.is_on_extra_port && is_known()) {
            seats.why_full(&settings).log(peer, None);
            metrics.refuse(RefusalReason::ConnectionLimit);
            return Ok(());
        }
        let limit = settings.max_connections_per_address;
        let Some(share) = self.shares.admit(ip, limit, lifecycle.uptime()) else {
            metrics.refuse(RefusalReason::AddressLimit);
            return Ok(());
        };
        metrics.accepted_connections.add(1);
        let worker = workers.iter().min_by_key(|worker| worker.load.weight()).expect("there is a worker");
        let new = NewConnection {
            id: ConnectionId(metrics.accepted_connections.get()),
            socket,
            peer,
            share,
            seats: [seats.taken.charge(1), worker.load.connections.charge(1)],
            is_spare,
        };
        worker.send(WorkerMessage::Accepted(new));
        Ok(())
    }
}

pub(super) fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>) {
    if let Err(error) = poll.poll(events, timeout) {
        assert_eq!(error.kind(), ErrorKind::Interrupted, "poll failed: {error}");
    }
}

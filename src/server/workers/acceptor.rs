//! The listener, and the thread that deals its connections out to the workers.

use std::io::{self, ErrorKind};
use std::time::Duration;

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};

use super::context::WorkerServices;
use crate::net::{ACCEPT_RETRY_DELAY, CloseReason, Peer};
use crate::routes::ConnectionId;
use crate::server::mailbox::{NewConnection, WorkerMessage};
use crate::server::metrics::RefusalReason;
use crate::util::throttled;

pub struct Acceptor {
    listener: TcpListener,
    poll: Poll,
}

impl Acceptor {
    /// Also gives the waker that makes it notice a stop.
    pub fn new(listener: std::net::TcpListener) -> io::Result<(Self, Waker)> {
        let (mut listener, poll) = (TcpListener::from_std(listener), Poll::new()?);
        poll.registry().register(&mut listener, Token(0), Interest::READABLE)?;
        let waker = Waker::new(poll.registry(), Token(1))?;
        Ok((Self { listener, poll }, waker))
    }

    pub fn run(mut self, services: &WorkerServices) {
        let mut events = Events::with_capacity(2);
        while !services.lifecycle.is_stopped() {
            let timeout = match self.accept(services) {
                Ok(()) => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    throttled!(WARN, "cannot accept connections for now: {error}");
                    Some(ACCEPT_RETRY_DELAY)
                }
            };
            wait(&mut self.poll, &mut events, timeout);
        }
    }

    fn accept(
        &self,
        WorkerServices { config, budgets, metrics, mailboxes, .. }: &WorkerServices,
    ) -> io::Result<()> {
        let (socket, address) = self.listener.accept()?;
        let peer = Peer::accepted(address);
        let limit = config.current().max_connections;
        if budgets.connections.used() >= limit {
            CloseReason::ConnectionLimit(limit).log(peer, None);
            metrics.refuse(RefusalReason::ConnectionLimit);
            return Ok(());
        }
        metrics.accepted_connections.add(1);
        let number = metrics.accepted_connections.get();
        let new =
            NewConnection { id: ConnectionId(number), socket, peer, charge: budgets.connections.charge(1) };
        mailboxes[number as usize % mailboxes.len()].send(WorkerMessage::Accepted(new));
        Ok(())
    }
}

pub(super) fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>) {
    if let Err(error) = poll.poll(events, timeout) {
        assert_eq!(error.kind(), ErrorKind::Interrupted, "poll failed: {error}");
    }
}

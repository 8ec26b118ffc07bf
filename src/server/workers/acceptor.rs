//! The listener, and the thread that deals its connections out to the workers.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::config::LiveConfig;
use crate::net::budget::Budget;
use crate::net::{ACCEPT_RETRY_DELAY, CloseReason, Peer};
use crate::routes::ConnectionId;
use crate::server::lifecycle::Lifecycle;
use crate::server::mailbox::{Mailboxes, NewConnection, WorkerMessage};
use crate::server::metrics::{Metrics, RefusalReason};
use crate::util::throttled;

pub struct Acceptor {
    pub listener: TcpListener,
    pub config: Arc<LiveConfig>,
    pub mailboxes: Mailboxes,
    pub connections: Budget,
    pub metrics: Arc<Metrics>,
}

impl Acceptor {
    /// Gives the `Poll` to run with, and the waker that makes it notice a stop.
    pub fn register(&mut self) -> io::Result<(Poll, Waker)> {
        let poll = Poll::new()?;
        poll.registry().register(&mut self.listener, Token(0), Interest::READABLE)?;
        let waker = Waker::new(poll.registry(), Token(1))?;
        Ok((poll, waker))
    }

    pub fn run(self, mut poll: Poll, lifecycle: &Lifecycle) {
        let mut events = Events::with_capacity(2);
        while !lifecycle.is_stopped() {
            let timeout = match self.accept() {
                Ok(()) => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    throttled!(WARN, "cannot accept connections for now: {error}");
                    Some(ACCEPT_RETRY_DELAY)
                }
            };
            wait(&mut poll, &mut events, timeout);
        }
    }

    fn accept(&self) -> io::Result<()> {
        let (socket, address) = self.listener.accept()?;
        let peer = Peer::accepted(address);
        let limit = self.config.current().max_connections;
        if self.connections.used() >= limit {
            CloseReason::ConnectionLimit(limit).log(peer, None);
            self.metrics.refuse(RefusalReason::ConnectionLimit);
            return Ok(());
        }
        self.metrics.accepted_connections.add(1);
        let number = self.metrics.accepted_connections.get();
        let new =
            NewConnection { id: ConnectionId(number), socket, peer, charge: self.connections.charge(1) };
        self.mailboxes[number as usize % self.mailboxes.len()].send(WorkerMessage::Accepted(new));
        Ok(())
    }
}

pub(super) fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>) {
    if let Err(error) = poll.poll(events, timeout) {
        assert_eq!(error.kind(), ErrorKind::Interrupted, "poll failed: {error}");
    }
}

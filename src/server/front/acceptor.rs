//! The listener, and the thread that deals its connections out to the workers.

use std::io::{self, ErrorKind};
use std::time::Duration;

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::net::{ACCEPT_RETRY_DELAY, CloseReason, Peer};
use crate::routes::ConnectionId;
use crate::server::job::Mail;
use crate::server::meters::Refused;
use crate::server::shared::Shared;
use crate::util::throttled;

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
                    Some(ACCEPT_RETRY_DELAY)
                }
            };
            wait(&mut self.poll, &mut events, patience);
        }
    }

    fn accept(&mut self, shared: &Shared) -> io::Result<()> {
        let (socket, address) = self.listener.accept()?;
        let peer = Peer::accepted(address);
        let limit = shared.config.current().max_connections;
        if shared.connections.used() >= limit {
            CloseReason::ConnectionLimit(limit).log(peer, None);
            shared.meters.refuse(Refused::ConnectionLimit);
            return Ok(());
        }
        self.accepted += 1;
        shared.meters.accepted_connections.add(1);
        let mailbox = &shared.mailboxes[self.accepted as usize % shared.mailboxes.len()];
        let seat = shared.connections.charge(1);
        mailbox.send(Mail::Accepted { socket, peer, id: ConnectionId(self.accepted), seat });
        Ok(())
    }
}

pub(super) fn wait(poll: &mut Poll, events: &mut Events, patience: Option<Duration>) {
    if let Err(error) = poll.poll(events, patience) {
        assert_eq!(error.kind(), ErrorKind::Interrupted, "poll failed: {error}");
    }
}

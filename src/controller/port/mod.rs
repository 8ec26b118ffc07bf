//! The Controller's port, for brokers, `mqadmin` and peers alike.

mod connection;
mod dispatch;
mod opening;
mod peers;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use self::connection::Connection;
use self::peers::Peers;
use super::node::Node;
use super::raft::Inbox;
use crate::net::TlsAcceptor;
use crate::net::budget::Budget;
use crate::throttle::throttled;

/// How long to leave the backlog alone when the process has no descriptor to spare.
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// Beyond `maxConnections`. A peer needs one, and more while those that it gave up are still open here.
const SPARE_SEATS_PER_PEER: usize = 4;

/// It has budgets of its own, so that a crowd on the name server's port cannot keep out a peer.
pub struct Port {
    node: Arc<Node>,
    inbox: Inbox,
    peers: Peers,
    tls: Arc<TlsAcceptor>,
    connections: Budget,
    spare_seats: Budget,
    buffered_bytes: Budget,
}

impl Port {
    pub fn new(node: Arc<Node>, inbox: Inbox, tls: Arc<TlsAcceptor>) -> Arc<Self> {
        let peers = Peers::start(&node.monitor.roster, Arc::clone(&node.config));
        Arc::new(Self {
            node,
            inbox,
            peers,
            tls,
            connections: Budget::default(),
            spare_seats: Budget::default(),
            buffered_bytes: Budget::default(),
        })
    }

    /// Never returns.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        for number in 0.. {
            let (socket, mut address) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    throttled!(WARN, "the Controller cannot accept connections for now: {error}");
                    tokio::time::sleep(RETRY_AFTER).await;
                    continue;
                }
            };
            address.set_ip(address.ip().to_canonical());
            let limit = self.node.config.current().max_connections;
            let is_spare = self.connections.used() >= limit;
            if is_spare && !self.has_spare_seat(address.ip()) {
                throttled!(WARN, "the Controller turned {address} away: maxConnections ({limit}) is reached");
                continue;
            }
            tokio::spawn(Connection::new(Arc::clone(&self), number, address, is_spare).run(socket));
        }
    }

    fn has_spare_seat(&self, source: IpAddr) -> bool {
        self.spare_seats.used() < SPARE_SEATS_PER_PEER * self.peers.count() && self.peers.include(source)
    }

    fn is_overfull(&self) -> bool {
        self.buffered_bytes.used() > self.node.config.current().max_buffered_bytes
    }
}

//! The Controller's port, for brokers, `mqadmin` and peers alike.

mod connection;
mod opening;
mod peers;
mod requests;
mod sender;

use std::net::IpAddr;
use std::sync::Arc;

use tokio::net::TcpListener;

use self::connection::Connection;
use self::peers::Peers;
use super::node::Node;
use super::raft::Inbox;
use crate::net::budget::Budget;
use crate::net::{ACCEPT_RETRY_DELAY, CloseReason, Peer, TlsAcceptor};
use crate::util::throttled;

/// For the log.
const PORT_NAME: &str = "Controller";
/// Beyond `maxConnections`. A peer needs one, and more while those that it gave up are still open here.
const SPARE_CONNECTIONS_PER_PEER: usize = 4;

/// It has budgets of its own, so that a crowd on the name server's port cannot keep out a peer.
pub struct Port {
    node: Arc<Node>,
    inbox: Inbox,
    peers: Peers,
    tls: Arc<TlsAcceptor>,
    connections: Budget,
    spare_connections: Budget,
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
            spare_connections: Budget::default(),
            buffered_bytes: Budget::default(),
        })
    }

    /// Never returns.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        for number in 0.. {
            let (socket, address) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    throttled!(WARN, "the Controller cannot accept connections for now: {error}");
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                }
            };
            let peer = Peer::accepted(address);
            let limit = self.node.config.current().max_connections;
            let is_spare = self.connections.used() >= limit;
            if is_spare && !self.has_spare_connection(peer.socket.ip()) {
                CloseReason::ConnectionLimit(limit).log(peer, Some(PORT_NAME));
                continue;
            }
            tokio::spawn(Connection::new(Arc::clone(&self), number, peer, is_spare).run(socket));
        }
    }

    fn has_spare_connection(&self, source: IpAddr) -> bool {
        self.spare_connections.used() < SPARE_CONNECTIONS_PER_PEER * self.peers.count()
            && self.peers.include(source)
    }

    fn is_overfull(&self) -> bool {
        self.buffered_bytes.used() > self.node.config.current().max_buffered_bytes
    }
}

//! The Controller's port, for brokers, `mqadmin` and peers alike.

mod connection;
#[cfg(feature = "internals")]
pub mod fuzz;
mod opening;
mod peer_hosts;
mod requests;

use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::TcpListener;

use self::connection::Connection;
use self::peer_hosts::PeerHosts;
use super::node::Node;
use super::tasks;
use crate::net::budget::Budget;
use crate::net::{ACCEPT_RETRY_DELAY, Authorizer, CloseReason, Peer, TlsAcceptor};
use crate::util::throttled;

/// For the log.
const PORT_NAME: &str = "Controller";
/// Beyond `maxConnections`. A peer needs one, and more while those that it gave up are still open here.
const SPARE_CONNECTIONS_PER_PEER: usize = 4;

/// It has budgets of its own, so that a crowd on the name server's port cannot keep out a peer.
pub struct Port {
    node: Arc<Node>,
    peer_hosts: PeerHosts,
    tls: Arc<TlsAcceptor>,
    authorizer: Arc<Authorizer>,
    connections: Budget,
    spare_connections: Budget,
    buffered_bytes: Budget,
}

/// What handlers know of the connection that a request came on. The request has its address.
pub struct Sender {
    /// Never reused.
    pub connection: u64,
    /// The other node whose address this connection is known to have.
    pub verified_peer: Mutex<Option<String>>,
}

impl Sender {
    pub fn is_verified_peer(&self) -> bool {
        self.verified_peer.lock().is_some()
    }
}

impl Port {
    pub fn new(node: Arc<Node>, tls: Arc<TlsAcceptor>, authorizer: Arc<Authorizer>) -> Arc<Self> {
        Arc::new(Self {
            peer_hosts: PeerHosts::start(Arc::clone(&node)),
            node,
            tls,
            authorizer,
            connections: Budget::default(),
            spare_connections: Budget::default(),
            buffered_bytes: Budget::default(),
        })
    }

    /// Never returns.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, port: u16) {
        for number in 0.. {
            let (socket, address) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    throttled!(WARN, "the Controller cannot accept connections for now: {error}");
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                }
            };
            let peer = Peer::accepted(address, port);
            let limit = self.node.config.current().max_connections;
            let is_spare = self.connections.used() >= limit;
            if is_spare && !self.has_spare_connection(peer.socket.ip()) {
                CloseReason::ConnectionLimit(limit).log(peer, Some(PORT_NAME));
                continue;
            }
            tasks::spawn(Connection::new(Arc::clone(&self), number, peer, is_spare).run(socket));
        }
    }

    fn has_spare_connection(&self, source: IpAddr) -> bool {
        self.spare_connections.used() < SPARE_CONNECTIONS_PER_PEER * self.node.peers.addresses().len()
            && self.peer_hosts.include(source)
    }

    fn is_overfull(&self) -> bool {
        self.buffered_bytes.used() > self.node.config.current().max_buffered_bytes
    }
}

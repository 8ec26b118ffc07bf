//! The Controller's port, for brokers, `mqadmin` and peers alike.

mod connection;
mod dispatch;
mod opening;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use self::connection::Connection;
use super::node::Node;
use crate::net::TlsAcceptor;
use crate::net::budget::Budget;
use crate::throttle::throttled;

/// How long to leave the backlog alone when the process has no descriptor to spare.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// It has budgets of its own, so that a crowd on the name server's port cannot keep out a peer.
pub struct Port {
    node: Arc<Node>,
    tls: Arc<TlsAcceptor>,
    connections: Budget,
    buffered_bytes: Budget,
}

impl Port {
    pub fn new(node: Arc<Node>, tls: Arc<TlsAcceptor>) -> Arc<Self> {
        Arc::new(Self { node, tls, connections: Budget::default(), buffered_bytes: Budget::default() })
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
            if self.connections.used() >= limit {
                throttled!(WARN, "the Controller turned {address} away: maxConnections ({limit}) is reached");
                continue;
            }
            tokio::spawn(Connection::new(Arc::clone(&self), number, address).run(socket));
        }
    }

    fn is_overfull(&self) -> bool {
        self.buffered_bytes.used() > self.node.config.current().max_buffered_bytes
    }
}

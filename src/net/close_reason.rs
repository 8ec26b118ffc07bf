//! The ways in which an accepted connection ends.

use std::io;

use super::Peer;
use crate::util::throttled;
use crate::wire::FrameError;

#[derive(Debug, thiserror::Error)]
pub enum CloseReason {
    #[error("the peer closed it")]
    Closed,
    #[error("{0}")]
    Broken(#[from] io::Error),
    #[error("it was idle for serverChannelMaxIdleTimeSeconds")]
    Idle,
    #[error("it was idle, and the server is stopping")]
    Stopping,
    #[error("its broker's lease expired")]
    LeaseExpired,
    #[error("maxConnections ({0}) is reached")]
    ConnectionLimit(usize),
    #[error("the limit on open files ({files}) is reached, which allows {connections} connections")]
    FileLimit { files: usize, connections: usize },
    #[error("a frame stayed incomplete for frameTimeoutSeconds")]
    Stalled,
    #[error("maxBufferedBytes is reached, and its buffers had to go")]
    Shed,
    #[error("{0}")]
    BadFrame(#[from] FrameError),
    #[error("it is probably {0}, and this port speaks RocketMQ's remoting protocol")]
    Foreign(&'static str),
    #[error("its PROXY header cannot be read")]
    BadProxy,
    #[error("it uses {0}, which tls.server.mode forbids")]
    Forbidden(&'static str),
    #[error("TLS failed: {}", super::tls::explain(.0))]
    Tls(#[from] rustls::Error),
}

impl CloseReason {
    /// The kernel gave up on the peer's host. It reports the last error of the network, if there was one.
    pub fn is_timeout(&self) -> bool {
        use io::ErrorKind::{HostUnreachable, NetworkUnreachable, TimedOut};
        matches!(self, Self::Broken(error) if matches!(error.kind(), TimedOut | HostUnreachable | NetworkUnreachable))
    }

    /// Healthy clients and port probes end in some of these ways all day, so only the others are warnings.
    /// `port` names any port but the name server's own.
    pub fn log(&self, peer: Peer, port: Option<&str>) {
        if matches!(self, Self::Closed | Self::Broken(_) | Self::Idle | Self::Stopping | Self::LeaseExpired) {
            throttled!(DEBUG, port, "the connection of {peer} ended: {self}");
        } else {
            throttled!(WARN, port, "closed the connection of {peer}: {self}");
        }
    }
}

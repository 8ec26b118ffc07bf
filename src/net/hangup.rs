//! The ways in which an accepted connection ends.

use std::io;

use crate::wire::FrameError;

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub enum Hangup {
    #[error("the peer closed it")]
    Closed,
    #[error("{0}")]
    Broken(#[from] io::Error),
    #[error("it was idle for serverChannelMaxIdleTimeSeconds")]
    Idle,
    #[error("its broker's lease expired")]
    Abandoned,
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
    #[error("TLS failed: {0}")]
    Tls(#[from] rustls::Error),
}

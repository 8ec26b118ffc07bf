use std::fmt;
use std::net::SocketAddr;

/// Who is at the other end of an accepted connection.
#[derive(Clone, Copy)]
pub struct Peer {
    /// What access rules go by.
    pub socket: SocketAddr,
    /// The source that a PROXY header claims. Any peer can write one, so it is only logged.
    pub proxied: Option<SocketAddr>,
}

impl Peer {
    /// A dual-stack listener reports IPv4 peers as mapped IPv6 addresses, which this undoes.
    pub fn accepted(mut socket: SocketAddr) -> Self {
        socket.set_ip(socket.ip().to_canonical());
        Self { socket, proxied: None }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.proxied {
            Some(source) => write!(formatter, "{} (says {source})", self.socket),
            None => self.socket.fmt(formatter),
        }
    }
}

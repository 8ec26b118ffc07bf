use std::fmt;
use std::net::SocketAddr;

/// Who is at the other end of an accepted connection.
#[derive(Clone, Copy)]
pub struct Peer {
    /// What access rules go by.
    pub socket: SocketAddr,
    /// The source that a PROXY header claims. Any peer can write one, so it gives no rights.
    pub proxied: Option<SocketAddr>,
    pub dialled_port: u16,
    /// Such a port faces a NAT, so the socket's address says nothing of who is behind it.
    pub is_on_extra_port: bool,
    /// It has been allowed a broker's request on this connection. Only a request's own copy shows this.
    pub is_broker: bool,
}

impl Peer {
    /// A dual-stack listener reports IPv4 peers as mapped IPv6 addresses, which this undoes.
    pub fn accepted(mut socket: SocketAddr, dialled_port: u16) -> Self {
        socket.set_ip(socket.ip().to_canonical());
        Self { socket, proxied: None, dialled_port, is_on_extra_port: false, is_broker: false }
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

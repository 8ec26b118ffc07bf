//! Opening a port. The listener does not block.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::config::Settings;

/// How long to wait after `accept` has failed, as it does while the process has no descriptor to spare.
pub(crate) const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Binds without `SO_REUSEPORT`, so that a second server on the port fails loudly.
pub(crate) fn listen(port: u16, settings: &Settings) -> Result<(TcpListener, SocketAddr), String> {
    let host = &settings.bind_address;
    bind(host, port, settings).map_err(|error| format!("cannot listen on {host} port {port}: {error}"))
}

fn bind(host: &str, port: u16, settings: &Settings) -> io::Result<(TcpListener, SocketAddr)> {
    let host = host.trim_matches(['[', ']']);
    let mut wanted = (host, port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable)?;
    // The JVM takes 0.0.0.0 for every address of both families, on a host that has both.
    let dual_stack =
        (wanted.ip() == Ipv4Addr::UNSPECIFIED).then(|| Socket::new(Domain::IPV6, Type::STREAM, None));
    let (socket, bound) = match dual_stack {
        Some(Ok(socket)) => (socket, (Ipv6Addr::UNSPECIFIED, wanted.port()).into()),
        _ => (Socket::new(Domain::for_address(wanted), Type::STREAM, None)?, wanted),
    };
    if bound.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    if settings.server_socket_snd_buf_size > 0 {
        socket.set_send_buffer_size(settings.server_socket_snd_buf_size)?;
    }
    if settings.server_socket_rcv_buf_size > 0 {
        socket.set_recv_buffer_size(settings.server_socket_rcv_buf_size)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&bound.into())?;
    socket.listen(settings.server_socket_backlog as i32)?;
    let listener = TcpListener::from(socket);
    wanted.set_port(listener.local_addr()?.port());
    Ok((listener, wanted))
}

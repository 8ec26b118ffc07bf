//! Stand-ins for name servers that are down, hung, or scripted.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::thread;

use socket2::{Domain, Socket, Type};

use crate::common::{Client, Reply, Request};

/// An address that refuses connections for as long as the socket lives. A server can still listen on it.
pub fn dead() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

/// An address that takes connections and never answers.
pub fn hung() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Relays one connection, as a server that knows only the stock requests. `choose` names the server that answers each request, or none.
pub fn relay(choose: impl FnMut(&Reply) -> Option<SocketAddr> + Send + 'static) -> SocketAddr {
    relay_below(22_000, choose)
}

/// The same, as a server that knows the requests below this code.
pub fn relay_below(
    unknown: i64,
    mut choose: impl FnMut(&Reply) -> Option<SocketAddr> + Send + 'static,
) -> SocketAddr {
    let (listener, address) = hung();
    thread::spawn(move || {
        let mut caller = Client { stream: listener.accept().unwrap().0 };
        while caller.stream.peek(&mut [0]).is_ok_and(|count| count > 0) {
            let mut request = caller.receive();
            if request.code() >= unknown {
                request.header["code"] = 9999.into();
            }
            let Some(server) = choose(&request) else { continue };
            let mut server = Client::connect(server);
            server.send(Request { header: request.header, body: request.body });
            caller.send_bytes(&server.receive_frame());
        }
    });
    address
}

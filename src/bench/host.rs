//! A made-up broker's host: an address on loopback, from which it dials and at which it answers.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use socket2::{Domain, SockRef, Socket, Type};

use super::{BlockingConnection, Failure, Workload};
use crate::wire::code::response;
use crate::wire::{Head, Header, frame};

/// A 5.x broker asks for the cluster info this often, on the connection of its registrations.
pub const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// It closes that connection if the reply takes longer.
pub const POLL_TIMEOUT: Duration = Duration::from_secs(3);

/// Dropping it closes its port, as a kill does.
pub struct Host {
    address: SocketAddr,
    listener: Arc<TcpListener>,
    /// The connection that is being answered. `None` once the host is dropped.
    caller: Arc<Mutex<Option<Option<TcpStream>>>>,
    thread: Option<JoinHandle<()>>,
}

impl Host {
    /// `None` if the server is not on loopback, or the address is taken. The broker is then as one behind NAT.
    pub fn start(group: usize, id: i64, server: SocketAddr) -> Option<Self> {
        (server.is_ipv4() && server.ip().is_loopback()).then_some(())?;
        let address: SocketAddr = Workload::group(group).broker_addrs[&id].parse().ok()?;
        let (listener, caller) =
            (Arc::new(TcpListener::bind(address).ok()?), Arc::new(Mutex::new(Some(None))));
        let (accepting, current) = (Arc::clone(&listener), Arc::clone(&caller));
        let thread = thread::spawn(move || {
            for stream in accepting.incoming().map_while(Result::ok) {
                let Some(()) = current.lock().as_mut().map(|slot| *slot = stream.try_clone().ok()) else {
                    return;
                };
                let _ended = answer(stream.into());
            }
        });
        Some(Self { address, listener, caller, thread: Some(thread) })
    }
}

/// Dials from a broker's host, if it has one.
pub fn dial(host: Option<&Host>, server: SocketAddr) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(server), Type::STREAM, None)?;
    host.iter().try_for_each(|host| socket.bind(&SocketAddr::new(host.address.ip(), 0).into()))?;
    socket.connect_timeout(&server.into(), Duration::from_secs(10))?;
    socket.set_tcp_nodelay(true)?;
    Ok(socket.into())
}

fn answer(mut connection: BlockingConnection) -> Result<(), Failure> {
    loop {
        let request = connection.receive()?;
        let opaque =
            Header::decode(&frame::split(&request, usize::MAX)?.ok_or("a request was cut off")?)?.opaque;
        connection.send(&BlockingConnection::frame(
            Head::response(response::REQUEST_CODE_NOT_SUPPORTED, opaque),
            &[],
        ))?;
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = SockRef::from(&*self.listener).shutdown(Shutdown::Both);
        let _ = self.caller.lock().take().flatten().map(|stream| stream.shutdown(Shutdown::Both));
        self.thread.take().map(JoinHandle::join);
    }
}

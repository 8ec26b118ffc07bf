//! A blocking client, over TCP or any other stream.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use super::{PATIENCE, Reply, Request, eventually};

pub struct Client<Stream = TcpStream> {
    pub stream: Stream,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { stream }
    }

    /// The next caller. The test fails if none comes.
    pub fn accept(listener: &TcpListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        let mut accepted = None;
        eventually("the listener is called", || {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        let (stream, _) = accepted.unwrap();
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream }
    }
}

/// From another loopback address than the usual.
pub fn connect_from(source: [u8; 4], address: SocketAddr) -> Client {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from((source, 0)).into()).unwrap();
    socket.connect(&address.into()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    Client { stream: socket.into() }
}

impl<Stream: Read + Write> Client<Stream> {
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    pub fn send(&mut self, request: Request) {
        self.send_bytes(&request.frame());
    }

    pub fn receive_frame(&mut self) -> Vec<u8> {
        let mut frame = vec![0; 4];
        self.stream.read_exact(&mut frame).unwrap();
        frame.resize(4 + u32::from_be_bytes(frame[..].try_into().unwrap()) as usize, 0);
        self.stream.read_exact(&mut frame[4..]).unwrap();
        frame
    }

    pub fn receive(&mut self) -> Reply {
        Reply::parse(&self.receive_frame())
    }

    pub fn call(&mut self, request: Request) -> Reply {
        self.send(request);
        self.receive()
    }

    /// The broker names in a topic's route: none if there is no route.
    pub fn groups_of(&mut self, topic: &str) -> Vec<String> {
        let reply = self.call(Request::route(topic));
        if reply.code() == 17 {
            return Vec::new();
        }
        let route = reply.assert_success().json();
        let entries = route["queueDatas"].as_array().unwrap();
        entries.iter().map(|entry| entry["brokerName"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits for the server to close the connection without another byte.
    #[track_caller]
    pub fn assert_closed(&mut self) {
        match self.stream.read(&mut [0]) {
            Ok(count) => assert_eq!(count, 0, "the server sent more"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
        }
    }
}

//! The floor: what the kernel alone costs. It reads each frame's length, and answers with one fixed reply.

use std::io::{ErrorKind, Read, Write};
use std::net::Ipv4Addr;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use waypost::test_support::{BlockingConnection, Failure, Head, frame};

/// The body of the reply, in the working directory.
pub const ROUTE_FILE: &str = "route.json";

const LISTENER: Token = Token(usize::MAX);

/// The deepest pipeline of the comparison. The replies for it are laid out once, so answering copies nothing.
const MAX_DEPTH: usize = 32;

pub fn serve(port: u16) -> Result<(), Failure> {
    // An opaque of as many digits as most of a run's.
    let reply = BlockingConnection::frame(Head::response(0, 10_000), &std::fs::read(ROUTE_FILE)?);
    let replies = reply.repeat(MAX_DEPTH);
    let mut listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port).into())?;
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(256));
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let mut sockets: Vec<TcpStream> = Vec::new();
    let mut input = vec![0; 64 << 10];
    loop {
        poll.poll(&mut events, None)?;
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((mut socket, _)) = listener.accept() {
                    socket.set_nodelay(true)?;
                    poll.registry().register(&mut socket, Token(sockets.len()), Interest::READABLE)?;
                    sockets.push(socket);
                }
                continue;
            }
            let socket = &mut sockets[event.token().0];
            let Ok(count) = socket.read(&mut input) else { continue };
            write_all(socket, &replies[..count_frames(&input[..count])? * reply.len()])?;
        }
    }
}

/// The generator writes whole frames, and loopback keeps each small write together.
fn count_frames(mut input: &[u8]) -> Result<usize, Failure> {
    let mut count = 0;
    while let Some(size) = frame::announced_size(input, usize::MAX)? {
        input = input.get(size..).ok_or("the floor got half a frame")?;
        count += 1;
    }
    Ok(count)
}

fn write_all(socket: &mut TcpStream, mut bytes: &[u8]) -> Result<(), Failure> {
    while !bytes.is_empty() {
        match socket.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

//! A blocking connection with one request in flight. A made-up broker needs its own, to close when it dies.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::host::Host;
use super::stream::{REPLY_TIMEOUT, Stream};
use super::{Failure, Tls};
use crate::wire::code::response;
use crate::wire::{Head, Header, HeaderForm, frame};

pub struct BlockingConnection(Stream<TcpStream>);

impl From<TcpStream> for BlockingConnection {
    fn from(stream: TcpStream) -> Self {
        Self(Stream::plain(stream))
    }
}

impl BlockingConnection {
    #[cfg(feature = "internals")]
    pub fn open(server: SocketAddr) -> Result<Self, Failure> {
        Self::open_from(None, server, None)
    }

    pub(super) fn open_from(
        host: Option<&Host>,
        server: SocketAddr,
        tls: Option<&Tls>,
    ) -> Result<Self, Failure> {
        Stream::open(host, server, tls).map(Self)
    }

    pub fn frame(head: Head, body: &[u8]) -> Vec<u8> {
        let mut frame = Vec::with_capacity(512 + body.len());
        head.write_frame(HeaderForm::Json, &mut frame, |out| out.extend_from_slice(body));
        frame
    }

    /// Gives the body of a successful reply, or `None` for a topic that does not exist.
    pub fn call(&mut self, request: &[u8]) -> Result<Option<Vec<u8>>, Failure> {
        self.send(request)?;
        let reply = self.receive()?;
        let frame =
            frame::split(&reply, usize::MAX)?.ok_or("the server closed the connection within a reply")?;
        match Header::decode(&frame)? {
            Header { code: response::SUCCESS, .. } => Ok(Some(frame.body.to_vec())),
            Header { code: response::TOPIC_NOT_EXIST, .. } => Ok(None),
            Header { code, remark, .. } => {
                Err(format!("the server answered code {code}: {:?}", remark.unwrap_or_default()).into())
            }
        }
    }

    /// After a failure the connection is of no further use.
    pub(super) fn call_within(&mut self, request: &[u8], time: Duration) -> Result<(), Failure> {
        self.0.socket.set_read_timeout(Some(time))?;
        self.call(request)?;
        Ok(self.0.socket.set_read_timeout(Some(REPLY_TIMEOUT))?)
    }

    pub(super) fn send(&mut self, frame: &[u8]) -> Result<(), Failure> {
        self.0.write_all(frame)?;
        Ok(self.0.flush()?)
    }

    pub(super) fn receive(&mut self) -> Result<Vec<u8>, Failure> {
        let mut frame = vec![0; 4];
        self.0.read_exact(&mut frame).map_err(|error| format!("the server did not answer: {error}"))?;
        let size = frame::announced_size(&frame, usize::MAX)?.unwrap_or_default();
        (&mut self.0).take(size as u64 - 4).read_to_end(&mut frame)?;
        Ok(frame)
    }

    #[cfg(feature = "internals")]
    pub fn route(&mut self, topic: &str) -> Result<Option<Vec<u8>>, Failure> {
        use crate::wire::code::request;
        self.call(&Self::frame(Head::request(request::GET_ROUTEINFO_BY_TOPIC, 0, &[("topic", topic)]), &[]))
    }
}

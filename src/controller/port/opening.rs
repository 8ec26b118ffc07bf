//! A new connection's bytes, after an optional PROXY header and through optional TLS.

use std::io::Cursor;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;

use crate::net::{CloseReason, Opening, OpeningStep, Peer, TlsAcceptor};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub async fn open(
    mut socket: TcpStream,
    peer: &mut Peer,
    tls: &TlsAcceptor,
) -> Result<Box<dyn Stream>, CloseReason> {
    socket.set_nodelay(true)?;
    let (mut seen, mut opening) = (Vec::new(), Opening::default());
    let session = loop {
        match opening.step(&seen, peer, tls)? {
            OpeningStep::ReadMore if socket.read_buf(&mut seen).await? == 0 => {
                return Err(CloseReason::Closed);
            }
            OpeningStep::ReadMore => {}
            OpeningStep::Skip(length) => drop(seen.drain(..length)),
            OpeningStep::Tls(config) => break Some(config),
            OpeningStep::Plain => break None,
        }
    };
    let (reader, writer) = socket.into_split();
    let stream = tokio::io::join(Cursor::new(seen).chain(reader), writer);
    Ok(match session {
        Some(config) => {
            Box::new(tokio_rustls::TlsAcceptor::from(config).accept(stream).await.map_err(|error| {
                error.downcast::<rustls::Error>().map_or_else(CloseReason::Broken, CloseReason::Tls)
            })?)
        }
        None => Box::new(stream),
    })
}

//! A new connection's bytes, after an optional PROXY header and through optional TLS.

use std::io::Cursor;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;

use crate::net::{Hangup, Preamble, TlsAcceptor, TlsMode};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub async fn open(mut socket: TcpStream, tls: &TlsAcceptor) -> Result<Box<dyn Stream>, Hangup> {
    socket.set_nodelay(true)?;
    let (mut seen, mut after_proxy) = (Vec::new(), false);
    let session = loop {
        match Preamble::detect(&seen) {
            Preamble::Incomplete if socket.read_buf(&mut seen).await? == 0 => return Err(Hangup::Closed),
            Preamble::Incomplete => {}
            Preamble::Proxy { length, .. } if !after_proxy => {
                seen.drain(..length);
                after_proxy = true;
            }
            Preamble::Proxy { .. } | Preamble::BadProxy => return Err(Hangup::BadProxy),
            Preamble::Foreign(client) => return Err(Hangup::Foreign(client)),
            Preamble::Tls => break Some(tls.current().ok_or(Hangup::Forbidden("TLS"))?),
            Preamble::Frames if tls.mode() == TlsMode::Enforcing => {
                return Err(Hangup::Forbidden("plain text"));
            }
            Preamble::Frames => break None,
        }
    };
    let (reader, writer) = socket.into_split();
    let stream = tokio::io::join(Cursor::new(seen).chain(reader), writer);
    Ok(match session {
        Some(config) => Box::new(tokio_rustls::TlsAcceptor::from(config).accept(stream).await?),
        None => Box::new(stream),
    })
}

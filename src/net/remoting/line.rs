//! A connection that carries one short call over and over. It has no task and no queue, so thousands are cheap.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{TlsConnector, rustls};

use super::{CONNECT_TIME, Error, Request};
use crate::wire::{Header, frame};

/// Enough for a refusal that quotes an exception.
const MAX_REPLY_BYTES: usize = 4096;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) struct Line {
    address: SocketAddr,
    tls: Option<TlsConnector>,
    request: Box<[u8]>,
    /// A call takes it out, and puts it back only on success. So no late reply is taken for the next one's.
    stream: Mutex<Option<Box<dyn Stream>>>,
}

impl Line {
    pub fn new(address: SocketAddr, tls: Option<Arc<rustls::ClientConfig>>, code: i32) -> Self {
        let request = Request::new(code).head(0, false).as_slice().into();
        Self { address, tls: tls.map(TlsConnector::from), request, stream: Mutex::default() }
    }

    /// Gives the reply's code. `limit` covers dialling too.
    pub async fn call(&self, limit: Duration) -> Result<i32, Error> {
        match timeout(limit, self.exchange()).await {
            Ok(result) => {
                result.map_err(|cause| Error::Connection { address: self.address.to_string(), cause })
            }
            Err(_) => Err(Error::Timeout { address: self.address.to_string(), after: limit }),
        }
    }

    async fn exchange(&self) -> io::Result<i32> {
        let kept = self.stream.lock().take();
        let mut stream = match kept {
            Some(stream) => stream,
            // Boxed, since the state of a handshake would make every caller's task large.
            None => Box::pin(timeout(CONNECT_TIME, self.dial())).await??,
        };
        stream.write_all(&self.request).await?;
        stream.flush().await?;
        let mut input = Vec::with_capacity(256);
        while stream.read_buf(&mut input).await? > 0 {
            if let Some(frame) = frame::split(&input, MAX_REPLY_BYTES).map_err(io::Error::other)? {
                let code = Header::decode(&frame).map_err(io::Error::other)?.code;
                *self.stream.lock() = Some(stream);
                return Ok(code);
            }
        }
        Err(ErrorKind::UnexpectedEof.into())
    }

    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.connect(self.address.ip().into(), stream).await?),
            None => Box::new(stream),
        })
    }
}

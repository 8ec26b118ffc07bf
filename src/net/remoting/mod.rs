//! The one remoting client. Producers, the command line and the server's own calls all dial through it.

mod acl;
mod command;
mod connection;
mod error;
mod line;
mod pages;
mod resolver;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsConnector, rustls};

pub(crate) use self::acl::Credentials;
pub(crate) use self::command::{Request, Response};
use self::connection::Connection;
pub(crate) use self::connection::MAX_REPLY_BYTES;
pub(crate) use self::error::Error;
pub(crate) use self::line::Line;
pub(crate) use self::pages::Pages;
pub(crate) use self::resolver::Resolver;
use super::{host_and_port, tls};
use crate::wire::code::response;

const CONNECT_TIME: Duration = Duration::from_secs(3);
/// Peers choose the addresses that are dialled, so their number needs a limit.
const MAX_CONNECTIONS: usize = 4096;

/// Keeps one connection to each address. Clones share them, and the last to be dropped closes them.
#[derive(Clone, Default)]
pub(crate) struct Remoting(Arc<Pool>);

#[derive(Default)]
struct Pool {
    tls: Option<TlsConnector>,
    /// See [`Remoting::detect_tls`].
    tls_detector: OnceLock<Option<TlsConnector>>,
    credentials: Option<Credentials>,
    resolver: Resolver,
    /// In place of [`MAX_CONNECTIONS`].
    limit: Option<usize>,
    slots: Mutex<HashMap<String, Slot>>,
}

/// Empty until a dial succeeds, so that concurrent calls make one connection between them.
type Slot = Arc<OnceCell<Connection>>;

impl Remoting {
    pub fn new(tls: Option<Arc<rustls::ClientConfig>>, credentials: Option<Credentials>) -> Self {
        Self(Arc::new(Pool { tls: tls.map(TlsConnector::from), credentials, ..Pool::default() }))
    }

    /// For a caller that keeps a connection to each of so many brokers.
    #[cfg(feature = "controller")]
    pub fn for_fleet(tls: Option<Arc<rustls::ClientConfig>>, brokers: usize) -> Self {
        let limit = Some(brokers.max(MAX_CONNECTIONS));
        Self(Arc::new(Pool { tls: tls.map(TlsConnector::from), limit, ..Pool::default() }))
    }

    /// From now on, a peer that hangs up on plain text is tried with TLS, to say so in the error. It costs a dial.
    pub fn detect_tls(&self) {
        self.0
            .tls_detector
            .get_or_init(|| self.0.tls.is_none().then(tls::trusting_anyone).flatten().map(Into::into));
    }

    /// Any code is a response. `limit` covers dialling too, and the one retry after `GO_AWAY`.
    pub async fn call(&self, address: &str, request: Request, limit: Duration) -> Result<Response, Error> {
        let (request, start) = (self.sign(request), Instant::now());
        let mut may_retry = true;
        loop {
            let slot = self.slot(address)?;
            let exchange = async { self.open(address, &slot).await?.call(&request).await };
            let response = self.within(start, limit, address, &slot, exchange).await?;
            if response.code == response::GO_AWAY {
                self.retire(address, &slot);
                if std::mem::take(&mut may_retry) {
                    continue;
                }
            }
            return Ok(response);
        }
    }

    /// Returns once the request is written.
    pub async fn send_oneway(&self, address: &str, request: Request, limit: Duration) -> Result<(), Error> {
        let (request, slot) = (self.sign(request), self.slot(address)?);
        let exchange = async { self.open(address, &slot).await?.send_oneway(&request).await };
        self.within(Instant::now(), limit, address, &slot, exchange).await
    }

    fn sign(&self, request: Request) -> Request {
        match &self.0.credentials {
            Some(credentials) => credentials.sign(request),
            None => request,
        }
    }

    async fn within<T>(
        &self,
        start: Instant,
        limit: Duration,
        address: &str,
        slot: &Slot,
        exchange: impl Future<Output = io::Result<T>>,
    ) -> Result<T, Error> {
        let error = match timeout(limit.saturating_sub(start.elapsed()), exchange).await {
            Ok(Ok(outcome)) => return Ok(outcome),
            Ok(Err(cause)) => Error::Connection { address: address.to_owned(), cause },
            // A time-out may be the only sign that the peer is gone, so it retires the connection too.
            Err(_) => Error::Timeout { address: address.to_owned(), after: limit },
        };
        self.retire(address, slot);
        if error.is_cut_off()
            && slot.get().is_some_and(|open| !open.has_answered())
            && self.speaks_tls(address).await
        {
            let cause = io::Error::other("it takes only TLS: add -Dtls.enable=true");
            return Err(Error::Connection { address: address.to_owned(), cause });
        }
        Err(error)
    }

    async fn speaks_tls(&self, address: &str) -> bool {
        let Some(Some(detector)) = self.0.tls_detector.get() else { return false };
        // One that wants a certificate fails the handshake, but does so in TLS.
        let outcome = timeout(CONNECT_TIME, self.dial(address, Some(detector))).await;
        outcome.is_ok_and(|dialled| dialled.err().is_none_or(|error| error.kind() == ErrorKind::InvalidData))
    }

    fn slot(&self, address: &str) -> Result<Slot, Error> {
        let usable = |slot: &Slot| slot.get().map_or(Arc::strong_count(slot) > 1, |open| !open.is_closed());
        let mut slots = self.0.slots.lock();
        if let Some(slot) = slots.get(address).filter(|slot| usable(slot)) {
            return Ok(slot.clone());
        }
        let limit = self.0.limit.unwrap_or(MAX_CONNECTIONS);
        slots.remove(address);
        // Only before the table grows, or dialling a fleet would take quadratic time.
        if slots.len() >= limit.min(slots.capacity()) {
            slots.retain(|_, slot| usable(slot));
        }
        if slots.len() >= limit {
            let cause = io::Error::other(format!("{limit} other connections are open"));
            return Err(Error::Connection { address: address.to_owned(), cause });
        }
        Ok(slots.entry(address.to_owned()).or_default().clone())
    }

    /// Later calls dial anew. The connection closes when the calls that are still on it have ended.
    fn retire(&self, address: &str, slot: &Slot) {
        let mut slots = self.0.slots.lock();
        if slots.get(address).is_some_and(|current| Arc::ptr_eq(current, slot)) {
            slots.remove(address);
        }
    }

    async fn open<'a>(&self, address: &str, slot: &'a Slot) -> io::Result<&'a Connection> {
        let dial = || async {
            timeout(CONNECT_TIME, self.dial(address, self.0.tls.as_ref()))
                .await
                .map_err(|_| ErrorKind::TimedOut)?
        };
        slot.get_or_try_init(dial).await
    }

    /// `name/ip:port` is one address of a name, whose certificate is that of the name.
    async fn dial(&self, address: &str, tls: Option<&TlsConnector>) -> io::Result<Connection> {
        let (name, address) =
            address.split_once('/').map_or((None, address), |(name, rest)| (Some(name), rest));
        let (host, port) = host_and_port(address).ok_or_else(|| io::Error::other("it is not host:port"))?;
        let stream = TcpStream::connect(&*self.0.resolver.resolve(host, port).await?).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = tls else { return Ok(Connection::new(address, stream)) };
        let name = ServerName::try_from(name.unwrap_or(host).to_owned()).map_err(io::Error::other)?;
        Ok(Connection::new(address, tls.connect(name, stream).await.map_err(tls::explain_dial)?))
    }
}

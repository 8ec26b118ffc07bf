//! The server: [`front`] owns the sockets and answers look-ups, [`back`] does whatever may take time.
//!
//! | Thread | Owns | May wait for |
//! |---|---|---|
//! | acceptor | the listener | `poll` |
//! | workers, one per core | their connections: framing, TLS, look-ups, heartbeats | `poll` |
//! | decoders | checking and parsing registrations | their queue, the writer's |
//! | writer | the route registry: changes, expiry, freeing snapshots | its queues |
//! | reporter | replies that grow with the tables | its queue |
//! | watcher | parked route watches | its queue, a change |
//! | keeper | the KV file, the config file, certificates | the disk |
//! | dialer | outgoing calls | the network |
//! | controller, if enabled | its own port, Raft, master elections | the network; its helpers for the disk |

mod back;
mod front;
mod held_drains;
mod hoards;
mod http;
mod job;
mod journal;
mod lookup;
pub(crate) mod meters;
mod request;
mod shared;
mod threads;
mod warm_start;
mod watch;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub(crate) use self::back::TRIM_MEMORY;
use self::http::HttpPort;
pub(crate) use self::journal::Entry as JournalEntry;
pub(crate) use self::shared::Shared;
use self::threads::Threads;
pub(crate) use self::warm_start::Warmth;
use crate::Config;
use crate::net::{budget, reply};

/// A running name server. Dropping it closes its port and its connections, and ends its threads.
///
/// ```
/// let mut config = waypost::Config::default();
/// config.set("bindAddress", "127.0.0.1")?;
/// config.set("listenPort", "0")?;
/// let server = waypost::Server::start(config)?;
/// assert_ne!(server.local_addr().port(), 0);
/// server.stop();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Server {
    address: SocketAddr,
    http_address: Option<SocketAddr>,
    threads: Threads,
}

/// Why a server did not start, in one line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

impl StartError {
    pub(crate) fn of(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl Server {
    /// Opens the files, copies the routes of `warmStartPeers` if there are any, and opens the ports.
    /// The server answers from the moment that this returns.
    pub fn start(config: Config) -> Result<Self, StartError> {
        let settings = config.settings();
        let is_open = settings.broker_allow_list.is_open() || settings.admin_allow_list.is_open();
        let http = HttpPort::open(settings).map_err(StartError::of)?;
        let (mut threads, address) = Threads::start(config)?;
        if is_open && !address.ip().to_canonical().is_loopback() {
            tracing::warn!(
                "anyone who reaches {address} can change routes: set brokerAllowList and adminAllowList"
            );
        }
        let http_address = http.as_ref().map(|http| http.address);
        if let Some(http) = http {
            let shared = Arc::clone(threads.shared());
            threads.spawn("http", |_| http.run(shared))?;
        }
        Ok(Self { address, http_address, threads })
    }

    /// The address that the server listens on, with the port that the system chose for `listenPort=0`.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The address of its HTTP port, if `httpListenAddress` is set.
    pub fn http_addr(&self) -> Option<SocketAddr> {
        self.http_address
    }

    /// Stops the server. With `enableShutdownGracefully`, it first sends clients away for
    /// `shutdownWaitTimeSeconds`.
    pub fn stop(self) {
        let shared = self.threads.shared();
        let settings = shared.config.current();
        if settings.enable_shutdown_gracefully {
            tracing::info!(
                "sending clients away for {} s before stopping",
                settings.shutdown_wait_time_seconds
            );
            shared.draining.store(true, Ordering::Relaxed);
            std::thread::sleep(Duration::from_secs(settings.shutdown_wait_time_seconds));
        }
    }
}

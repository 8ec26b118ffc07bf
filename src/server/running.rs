//! What a program that has started a server can do with it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::name_server::NameServer;
use super::peers::LastSave;
use super::threads::Threads;
use crate::routes::ConnectionId;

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
    pub(super) address: SocketAddr,
    pub(super) http_address: Option<SocketAddr>,
    pub(super) name_server: Arc<NameServer>,
    /// It needs the threads, so it is dropped before them.
    pub(super) _last_save: Option<LastSave>,
    pub(super) threads: Threads,
    #[cfg(feature = "controller")]
    pub(super) _controller: Option<crate::controller::Controller>,
}

/// Why a running server stopped by itself, in one line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServerFailure(String);

impl Server {
    /// The address that the server listens on, with the port that the system chose for `listenPort=0`.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The address of its HTTP port, if `httpListenAddress` is set.
    pub fn http_addr(&self) -> Option<SocketAddr> {
        self.http_address
    }

    /// Blocks until the server dies, or gives `None` after `timeout`. [`Duration::ZERO`] only asks.
    ///
    /// If one of its threads panics, the name server closes its ports and connections rather than serve stale
    /// routes. Drop it then, and start another. A failure of the Controller is not reported here.
    pub fn wait_for_failure(&self, timeout: Duration) -> Option<ServerFailure> {
        let lifecycle = &self.threads.lifecycle;
        let _ = lifecycle.stop_signal.recv_timeout(timeout);
        lifecycle.failure().map(|cause| ServerFailure(cause.to_owned()))
    }

    /// Stops the server. With `enableShutdownGracefully`, it first serves on for `shutdownWaitTimeSeconds`, and
    /// closes idle clients so that they move to another server.
    pub fn stop(self) {
        let settings = self.name_server.config.current();
        if settings.enable_shutdown_gracefully {
            tracing::info!(
                "sending clients away for {} s before stopping",
                settings.shutdown_wait_time_seconds
            );
            let last = ConnectionId(self.name_server.metrics.accepted_connections.get());
            self.threads.lifecycle.send_clients_away(last);
            self.wait_for_failure(Duration::from_secs(settings.shutdown_wait_time_seconds));
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::io::Read;
    use std::net::TcpStream;

    use super::*;
    use crate::config::Config;

    pub fn start(settings: &[(&str, &str)]) -> (tempfile::TempDir, Server) {
        let (home, mut config) = (tempfile::tempdir().unwrap(), Config::default());
        let kv = home.path().join("kvConfig.json");
        let files = [("kvConfigPath", kv.to_str().unwrap()), ("tls.config.file", "/dev/null")];
        for (key, value) in [&[("bindAddress", "127.0.0.1"), ("listenPort", "0")], &files, settings].concat()
        {
            config.set(key, value).unwrap();
        }
        (home, Server::start(config).unwrap())
    }

    #[test]
    fn a_panic_on_the_pool_stops_the_server_and_is_reported() {
        let (_home, server) = start(&[]);
        server.name_server.spawn(crate::server::pool::blocking(|| panic!("broken")));
        assert_eq!(server.wait_for_failure(Duration::MAX).unwrap().to_string(), "a task died: broken");
    }

    #[test]
    fn the_death_of_a_thread_stops_the_server_and_is_reported() {
        let (_home, mut server) = start(&[]);
        let mut client = TcpStream::connect(server.local_addr()).unwrap();
        assert!(server.wait_for_failure(Duration::ZERO).is_none());

        server.threads.spawn("extra", &Arc::new(()), |_| panic!("broken")).unwrap();
        assert_eq!(
            server.wait_for_failure(Duration::MAX).unwrap().to_string(),
            "the extra thread died: broken"
        );
        client.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let end = client.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    }
}

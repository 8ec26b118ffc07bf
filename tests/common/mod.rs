//! A server on a free port, and a client that shares no code with it.

#![allow(dead_code, unused_imports, reason = "each test binary uses a part of this")]

mod broker;
mod client;
mod message;
mod port;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

pub use broker::Broker;
pub use client::{Client, connect_from};
pub use message::{Reply, Request, json_of};
pub use port::BrokerPort;
use tempfile::TempDir;
use waypost::{Config, Server};

/// How long a test waits for what should happen at once. Long, since the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct TestServer {
    pub server: Server,
    /// Holds `kvConfig.json` and `namesrv.properties`.
    pub home: TempDir,
}

impl TestServer {
    /// Starts a server on loopback with two workers, unless `settings` say otherwise.
    pub fn start(settings: &[(&str, &str)]) -> Self {
        Self::start_in(TempDir::new().unwrap(), settings)
    }

    pub fn start_in(home: TempDir, settings: &[(&str, &str)]) -> Self {
        let path = |name| home.path().join(name).to_str().unwrap().to_owned();
        let (kv, store, tls) = (path("kvConfig.json"), path("namesrv.properties"), path("tls.properties"));
        let files = [("kvConfigPath", &*kv), ("configStorePath", &store), ("tls.config.file", &tls)];
        let basics = [("bindAddress", "127.0.0.1"), ("listenPort", "0"), ("workerThreads", "2")];
        let mut config = Config::default();
        for (key, value) in basics.iter().chain(&files).chain(settings) {
            config.set(key, value).unwrap();
        }
        Self { server: Server::start(config).unwrap(), home }
    }

    pub fn address(&self) -> SocketAddr {
        self.server.local_addr()
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address())
    }

    /// Registers a broker on a connection of its own, which keeps it registered.
    #[must_use]
    pub fn join(&self, broker: &Broker) -> Client {
        let mut client = self.connect();
        client.call(broker.registration()).assert_success();
        client
    }
}

/// Runs a test against one worker and against several.
pub fn with_each_worker_count(settings: &[(&str, &str)], test: impl Fn(TestServer)) {
    for workers in ["1", "4"] {
        println!("with workerThreads={workers}");
        test(TestServer::start(&[settings, &[("workerThreads", workers)]].concat()));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

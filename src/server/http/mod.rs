//! HTTP for operators: health, metrics, the status page and the address server. Nothing here changes anything.
//!
//! One thread serves the connections and the health checks. Answers that grow with the tables are built on a
//! second one, one at a time, so they neither delay a probe nor take more than a core.

mod connections;
mod context;
mod exposition;
mod health;
mod metrics;
mod router;
mod status;
mod topics;

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::runtime::Builder;

pub use self::context::HttpContext;
use self::router::Router;
use crate::config::Settings;

pub(crate) struct HttpPort {
    pub address: SocketAddr,
    listener: std::net::TcpListener,
}

impl HttpPort {
    /// `None` without `httpListenAddress`.
    pub fn open(settings: &Settings) -> Result<Option<Self>, Box<dyn Error>> {
        let Some(wanted) = settings.http_address() else { return Ok(None) };
        let listener = std::net::TcpListener::bind((&*wanted.host, wanted.port))
            .map_err(|error| format!("cannot listen on httpListenAddress {wanted}: {error}"))?;
        listener.set_nonblocking(true)?;
        Ok(Some(Self { address: listener.local_addr()?, listener }))
    }

    /// Serves until the server stops.
    pub fn run(self, context: HttpContext) {
        let Self { address, listener } = self;
        let runtime = Builder::new_current_thread()
            .thread_name("http-helper")
            .enable_all()
            .build()
            .expect("a runtime starts");
        let lifecycle = Arc::clone(&context.lifecycle);
        lifecycle.run_until_stopped(runtime, async {
            let listener = TcpListener::from_std(listener).expect("a listener can be polled");
            tracing::info!("serving HTTP on {address}");
            connections::serve(listener, Arc::new(Router::new(Arc::new(context)))).await;
        });
    }
}

//! HTTP for operators: health, metrics, the status page and the address server. Nothing here changes anything.
//!
//! The runtime serves the connections and the health checks. Answers that grow with the tables are built on its
//! pool, one at a time, so they neither delay a probe nor take more than a core.

mod connections;
mod exposition;
mod metrics;
mod router;
mod runbooks;
mod status;
mod topics;

use std::error::Error;
use std::net::TcpListener;
use std::sync::Arc;

use self::router::Router;
use super::name_server::NameServer;
use crate::config::Settings;

/// `None` without `httpListenAddress`.
pub fn listen(settings: &Settings) -> Result<Option<TcpListener>, Box<dyn Error>> {
    let Some(wanted) = settings.http_address() else { return Ok(None) };
    let listener = TcpListener::bind((&*wanted.host, wanted.port))
        .map_err(|error| format!("cannot listen on httpListenAddress {wanted}: {error}"))?;
    listener.set_nonblocking(true)?;
    Ok(Some(listener))
}

pub async fn serve(listener: TcpListener, server: Arc<NameServer>) {
    let listener = tokio::net::TcpListener::from_std(listener).expect("a listener can be polled");
    tracing::info!("serving HTTP on {}", listener.local_addr().expect("it is bound"));
    connections::serve(listener, Router::new(server)).await;
}

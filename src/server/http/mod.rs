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
use std::net::TcpListener;
use std::sync::Arc;

use tokio::runtime::Builder;

pub use self::context::HttpContext;
use self::router::Router;
use crate::config::Settings;

/// `None` without `httpListenAddress`.
pub fn listen(settings: &Settings) -> Result<Option<TcpListener>, Box<dyn Error>> {
    let Some(wanted) = settings.http_address() else { return Ok(None) };
    let listener = TcpListener::bind((&*wanted.host, wanted.port))
        .map_err(|error| format!("cannot listen on httpListenAddress {wanted}: {error}"))?;
    listener.set_nonblocking(true)?;
    Ok(Some(listener))
}

/// Serves until the server stops.
pub fn run(listener: TcpListener, context: HttpContext) {
    let runtime = Builder::new_current_thread().thread_name("http-helper").enable_all().build();
    Arc::clone(&context.lifecycle).run_until_stopped(runtime.expect("a runtime starts"), async {
        let listener = tokio::net::TcpListener::from_std(listener).expect("a listener can be polled");
        tracing::info!("serving HTTP on {}", listener.local_addr().expect("it is bound"));
        connections::serve(listener, Router::new(context)).await;
    });
}

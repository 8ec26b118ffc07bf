//! Connections, with bounds on their number, their requests and their time.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::router::Router;
use crate::net::ACCEPT_RETRY_DELAY;
use crate::util::throttled;

const MAX_CONNECTIONS: usize = 256;
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// For its one request and the response.
const CONNECTION_TIME: Duration = Duration::from_secs(10);

pub async fn serve(listener: TcpListener, router: Router) {
    let mut oldest_first = VecDeque::<JoinHandle<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                oldest_first.retain(|connection| !connection.is_finished());
                // Refusing the newcomer instead would let idle connections fail a health check.
                if oldest_first.len() == MAX_CONNECTIONS {
                    throttled!(WARN, "closed the oldest of {MAX_CONNECTIONS} HTTP connections");
                    oldest_first.pop_front().inspect(|oldest| oldest.abort());
                }
                oldest_first.push_back(tokio::spawn(serve_one(stream, router.clone())));
                // A burst must not push out connections that have had no turn yet.
                tokio::task::yield_now().await;
            }
            Err(error) => {
                throttled!(WARN, "cannot accept HTTP connections for now: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

async fn serve_one(stream: TcpStream, router: Router) {
    let service = service_fn(|request: hyper::Request<_>| {
        let (router, (head, _body)) = (router.clone(), request.into_parts());
        async move { Ok::<_, Infallible>(router.respond(&head.method, head.uri).await) }
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    if let Ok(Err(error)) = tokio::time::timeout(CONNECTION_TIME, connection).await {
        throttled!(DEBUG, "an HTTP connection failed: {error}");
    }
}

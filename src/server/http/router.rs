//! Which path gives what.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Method, StatusCode, Uri, header};
use serde::Serialize;
use tokio::sync::Mutex;

use super::topics::{self, CachedTopicCount};
use super::{exposition, metrics, status};
use crate::server::lookup::Lookup;
use crate::server::name_server::NameServer;
use crate::server::{client_report, health};

type HttpResponse = hyper::Response<Full<Bytes>>;

const TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const JSON: &str = "application/json";

/// Path, type and content.
const PAGE_FILES: [(&str, &str, &str); 7] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/status.css", "text/css; charset=utf-8", include_str!("page/status.css")),
    ("/status.js", SCRIPT, include_str!("page/status.js")),
    ("/brokers.js", SCRIPT, include_str!("page/brokers.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/sections.js", SCRIPT, include_str!("page/sections.js")),
    ("/topics.js", SCRIPT, include_str!("page/topics.js")),
];

/// The page loads nothing from elsewhere, and no script can turn a name into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
     img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

#[derive(Clone)]
pub struct Router {
    server: Arc<NameServer>,
    /// Its lock also lets only one request at a time use the pool.
    topic_count: Arc<Mutex<CachedTopicCount>>,
}

impl Router {
    pub fn new(server: Arc<NameServer>) -> Self {
        Self { server, topic_count: Arc::default() }
    }

    pub async fn respond(self, method: &Method, uri: Uri) -> HttpResponse {
        if !matches!(*method, Method::GET | Method::HEAD) {
            let mut refusal = response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "this port is read-only\n");
            refusal.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static("GET, HEAD"));
            return refusal;
        }
        match uri.path() {
            "/healthz" => health_response(health::liveness(&self.server)),
            "/readyz" => health_response(health::readiness(&self.server)),
            path if path == "/metrics" || path.starts_with("/api/") => self.report_on_pool(uri).await,
            // The rest of the path is the client's subgroup and unit.
            path if path.starts_with("/rocketmq/") => match &**self.server.files.name_servers.load() {
                list if list.is_empty() => not_found("addressServerFile is not set"),
                list => response(StatusCode::OK, TEXT, list.clone()),
            },
            path => match PAGE_FILES.iter().find(|(file, ..)| *file == path) {
                Some(&(_, content_type, content)) => response(StatusCode::OK, content_type, content),
                None => not_found("there is no such page"),
            },
        }
    }

    /// A request whose connection ends while it waits its turn leaves no work behind.
    async fn report_on_pool(self, uri: Uri) -> HttpResponse {
        let mut count = self.topic_count.lock_owned().await;
        let outcome = tokio::task::spawn_blocking(move || report(&uri, &self.server, &mut count)).await;
        outcome
            .unwrap_or_else(|error| response(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")))
    }
}

/// The answers that grow with the tables.
fn report(uri: &Uri, server: &NameServer, topic_count: &mut CachedTopicCount) -> HttpResponse {
    let routes = &server.routes;
    match uri.path() {
        "/metrics" => {
            let text = metrics::render(server, topic_count.of(&routes.view()));
            response(StatusCode::OK, exposition::CONTENT_TYPE, text)
        }
        "/api/v1/status" => json(&status::status(server, topic_count.of(&routes.view()))),
        "/api/v1/changes" => json(&status::changes(server)),
        "/api/v1/clients" => client_report::collect(server).map_or_else(unavailable, |report| json(&report)),
        "/api/v1/topics" => {
            json(&topics::search(&routes.view(), &parameter(uri, "search").unwrap_or_default()))
        }
        "/api/v1/route" => match parameter(uri, "topic") {
            Some(topic) => route(server, &topic),
            None => response(StatusCode::BAD_REQUEST, TEXT, "the parameter topic is missing\n"),
        },
        _ => not_found("there is no such page"),
    }
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    form_urlencoded::parse(uri.query()?.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into())
}

fn route(server: &NameServer, topic: &str) -> HttpResponse {
    let mut body = Vec::new();
    if server.lookup_view(&server.config.current()).write_route(&Lookup::of(topic), &mut body) {
        return response(StatusCode::OK, JSON, body);
    }
    not_found("the topic has no route")
}

fn health_response(check: Result<(), String>) -> HttpResponse {
    check.map_or_else(unavailable, |()| response(StatusCode::OK, TEXT, "ok\n"))
}

fn unavailable(reason: String) -> HttpResponse {
    response(StatusCode::SERVICE_UNAVAILABLE, TEXT, reason + "\n")
}

fn not_found(reason: &str) -> HttpResponse {
    response(StatusCode::NOT_FOUND, TEXT, format!("{reason}\n"))
}

fn json(value: &impl Serialize) -> HttpResponse {
    response(StatusCode::OK, JSON, serde_json::to_vec(value).expect("keys are strings"))
}

fn response(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> HttpResponse {
    hyper::Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, content_type)
        .header(header::CACHE_CONTROL, "no-store")
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY)
        .body(Full::new(body.into()))
        .expect("the headers are constants")
}

//! Which path gives what.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Method, StatusCode, Uri, header};
use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::topics::{self, CachedTopicCount};
use super::{exposition, metrics, runbooks, status};
use crate::server::name_server::NameServer;
use crate::server::{client_report, diagnosis, health};

type HttpResponse = hyper::Response<Full<Bytes>>;

const TEXT: &str = "text/plain; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const JSON: &str = "application/json";

/// A stuck writer must not take the page with it.
const WRITER_TIMEOUT: Duration = Duration::from_secs(2);

/// Path, type and content.
const PAGE_FILES: [(&str, &str, &str); 9] = [
    ("/", HTML, include_str!("page/index.html")),
    ("/status.css", "text/css; charset=utf-8", include_str!("page/status.css")),
    ("/status.js", SCRIPT, include_str!("page/status.js")),
    ("/brokers.js", SCRIPT, include_str!("page/brokers.js")),
    ("/controller.js", SCRIPT, include_str!("page/controller.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/problems.js", SCRIPT, include_str!("page/problems.js")),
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
            "/runbooks" => response(StatusCode::OK, HTML, runbooks::page()),
            "/api/v1/diagnosis" => self.diagnose(&uri).await,
            path if path == "/metrics" || path.starts_with("/api/") => {
                self.on_pool(move |server, topic_count| report(&uri, server, topic_count)).await
            }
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

    async fn diagnose(self, uri: &Uri) -> HttpResponse {
        let Some(topic) = parameter(uri, "topic") else { return lacks_topic() };
        let mut past = Vec::new();
        if !self.server.routes.view().has_route(&topic) {
            past = timeout(WRITER_TIMEOUT, diagnosis::past(&self.server, &topic, true))
                .await
                .unwrap_or_default();
        }
        self.on_pool(move |server, _| json(&topics::diagnose(server, &topic, past))).await
    }

    /// A request whose connection ends while it waits its turn leaves no work behind.
    async fn on_pool(
        self,
        answer: impl FnOnce(&NameServer, &mut CachedTopicCount) -> HttpResponse + Send + 'static,
    ) -> HttpResponse {
        let mut count = self.topic_count.lock_owned().await;
        let outcome = tokio::task::spawn_blocking(move || answer(&self.server, &mut count)).await;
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
        "/api/v1/route" => match parameter(uri, "topic").map(|topic| topics::route(server, &topic)) {
            Some(Some(body)) => response(StatusCode::OK, JSON, body),
            Some(None) => not_found("the topic has no route"),
            None => lacks_topic(),
        },
        _ => not_found("there is no such page"),
    }
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    form_urlencoded::parse(uri.query()?.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into())
}

fn lacks_topic() -> HttpResponse {
    response(StatusCode::BAD_REQUEST, TEXT, "the parameter topic is missing\n")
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

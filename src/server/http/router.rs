//! Which path gives what.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Method, StatusCode, Uri, header};
use serde::Serialize;
use tokio::sync::Mutex;

use super::context::HttpContext;
use super::topics::{self, CachedTopicCount};
use super::{exposition, health, metrics, status};
use crate::server::lookup::Lookup;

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

pub struct Router {
    context: Arc<HttpContext>,
    /// Its lock also lets only one request at a time use the helper thread.
    topic_count: Arc<Mutex<CachedTopicCount>>,
}

impl Router {
    pub fn new(context: Arc<HttpContext>) -> Self {
        Self { context, topic_count: Arc::default() }
    }

    pub async fn respond(&self, method: &Method, uri: Uri) -> HttpResponse {
        if !matches!(*method, Method::GET | Method::HEAD) {
            let mut refusal = response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "this port is read-only\n");
            refusal.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static("GET, HEAD"));
            return refusal;
        }
        match uri.path() {
            "/healthz" => health_response(health::liveness(&self.context)),
            "/readyz" => health_response(health::readiness(&self.context)),
            "/metrics" => {
                self.on_helper_thread(|context, count| {
                    let text = metrics::render(context, count.of(&context.tables.routes.view()));
                    response(StatusCode::OK, exposition::CONTENT_TYPE, text)
                })
                .await
            }
            "/api/v1/status" => {
                self.on_helper_thread(|context, count| {
                    json(&status::status(context, count.of(&context.tables.routes.view())))
                })
                .await
            }
            "/api/v1/changes" => self.on_helper_thread(|context, _| json(&status::changes(context))).await,
            "/api/v1/clients" => {
                self.on_helper_thread(|context, _| match context.clients.collect() {
                    Ok(report) => json(&report),
                    Err(cause) => health_response(Err(cause)),
                })
                .await
            }
            "/api/v1/topics" => {
                let text = parameter(&uri, "search").unwrap_or_default();
                self.on_helper_thread(move |context, _| {
                    json(&topics::search(&context.tables.routes.view(), &text))
                })
                .await
            }
            "/api/v1/route" => match parameter(&uri, "topic") {
                Some(topic) => self.on_helper_thread(move |context, _| route(context, &topic)).await,
                None => response(StatusCode::BAD_REQUEST, TEXT, "the parameter topic is missing\n"),
            },
            // The rest of the path is the client's subgroup and unit.
            path if path.starts_with("/rocketmq/") => match &**self.context.name_servers.load() {
                list if list.is_empty() => {
                    response(StatusCode::NOT_FOUND, TEXT, "addressServerFile is not set\n")
                }
                list => response(StatusCode::OK, TEXT, list.clone()),
            },
            path => match PAGE_FILES.iter().find(|(file, ..)| *file == path) {
                Some(&(_, content_type, content)) => response(StatusCode::OK, content_type, content),
                None => response(StatusCode::NOT_FOUND, TEXT, "there is no such page\n"),
            },
        }
    }

    /// A request whose connection ends while it waits its turn leaves no work behind.
    async fn on_helper_thread(
        &self,
        work: impl FnOnce(&HttpContext, &mut CachedTopicCount) -> HttpResponse + Send + 'static,
    ) -> HttpResponse {
        let (context, mut count) =
            (Arc::clone(&self.context), Arc::clone(&self.topic_count).lock_owned().await);
        let outcome = tokio::task::spawn_blocking(move || work(&context, &mut count)).await;
        outcome
            .unwrap_or_else(|error| response(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")))
    }
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    form_urlencoded::parse(uri.query()?.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into())
}

fn route(context: &HttpContext, topic: &str) -> HttpResponse {
    let mut body = Vec::new();
    if context.tables.view(&context.config.current()).write_route(&Lookup::of(topic), &mut body) {
        return response(StatusCode::OK, JSON, body);
    }
    response(StatusCode::NOT_FOUND, TEXT, "the topic has no route\n")
}

fn health_response(check: Result<(), String>) -> HttpResponse {
    match check {
        Ok(()) => response(StatusCode::OK, TEXT, "ok\n"),
        Err(reason) => response(StatusCode::SERVICE_UNAVAILABLE, TEXT, reason + "\n"),
    }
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

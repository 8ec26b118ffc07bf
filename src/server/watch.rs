//! Route watches. `WATCH_ROUTE` is a look-up that is answered once its answer has changed. `WATCH_ROUTES` waits for any of
//! many topics, and its reply only says which have changed.
//!
//! A topic has no version, since a group's death touches no topic. So the client names the answer that it has
//! by a digest, which also means the same on every replica.
//!
//! 1. A worker parks the request with the watcher. It answers a watch of one topic itself if that is out of date.
//! 2. The watcher thread assembles again the routes that a change may have affected, and hands back the requests
//!    that have a digest which differs, or whose time is up.
//! 3. The worker writes their replies in the connection's turns, as fast as the peer reads them.

use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;

use super::lifecycle::Lifecycle;
use super::lookup::{Lookup, LookupView, NoRouteRemark};
use crate::config::Settings;
use crate::net::IncomingRequest;
use crate::net::reply::{Body, Reply};
use crate::wire::code::{request, response};
use crate::wire::watch::{self, DIGEST_FIELD, HOLD_FIELD, MAX_TOPICS};

const DEFAULT_HOLD: Duration = Duration::from_secs(30);
const MAX_HOLD: Duration = Duration::from_secs(60);
/// What a parked watch costs beyond its names, with its entries in the watcher's table. Each topic costs as much again.
const PARKED_BYTES: usize = 160;
const NO_ROUTE_DIGEST: u64 = 0;

pub struct Watch {
    /// Says who asks. Its topic is not used.
    pub lookup: Lookup<'static>,
    pub topics: Box<[WatchedTopic]>,
    pub is_of_many: bool,
    pub opaque: i32,
    pub deadline: Instant,
}

pub struct WatchedTopic {
    pub name: Box<str>,
    /// Of the answer that the client has.
    pub digest: Option<u64>,
    /// The watcher sets it when it finds another answer.
    pub new_digest: Option<u64>,
}

impl WatchedTopic {
    fn new(name: &str, digest: &str) -> Self {
        Self { name: name.into(), digest: u64::from_str_radix(digest, 16).ok(), new_digest: None }
    }
}

impl Watch {
    pub fn parse(request: &IncomingRequest, settings: &Settings) -> Result<Self, Reply> {
        let IncomingRequest { header, body, peer, .. } = request;
        let hold =
            header.fields.number(HOLD_FIELD)?.map_or(DEFAULT_HOLD, Duration::from_millis).min(MAX_HOLD);
        let is_of_many = header.code == request::WATCH_ROUTES;
        let topics = if is_of_many {
            parse_topics(body)?
        } else {
            let digest = header.fields.get(DIGEST_FIELD).map_or("", |digest| digest);
            [WatchedTopic::new(request.name("topic")?, digest)].into()
        };
        let mut asker = header.to_lookup();
        asker.fields.topic = Some("");
        Ok(Self {
            lookup: Lookup::parse(&asker, peer, settings)?.into_owned(),
            topics,
            is_of_many,
            opaque: header.opaque,
            deadline: Instant::now() + settings.idle_timeout().map_or(hold, |idle| hold.min(idle / 2)),
        })
    }

    pub fn bytes(&self) -> usize {
        let topic_bytes: usize = self.topics.iter().map(|topic| PARKED_BYTES + topic.name.len()).sum();
        PARKED_BYTES + self.lookup.text_bytes() + topic_bytes
    }

    /// Why no watch is served now. Only Waypost's programs watch, and they do move on after `GO_AWAY`.
    pub fn refusal(lifecycle: &Lifecycle, settings: &Settings) -> Option<Reply> {
        if lifecycle.is_sending_away() {
            return Some(Reply::go_away());
        }
        (!lifecycle.is_ready(settings)).then(Reply::not_ready)
    }

    /// Also says whether it has news for the client.
    pub fn reply(&self, view: &LookupView) -> (Reply, bool) {
        if self.is_of_many {
            let line = |topic: &WatchedTopic| Some(watch::line(&hex(topic.new_digest?), &topic.name));
            let lines: String = self.topics.iter().filter_map(line).collect();
            let has_news = !lines.is_empty();
            return (Reply::success().body(Body::Own(lines.into())), has_news);
        }
        let (topic, mut body) = (&self.topics[0], Vec::with_capacity(1024));
        let digest = current_digest(&self.lookup.of_topic(&topic.name), view, &mut body);
        let reply = if body.is_empty() {
            Reply::new(response::TOPIC_NOT_EXIST, NoRouteRemark(&topic.name))
        } else {
            Reply::success().body(Body::Own(body))
        };
        (reply.fields([(DIGEST_FIELD, hex(digest))]), topic.digest != Some(digest))
    }
}

/// The digest of the current answer. It leaves the route in `body`, or nothing if there is none.
pub fn current_digest(lookup: &Lookup, view: &LookupView, body: &mut Vec<u8>) -> u64 {
    body.clear();
    if view.write_route(lookup, body) { XxHash3_64::oneshot(body) } else { NO_ROUTE_DIGEST }
}

fn hex(digest: u64) -> String {
    format!("{digest:016x}")
}

/// A name that no topic can have is watched in vain, so that it does not cost the client its other topics.
fn parse_topics(body: &[u8]) -> Result<Box<[WatchedTopic]>, Reply> {
    if body.is_empty() {
        return Err(Reply::error("the body names no topic"));
    }
    let text = str::from_utf8(body).map_err(|_| Reply::error("the body is not UTF-8"))?;
    let topics = watch::lines(text).enumerate().map(|(index, line)| match line {
        _ if index == MAX_TOPICS => {
            Err(Reply::error(format_args!("a watch has at most {MAX_TOPICS} topics")))
        }
        Some((digest, name)) => Ok(WatchedTopic::new(name, digest)),
        None => Err(Reply::error(format_args!("line {} of the body is not `DIGEST TOPIC`", index + 1))),
    });
    topics.collect()
}

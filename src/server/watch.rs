//! The route watch: a look-up that is answered once its answer has changed.
//!
//! A topic has no version, since a group's death touches no topic. So the watcher names the answer that it has
//! by a digest, which also means the same on every replica.
//!
//! 1. A worker answers at once if the digest is out of date, and otherwise parks the request with the watcher.
//! 2. The watcher thread assembles the parked routes again after each change to the routes, the KV store or the
//!    settings, and hands back the requests whose digest differs or whose time is up.
//! 3. The worker writes their replies in the connection's turns, as fast as the peer reads them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64;

use super::lookup::Lookup;
use super::reply::{Body, NoRoute, Reply};
use super::shared::Shared;
use crate::config::Settings;
use crate::kv::KvTable;
use crate::routes::{RouteQuery, View};
use crate::wire::Header;
use crate::wire::code::response;
use crate::wire::watch::{DIGEST_FIELD, HOLD_FIELD};

const DEFAULT_HOLD: Duration = Duration::from_secs(30);
const MAX_HOLD: Duration = Duration::from_secs(60);

pub struct Watch {
    lookup: Lookup<'static>,
    /// Of the answer that the peer has.
    pub digest: Option<u64>,
    pub deadline: Instant,
}

impl Watch {
    pub fn parse(header: &Header, settings: &Settings) -> Result<Self, Reply> {
        let fields = &header.fields;
        let mut hold = fields.number(HOLD_FIELD)?.map_or(DEFAULT_HOLD, Duration::from_millis).min(MAX_HOLD);
        if let seconds @ 1.. = settings.server_channel_max_idle_time_seconds {
            hold = hold.min(Duration::from_secs(seconds) / 2);
        }
        Ok(Self {
            lookup: Lookup::parse(header, settings)?.into_owned(),
            digest: fields.get(DIGEST_FIELD).and_then(|text| u64::from_str_radix(text, 16).ok()),
            deadline: Instant::now() + hold,
        })
    }

    pub fn opaque(&self) -> i32 {
        self.lookup.opaque
    }
}

/// All that an answer depends on, at one moment.
pub struct Present<'a> {
    routes: View<'a>,
    order_topics: Option<Arc<KvTable>>,
    settings: &'a Settings,
    draining: bool,
    ready: bool,
}

impl<'a> Present<'a> {
    pub fn load(shared: &'a Shared, settings: &'a Settings) -> Self {
        Self {
            routes: shared.routes.view(),
            order_topics: settings.order_message_enable.then(|| Arc::clone(&shared.kv.table())),
            settings,
            draining: shared.draining.load(Ordering::Relaxed),
            ready: shared.is_ready(settings),
        }
    }

    /// Why no route is given now. A server that drains sends its brokers away too, so it would report them dead.
    pub fn refusal(&self) -> Option<Reply> {
        if self.draining { Some(Reply::go_away()) } else { (!self.ready).then(Reply::not_ready) }
    }

    pub fn query<'q>(&'q self, watch: &'q Watch) -> RouteQuery<'q> {
        watch.lookup.query(self.order_topics.as_deref(), self.settings)
    }

    /// Leaves the route in `body`, or nothing if there is none.
    pub fn digest(&self, query: &RouteQuery, body: &mut Vec<u8>) -> u64 {
        body.clear();
        self.routes.write_route(query, body);
        xxh3_64(body)
    }

    /// What a look-up would get, with its digest.
    pub fn reply(&self, watch: &Watch) -> (Reply, Option<u64>) {
        if let Some(refusal) = self.refusal() {
            return (refusal, None);
        }
        let mut body = Vec::with_capacity(1024);
        let digest = self.digest(&self.query(watch), &mut body);
        let reply = if body.is_empty() {
            Reply::new(response::TOPIC_NOT_EXIST, NoRoute(&watch.lookup.topic))
        } else {
            Reply::success().body(Body::Own(body))
        };
        (reply.fields([(DIGEST_FIELD, format!("{digest:016x}"))]), Some(digest))
    }
}

//! The route watch: a look-up that is answered once its answer has changed.
//!
//! A topic has no version, since a group's death touches no topic. So the client names the answer that it has
//! by a digest, which also means the same on every replica.
//!
//! 1. A worker answers at once if the digest is out of date, and otherwise parks the request with the watcher.
//! 2. The watcher thread assembles again the routes that a change may have affected, and hands back the requests
//!    whose digest differs or whose time is up.
//! 3. The worker writes their replies in the connection's turns, as fast as the peer reads them.

use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;

use super::lifecycle::Lifecycle;
use super::lookup::{Lookup, LookupView, NoRouteRemark};
use crate::config::Settings;
use crate::net::Peer;
use crate::net::reply::{Body, Reply};
use crate::wire::code::response;
use crate::wire::watch::{DIGEST_FIELD, HOLD_FIELD};
use crate::wire::{FieldError, Header};

const DEFAULT_HOLD: Duration = Duration::from_secs(30);
const MAX_HOLD: Duration = Duration::from_secs(60);
/// What a parked watch costs beyond its names, with its entries in the watcher's table.
const PARKED_BYTES: usize = 320;

pub struct Watch {
    pub lookup: Lookup<'static>,
    pub opaque: i32,
    /// Of the answer that the client has.
    pub digest: Option<u64>,
    pub deadline: Instant,
}

impl Watch {
    pub fn parse(header: &Header, peer: &Peer, settings: &Settings) -> Result<Self, FieldError> {
        let hold =
            header.fields.number(HOLD_FIELD)?.map_or(DEFAULT_HOLD, Duration::from_millis).min(MAX_HOLD);
        Ok(Self {
            lookup: Lookup::parse(&header.to_lookup(), peer, settings)?.into_owned(),
            opaque: header.opaque,
            digest: header.fields.get(DIGEST_FIELD).and_then(|text| u64::from_str_radix(text, 16).ok()),
            deadline: Instant::now() + settings.idle_timeout().map_or(hold, |idle| hold.min(idle / 2)),
        })
    }

    pub fn bytes(&self) -> usize {
        PARKED_BYTES + self.lookup.text_bytes()
    }

    /// Why no watch is served now. Only Waypost's client watches, and it does move on after `GO_AWAY`.
    pub fn refusal(lifecycle: &Lifecycle, settings: &Settings) -> Option<Reply> {
        if lifecycle.is_sending_away() {
            return Some(Reply::go_away());
        }
        (!lifecycle.is_ready(settings)).then(Reply::not_ready)
    }

    /// The digest of the current answer. It leaves the route in `body`, or nothing if there is none.
    pub fn current_digest(&self, view: &LookupView, body: &mut Vec<u8>) -> u64 {
        body.clear();
        view.write_route(&self.lookup, body);
        XxHash3_64::oneshot(body)
    }

    /// What a look-up would get, and its digest.
    pub fn reply(&self, view: &LookupView) -> (Reply, u64) {
        let mut body = Vec::with_capacity(1024);
        let digest = self.current_digest(view, &mut body);
        let reply = if body.is_empty() {
            Reply::new(response::TOPIC_NOT_EXIST, NoRouteRemark(&self.lookup.topic))
        } else {
            Reply::success().body(Body::Own(body))
        };
        (reply.fields([(DIGEST_FIELD, format!("{digest:016x}"))]), digest)
    }
}

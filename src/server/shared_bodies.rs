//! Large reply bodies. All who are being sent the same one share a copy, which is charged once.

use std::sync::{Arc, Weak};
use std::time::Instant;

use bytes::Bytes;
use hashbrown::HashMap;
use parking_lot::Mutex;
use twox_hash::XxHash3_128;

use crate::net::budget::{Budget, Charge, Held};
use crate::net::reply::Body;
use crate::routes::TopicFilter;

/// A shared body is sent by a write of its own, which costs more than copying this much.
const MAX_COPIED_BYTES: usize = 32 << 10;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum BodyKey {
    /// For a network of the address map.
    ClusterInfo(usize),
    OrderTopics,
    KvList(String),
    Topics(TopicFilter),
    /// Any other, by its hash.
    Content(u128),
}

impl BodyKey {
    /// Every broker asks for these all the time, so they stay encoded while nobody is being sent them.
    fn is_kept(&self) -> bool {
        matches!(self, Self::ClusterInfo(_) | Self::OrderTopics)
    }
}

pub struct SharedBodies {
    budget: Budget,
    bodies: Mutex<HashMap<BodyKey, SharedBody>>,
}

struct SharedBody {
    version: u64,
    /// When its encoding began.
    began: Instant,
    kept: Option<Bytes>,
    in_use: Weak<(Charge, Bytes)>,
}

impl SharedBodies {
    pub fn new(budget: &Budget) -> Self {
        Self { budget: budget.clone(), bodies: Mutex::default() }
    }

    /// The body of this version. A list that was begun after the question is as good, so a crowd that waits for one
    /// while routes change costs two encodings and not one each.
    pub fn get(&self, key: &BodyKey, version: u64, asked: Instant) -> Option<Body> {
        let mut bodies = self.bodies.lock();
        let is_fresh = |body: &SharedBody| body.version == version || !key.is_kept() && body.began > asked;
        let body = bodies.get_mut(key).filter(|body| is_fresh(body))?;
        let in_use = body.in_use.upgrade().map(|held| Body::Shared(Held(held)));
        in_use.or_else(|| Some(self.hand_out(body.kept.clone()?, body)))
    }

    pub fn put(&self, key: BodyKey, version: u64, began: Instant, bytes: Bytes) -> Body {
        let mut body =
            SharedBody { version, began, kept: key.is_kept().then(|| bytes.clone()), in_use: Weak::new() };
        let (handed_out, mut bodies) = (self.hand_out(bytes, &mut body), self.bodies.lock());
        bodies.insert(key, body);
        bodies.retain(|_, body| body.kept.is_some() || body.in_use.strong_count() > 0);
        handed_out
    }

    /// Replaces a large body by an equal one that is being sent already.
    pub fn share(&self, body: Body) -> Body {
        match body {
            Body::Own(bytes) if bytes.len() > MAX_COPIED_BYTES => {
                let (key, now) = (BodyKey::Content(XxHash3_128::oneshot(&bytes)), Instant::now());
                self.get(&key, 0, now).unwrap_or_else(|| self.put(key, 0, now, bytes.into()))
            }
            body => body,
        }
    }

    fn hand_out(&self, bytes: Bytes, body: &mut SharedBody) -> Body {
        if bytes.len() <= MAX_COPIED_BYTES {
            return Body::Own(bytes.to_vec());
        }
        let held = self.budget.hold(bytes);
        body.in_use = Arc::downgrade(&held.0);
        Body::Shared(held)
    }
}

//! A reply body that many ask for, encoded once for each change.

use std::sync::{Arc, Weak};

use bytes::Bytes;

use crate::net::budget::{Budget, Charge, Held};
use crate::net::reply::Body;

/// A shared body is sent by a write of its own, which costs more than copying this much.
const MAX_COPIED_BYTES: usize = 32 << 10;

pub struct CachedBody<Version> {
    budget: Budget,
    version: Option<Version>,
    bytes: Bytes,
    /// The body counts against the budget once, and only while someone is being sent it.
    in_use: Weak<(Charge, Bytes)>,
}

impl<Version: PartialEq> CachedBody<Version> {
    pub fn new(budget: &Budget) -> Self {
        Self { budget: budget.clone(), version: None, bytes: Bytes::new(), in_use: Weak::new() }
    }

    pub fn get_or_encode(&mut self, version: Version, encode: impl FnOnce() -> Vec<u8>) -> Body {
        if self.version.replace(version) != self.version {
            (self.bytes, self.in_use) = (encode().into(), Weak::new());
        }
        if self.bytes.len() <= MAX_COPIED_BYTES {
            return Body::Own(self.bytes.to_vec());
        }
        let held = self.in_use.upgrade().map_or_else(|| self.budget.hold(self.bytes.clone()), Held);
        self.in_use = Arc::downgrade(&held.0);
        Body::Shared(held)
    }
}

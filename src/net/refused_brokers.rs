//! The brokers that the Controller's port turns away, for the list of problems.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::IncomingRequest;
use super::reply::Reply;

const MAX_BROKERS: usize = 200;
/// A broker tries again every few seconds.
const KEPT: Duration = Duration::from_secs(60);

/// By broker name and host, when it was last refused and why.
#[derive(Default)]
pub struct RefusedBrokers(Mutex<BTreeMap<(String, IpAddr), (Instant, String)>>);

impl RefusedBrokers {
    /// Of a request that only a broker may make.
    pub fn note(&self, request: &IncomingRequest, outcome: &Result<(), Reply>) {
        let Ok(name) = request.name("brokerName") else { return };
        let (mut refused, key) = (self.0.lock(), (name.to_owned(), request.peer.socket.ip()));
        refused.remove(&key);
        if let Err(refusal) = outcome {
            refused.retain(|_, (at, _)| at.elapsed() < KEPT);
            if refused.len() < MAX_BROKERS {
                refused.insert(key, (Instant::now(), refusal.remark().to_owned()));
            }
        }
    }

    /// Each broker name with a sentence.
    pub fn list(&self) -> Vec<(String, String)> {
        let refused = self.0.lock();
        let recent = refused.iter().filter(|(_, (at, _))| at.elapsed() < KEPT);
        recent
            .map(|((name, _), (_, cause))| {
                (name.clone(), format!("the Controller refused a broker of {name:?}: {cause}"))
            })
            .collect()
    }
}

//! The producer groups of a client, and what brokers are told about them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::Error;
use super::name_servers::CALL_TIME;
use super::route_cache::RouteCache;
use crate::net::remoting::{Remoting, Request, Response};
use crate::wire::body::MASTER_ID;
use crate::wire::code::request;

pub(super) struct ProducerGroups {
    pub client_id: String,
    remoting: Remoting,
    routes: Arc<RouteCache>,
    names: Mutex<BTreeSet<String>>,
    /// Held for a round of requests, so that no heartbeat arrives after an unregistration and undoes it.
    round: tokio::sync::Mutex<()>,
}

impl ProducerGroups {
    pub fn new(client_id: String, remoting: Remoting, routes: Arc<RouteCache>) -> Self {
        Self { client_id, remoting, routes, names: Mutex::default(), round: tokio::sync::Mutex::default() }
    }

    pub fn join(&self, group: &str) -> Result<(), Error> {
        if !self.names.lock().insert(group.to_owned()) {
            return Err(Error::GroupInUse(group.to_owned()));
        }
        self.routes.changed.notify_one();
        Ok(())
    }

    pub fn leave(&self, group: &str) {
        self.names.lock().remove(group);
    }

    /// Tells every broker, slaves too. No heartbeat goes out until the result is dropped.
    pub async fn unregister(&self, group: &str) -> tokio::sync::MutexGuard<'_, ()> {
        let round = self.round.lock().await;
        let farewell = Request::new(request::UNREGISTER_CLIENT).field("clientID", &self.client_id);
        self.tell(self.routes.brokers(|_| true), farewell.field("producerGroup", group), "unregistering")
            .await;
        round
    }

    /// Every master hears of the groups once an `interval`, and at once when it or a group is new.
    pub async fn send_heartbeats(self: Arc<Self>, interval: Duration) {
        let mut due = Instant::now() + interval;
        let (mut told_masters, mut told_groups) = (BTreeSet::new(), BTreeSet::new());
        loop {
            timeout_at(due, self.routes.changed.notified()).await.ok();
            let _round = self.round.lock().await;
            let (masters, groups) = (self.routes.brokers(|id| id == MASTER_ID), self.names.lock().clone());
            if Instant::now() >= due || groups != told_groups {
                due = Instant::now() + interval;
                told_masters.clear();
            }
            if !groups.is_empty() {
                self.tell(&masters - &told_masters, self.heartbeat(&groups), "a heartbeat").await;
            }
            (told_masters, told_groups) = (masters, groups);
        }
    }

    fn heartbeat(&self, groups: &BTreeSet<String>) -> Request {
        let producers: Vec<_> = groups.iter().map(|group| json!({ "groupName": group })).collect();
        let body = json!({ "clientID": self.client_id, "consumerDataSet": [], "producerDataSet": producers });
        Request::new(request::HEART_BEAT).body(body.to_string())
    }

    /// All at once, so that a dead broker delays no other.
    async fn tell(&self, brokers: BTreeSet<String>, request: Request, what: &str) {
        let calls = brokers.iter().map(|address| async {
            let reply = self.remoting.call(address, request.clone(), CALL_TIME).await;
            if let Err(error) = reply.and_then(Response::success) {
                warn!("{what} failed: {error}");
            }
        });
        join_all(calls).await;
    }
}

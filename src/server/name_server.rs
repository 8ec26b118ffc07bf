//! What all threads of a name server share, and the ways in which a handler waits: for the writer, or for the pool.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::broker_history::BrokerHistory;
use super::budget::{MemoryBudget, Seats};
use super::client_activity::Excesses;
use super::events::EventLog;
use super::files::FollowedFiles;
use super::held_back::HeldBackTimes;
use super::held_drains::HeldDrains;
use super::lifecycle::Lifecycle;
use super::lookup::LookupView;
use super::mailbox::{Mailbox, ParkedWatch};
use super::metrics::Metrics;
use super::outgoing::OutgoingCalls;
use super::peer_state::{Peers, Table};
use super::pool::{self, Pool, Work};
use super::prober::Prober;
use super::shared_bodies::{BodyKey, SharedBodies};
use crate::config::{LiveConfig, Settings};
use crate::kv::{KvStore, Ledger};
use crate::net::reply::Body;
use crate::net::{Authorizer, TlsAcceptor};
use crate::routes::{Drains, Group, Leases, Reader, Registry};
use crate::wire::state::Condition;

pub struct NameServer {
    pub config: Arc<LiveConfig>,
    pub lifecycle: Arc<Lifecycle>,
    pub tls: Arc<TlsAcceptor>,
    pub authorizer: Arc<Authorizer>,
    pub files: FollowedFiles,

    pub routes: Reader,
    pub leases: Arc<Leases>,
    pub drains: Drains,
    pub held_drains: HeldDrains,
    pub kv: KvStore,
    pub peers: Peers,

    pub budget: MemoryBudget,
    pub seats: Seats,
    pub bodies: SharedBodies,
    pub held_back: HeldBackTimes,

    pub metrics: Metrics,
    pub events: Arc<EventLog>,
    pub history: BrokerHistory,
    /// As of the last time that the workers were asked.
    pub excesses: Mutex<Option<(Instant, Excesses)>>,
    #[cfg(feature = "controller")]
    pub controller: Option<Arc<crate::controller::Monitor>>,

    pub workers: Vec<Arc<Mailbox>>,
    pub runtime: Handle,
    pub pool: Pool,
    pub outgoing: OutgoingCalls,
    pub prober: Prober,
    // These need no bound of their own: a connection has at most two requests under way, and its watches are charged.
    pub writes: Sender<WriterJob>,
    pub registrations: Sender<WriterJob>,
    pub watches: Sender<ParkedWatch>,
    pub watcher_wakes: Sender<()>,
}

/// Changes the routes, and gives what to do once look-ups show the change.
pub type WriterJob = Box<dyn FnOnce(&mut Registry, &NameServer) -> Box<dyn FnOnce()> + Send>;

impl NameServer {
    #[inline]
    pub fn lookup_view<'a>(&'a self, settings: &'a Settings) -> LookupView<'a> {
        LookupView::new(&self.routes, &self.kv, settings)
    }

    /// That of a member of a group.
    pub fn condition(&self, group: &Group, address: &str) -> Condition {
        let lease = self.leases.of_member(group, address);
        lease.map_or(Condition::Healthy, |lease| {
            lease.condition(self.lifecycle.uptime(), &self.config.current())
        })
    }

    /// `None` if the server does not keep this table.
    pub fn ledger(&self, table: Table) -> Option<&(dyn Ledger + Sync)> {
        match table {
            Table::Kv => Some(&self.kv),
            Table::Drains => self.config.current().hold_wiped_write_perm.then_some(&self.held_drains),
        }
    }

    /// Runs a task on the runtime. If it panics the server stops, as it does when a thread dies.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let lifecycle = Arc::clone(&self.lifecycle);
        self.runtime.spawn(AssertUnwindSafe(task).catch_unwind().map(move |outcome| {
            outcome.unwrap_or_else(|panic| lifecycle.fail("a task", Some(panic)));
        }));
    }

    /// Has the writer make a change, and gives its result once look-ups show it. Dropping the future cancels nothing.
    pub fn write<T, F>(&self, change: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Registry, &Self) -> T + Send + 'static,
    {
        submit(&self.writes, change)
    }

    /// As [`NameServer::write`], for a change of many topics. It lets all other changes go first.
    pub async fn write_topics<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Registry, &Self) -> T + Send + 'static,
    ) -> T {
        submit(&self.registrations, change).await
    }

    /// Waits for a turn, and runs on a blocking thread.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: Work,
        run: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let (_turn, server) = (self.pool.turn(work).await, Arc::clone(self));
        pool::blocking(move || run(&server)).await
    }

    /// A body that many ask for. It is encoded only if nobody has this `version` of it.
    pub async fn shared_body(
        self: &Arc<Self>,
        work: Work,
        key: BodyKey,
        version: u64,
        encode: impl FnOnce(&Self) -> Vec<u8> + Send + 'static,
    ) -> Body {
        let asked = Instant::now();
        if let Some(body) = self.bodies.get(&key, version, asked) {
            return body;
        }
        self.blocking(work, move |server| {
            let (encoded_meanwhile, began) = (server.bodies.get(&key, version, asked), Instant::now());
            encoded_meanwhile.unwrap_or_else(|| server.bodies.put(key, version, began, encode(server).into()))
        })
        .await
    }

    /// Call it after anything that may have changed the reply to a look-up.
    pub fn wake_watcher(&self) {
        let _ = self.watcher_wakes.try_send(());
    }
}

fn submit<T, F>(queue: &Sender<WriterJob>, change: F) -> impl Future<Output = T> + use<T, F>
where
    T: Send + 'static,
    F: FnOnce(&mut Registry, &NameServer) -> T + Send + 'static,
{
    let (sender, result) = oneshot::channel();
    let _ = queue.send(Box::new(|registry, server| {
        let value = change(registry, server);
        Box::new(|| drop(sender.send(value)))
    }));
    async {
        match result.await {
            Ok(value) => value,
            Err(_stopping) => pending().await,
        }
    }
}

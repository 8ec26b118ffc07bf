//! What a handler can reach on each thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::cached_body::CachedBody;
use super::topic_lists::TopicListCache;
use crate::config::LiveConfig;
use crate::kv::{KvStore, Namespace};
use crate::net::budget::Budget;
use crate::routes::{Drains, Leases, Origin, Reader, Registry};
use crate::server::client_report::ClientReportCollector;
use crate::server::group_problems::GroupProblems;
use crate::server::held_drains::HeldDrains;
use crate::server::journal::Journal;
use crate::server::lifecycle::Lifecycle;
use crate::server::metrics::Metrics;
use crate::wire::state::DrainChanges;

/// Decoders check and parse bodies, so that a close or an expiry never waits behind someone's megabytes.
pub struct DecoderContext {
    pub config: Arc<LiveConfig>,
    pub leases: Arc<Leases>,
    pub lifecycle: Arc<Lifecycle>,
}

/// The writer alone changes routes. A handler's reply is sent once look-ups show its change.
pub struct WriterContext {
    pub registry: Registry,
    /// Of the job that is running.
    pub origin: Origin,
    pub config: Arc<LiveConfig>,
    pub kv: Arc<KvStore>,
    /// What each registration is answered with.
    pub order_topics: CachedBody<Namespace>,
    pub journal: Arc<Journal>,
    pub problems: Arc<GroupProblems>,
    pub metrics: Arc<Metrics>,
}

/// The query thread and the list thread build the replies that grow with the tables.
pub struct QueryContext {
    pub routes: Reader,
    pub config: Arc<LiveConfig>,
    pub kv: Arc<KvStore>,
    pub topic_lists: TopicListCache,
    /// By network of the address map. Its version is the generation of the groups.
    pub cluster_info: BTreeMap<usize, CachedBody<u64>>,
    pub budget: Budget,
    pub clients: ClientReportCollector,
    pub leases: Arc<Leases>,
    pub drains: Drains,
    pub drain_changes: Arc<ArcSwap<DrainChanges>>,
    pub problems: Arc<GroupProblems>,
    pub lifecycle: Arc<Lifecycle>,
}

/// The disk thread writes every file, so that a slow disk delays only those who write to it.
pub struct DiskContext {
    pub config: Arc<LiveConfig>,
    pub kv: Arc<KvStore>,
    pub held_drains: HeldDrains,
}

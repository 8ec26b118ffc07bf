//! From a route to the queues that a producer may write (`topicRouteData2TopicPublishInfo`).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tracing::warn;

use crate::wire::body::{MASTER_ID, QueueMapping, Route, perm};

/// A route gives counts, so a few bytes of it could otherwise ask for gigabytes.
const MAX_QUEUES: usize = 1 << 16;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Master {
    pub broker_name: String,
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Queue {
    pub master: Arc<Master>,
    pub id: i32,
}

#[derive(Debug)]
pub(super) struct PublishQueues {
    /// In Java's order. A queue of an ordered or static topic keeps its place while it has no master, so that
    /// no sharding key moves.
    places: Vec<Option<Queue>>,
    writable: Vec<Queue>,
    turn: AtomicUsize,
}

impl PublishQueues {
    /// `route` has its groups in name order.
    pub fn new(route: &Route) -> Self {
        let masters = Masters::new(route);
        let places: Vec<_> = match route.order_topic_conf.as_deref() {
            Some(conf) if !conf.is_empty() => ordered(conf, &masters).take(MAX_QUEUES).collect(),
            None if !route.topic_queue_mapping_by_broker.is_empty() => {
                logical(&route.topic_queue_mapping_by_broker, &masters).collect()
            }
            _ => plain(route, &masters).take(MAX_QUEUES).collect(),
        };
        let writable = places.iter().flatten().cloned().collect();
        Self { places, writable, turn: AtomicUsize::new(fastrand::usize(..MAX_QUEUES)) }
    }

    pub fn is_empty(&self) -> bool {
        self.writable.is_empty()
    }

    pub fn next_in_turn(&self) -> Option<&Queue> {
        self.writable.get(self.turn.fetch_add(1, Ordering::Relaxed).checked_rem(self.writable.len())?)
    }

    /// The queues of the other brokers.
    pub fn avoiding<'a>(&'a self, tried: &[Arc<Master>]) -> impl Iterator<Item = &'a Queue> {
        self.writable.iter().filter(|queue| !tried.contains(&queue.master))
    }

    pub fn for_key(&self, key: &str) -> Option<&Queue> {
        let java_hash =
            key.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        self.places[(java_hash.unsigned_abs() as usize).checked_rem(self.places.len())?].as_ref()
    }
}

struct Masters<'a>(BTreeMap<&'a str, Arc<Master>>);

impl<'a> Masters<'a> {
    fn new(route: &'a Route) -> Self {
        let masters = route.broker_datas.iter().filter_map(|group| {
            let address = group.broker_addrs.get(&MASTER_ID)?.clone();
            Some((&*group.broker_name, Arc::new(Master { broker_name: group.broker_name.clone(), address })))
        });
        Self(masters.collect())
    }

    fn queue(&self, broker_name: &str, id: i32) -> Option<Queue> {
        Some(Queue { master: self.0.get(broker_name)?.clone(), id })
    }
}

fn plain(route: &Route, masters: &Masters) -> impl Iterator<Item = Option<Queue>> {
    let open = route.queue_datas.iter().filter(|data| data.perm & perm::WRITE != 0);
    open.filter(|data| masters.0.contains_key(&*data.broker_name))
        .flat_map(move |data| (0..data.write_queue_nums).map(move |id| masters.queue(&data.broker_name, id)))
}

/// `conf` is `name:count;name:count`, typed by an operator.
fn ordered(conf: &str, masters: &Masters) -> impl Iterator<Item = Option<Queue>> {
    let entries = conf.split(';').filter(|entry| !entry.trim().is_empty()).filter_map(|entry| {
        let parsed =
            entry.split_once(':').and_then(|(name, count)| Some((name.trim(), count.trim().parse().ok()?)));
        if parsed.is_none() {
            warn!("{entry:?} in the queues of an ordered topic is not name:count, and is skipped");
        }
        parsed
    });
    entries.flat_map(move |(name, count)| (0..count).map(move |id| masters.queue(name, id)))
}

/// A static topic: each logical id goes to the group whose mapping claims it with the highest epoch.
fn logical(
    mappings: &BTreeMap<String, QueueMapping>,
    masters: &Masters,
) -> impl Iterator<Item = Option<Queue>> {
    let scopes: BTreeSet<_> = mappings.values().map(|mapping| &mapping.scope).collect();
    let total = mappings.values().map(|mapping| mapping.total_queues).max().unwrap_or(0);
    let places = (0..total).flat_map(move |id| scopes.clone().into_iter().map(move |scope| (id, scope)));
    places.take(MAX_QUEUES).filter_map(move |(id, scope)| {
        let in_scope = || mappings.values().filter(|mapping| mapping.scope == *scope);
        in_scope().any(|mapping| id < mapping.total_queues).then(|| {
            let claims = in_scope().filter(|mapping| mapping.curr_id_map.contains_key(&id));
            masters.queue(&claims.max_by_key(|mapping| mapping.epoch)?.bname, id)
        })
    })
}

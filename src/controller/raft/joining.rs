//! How a node with an empty store enters its group.
//!
//! It cannot tell a first start from a lost disk. After a lost disk its vote could elect a node that lacks what
//! it once acknowledged, so it asks its peers first: it founds the group only if they have no history either,
//! and otherwise stays out of elections until a leader has filled it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use tracing::{info, warn};

use super::format::Position;
use super::network::Link;
use super::{Raft, Roster, Store};

const PROBE_PAUSE: Duration = Duration::from_millis(100);

/// Whether this node may vote.
#[derive(Clone)]
pub struct Franchise(Arc<AtomicBool>);

impl Franchise {
    pub fn new(is_held: bool) -> Self {
        Self(Arc::new(is_held.into()))
    }

    pub fn is_held(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// `None`: Raft has stopped, which is reported elsewhere.
pub async fn join(
    raft: Raft,
    roster: Arc<Roster>,
    store: Store,
    peers: Vec<Link>,
    franchise: Franchise,
) -> Option<()> {
    // With one or two nodes every majority is all of them, so a lost disk held nothing alone.
    let longest = if peers.len() < 2 { None } else { longest_log(&raft, &peers).await };
    if longest > Some(Position::default()) {
        warn!(
            "this Controller's store is empty and its group has a history: it does not vote until a leader, \
             elected by a majority without it, has filled it"
        );
        let mut reports = raft.metrics();
        while store.last_position().await.ok()? < longest {
            reports.changed().await.ok()?;
        }
        info!("this Controller has caught up with its group, and votes");
    } else {
        // Every node may found the group, with the same members. It is refused if a leader has called meanwhile.
        let _ = raft.initialize(roster.numbers().collect::<BTreeSet<_>>()).await;
    }
    franchise.0.store(true, Relaxed);
    raft.runtime_config().elect(true);
    Some(())
}

/// Waits until those that answer make a majority with this node, without which nothing could be elected anyway.
async fn longest_log(raft: &Raft, peers: &[Link]) -> Option<Position> {
    let mut reports = raft.metrics();
    loop {
        let answers = join_all(peers.iter().map(Link::probe)).await;
        let logs: Vec<_> = answers.into_iter().flatten().collect();
        if logs.len() >= peers.len().div_ceil(2) {
            return logs.into_iter().max().flatten();
        }
        tokio::select! {
            () = tokio::time::sleep(PROBE_PAUSE) => {}
            // A leader may have called.
            Ok(()) = reports.changed() => {}
        }
    }
}

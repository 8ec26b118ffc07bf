//! Noticing that a master is gone, and asking for the election that replaces it.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::time::{sleep, sleep_until};

use super::node::Node;
use super::rules::{Command, Election, Group, Heartbeat};
use crate::util::throttled;

/// Leases that end within this time of each other share one pass over the table.
const EXPIRY_STEP: Duration = Duration::from_millis(20);

/// Never returns.
pub async fn run(node: &Node, orphans: mpsc::UnboundedReceiver<String>) {
    tokio::join!(expire(node), scan(node), elect_for_each(node, orphans));
}

/// Wakes when the first lease ends, where upstream would wait for its next scan.
async fn expire(node: &Node) {
    loop {
        let next_scan =
            Instant::now() + Duration::from_millis(node.config.current().scan_not_active_broker_interval);
        let next_deadline = node.liveness.lock().next_deadline().map(|deadline| deadline + EXPIRY_STEP);
        sleep_until(next_deadline.map_or(next_scan, |deadline| deadline.min(next_scan)).into()).await;
        let silent = node.liveness.lock().expire(Instant::now());
        node.report_lost(silent, "its heartbeats stopped");
    }
}

/// Finds the masters that were lost while nobody led, or whose election did not commit.
async fn scan(node: &Node) {
    let interval = || Duration::from_millis(node.config.current().scan_inactive_master_interval);
    // So soon after a start, a master that has not been heard from may just not have reconnected.
    sleep(Heartbeat::DEFAULT_TIMEOUT.max(interval())).await;
    let mut standing = node.monitor.standing.clone();
    loop {
        if node.is_leading() {
            for name in orphans(node) {
                elect(node, &name).await;
            }
        }
        tokio::select! {
            () = sleep(interval()) => {}
            Ok(()) = standing.changed() => {}
        }
    }
}

fn orphans(node: &Node) -> Vec<String> {
    let is_orphan = |name, group: &Group| {
        let alive = node.alive(name, group);
        group.master.is_some_and(|master| !alive.contains_key(&master))
            && group.replicas.keys().any(|id| alive.contains_key(id))
    };
    let state = node.state.borrow();
    state.groups.iter().filter(|(name, group)| is_orphan(name, group)).map(|(name, _)| name.clone()).collect()
}

async fn elect_for_each(node: &Node, mut orphans: mpsc::UnboundedReceiver<String>) {
    while let Some(name) = orphans.recv().await {
        elect(node, &name).await;
    }
}

async fn elect(node: &Node, name: &str) {
    if let Err(cause) = node.execute(name, &Command::Elect(Election::default())).await {
        throttled!(WARN, "the election in {name:?} is left to the next scan: {cause}");
    }
}

//! What is wrong with broker groups. Much of it only the leader's scan finds, so followers copy that.

use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use crate::controller::node::{FoundTroubles, Node};
use crate::controller::raft::message::Call;
use crate::controller::rules::{ReplicaGroup, Trouble};

const COPY_INTERVAL: Duration = Duration::from_secs(1);
/// As many as a call for sightings names.
const GROUPS_PER_PAGE: usize = 250;

/// What the state shows, and what the leader's last scan found in that state.
pub fn all(node: &Node) -> Vec<(String, Trouble)> {
    let found = match node.leadership.is_leading() {
        true => found(node, None, usize::MAX),
        false => node.leaders_troubles.lock().clone(),
    };
    let trouble = |(name, group): (&String, &ReplicaGroup)| {
        let found = found.get(name).filter(|(_, epoch)| *epoch == group.master_epoch);
        Some((name.clone(), found.map(|(trouble, _)| trouble.clone()).or_else(|| group.trouble())?))
    };
    node.state.borrow().groups.iter().filter_map(trouble).collect()
}

pub fn any_found(node: &Node) -> bool {
    !found(node, None, 1).is_empty()
}

/// The answer to [`Call::Troubles`].
pub fn page(node: &Node, after: Option<String>) -> FoundTroubles {
    found(node, after, GROUPS_PER_PAGE)
}

fn found(node: &Node, after: Option<String>, limit: usize) -> FoundTroubles {
    let (state, watches) = (node.state.borrow(), node.watches.lock());
    let groups = state.groups.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
    let trouble = |(name, group): (&String, &ReplicaGroup)| {
        Some((name.clone(), (watches.get(name)?.trouble(group)?, group.master_epoch)))
    };
    groups.filter_map(trouble).take(limit).collect()
}

/// Never returns. While all is well it calls nobody, and after a failed call it keeps what it has.
pub async fn copy_the_leaders(node: Arc<Node>) {
    loop {
        tokio::time::sleep(COPY_INTERVAL).await;
        let has_some =
            |leader: &String| node.peers.working(leader).is_some_and(|report| report.knows_troubles);
        let troubles = match node.leadership.leader().filter(has_some) {
            Some(leader) => fetch(&node, &leader).await,
            None => Some(FoundTroubles::new()),
        };
        if let Some(troubles) = troubles {
            *node.leaders_troubles.lock() = troubles;
        }
    }
}

async fn fetch(node: &Node, leader: &str) -> Option<FoundTroubles> {
    let mut all = FoundTroubles::new();
    loop {
        let (known, after) = (all.len(), all.keys().next_back().cloned());
        all.extend(node.peers.call::<FoundTroubles>(leader, None, &Call::Troubles { after }).await.ok()?);
        if all.len() - known < GROUPS_PER_PAGE {
            return Some(all);
        }
    }
}

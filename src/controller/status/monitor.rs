//! What other threads can see of a running Controller.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{GroupStatus, Status, describe, status, warnings};
use crate::controller::node::Node;
use crate::controller::raft::Contact;
use crate::controller::rules::Findings;

/// By then a running group has found a node that starts empty.
const TIME_TO_BE_FOUND: Duration = Duration::from_secs(5);
const ELECTION_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct Monitor(pub(in crate::controller) Arc<Node>);

impl Monitor {
    pub fn status(&self) -> Status {
        status(&self.0)
    }

    /// As this node's copy of the state has them. Only the leader could say who hears each replica.
    pub fn groups(&self) -> Vec<GroupStatus> {
        self.0
            .state
            .borrow()
            .groups
            .iter()
            .map(|(name, group)| describe(name, group, &Findings::default()))
            .collect()
    }

    pub fn liveness(&self) -> Result<(), String> {
        match self.0.leadership.tasks.failure() {
            Some(cause) => Err(format!("the Controller has stopped: {cause}")),
            None => warnings::of_progress(&self.0).map_or(Ok(()), |cause| Err(cause.to_owned())),
        }
    }

    /// Until its group is founded a node is ready without a leader, since a rollout may start the next only then.
    pub fn readiness(&self, uptime: Duration) -> Result<(), String> {
        let (status, peers) = (self.status(), &self.0.peers);
        let is_founded = peers.store.has_history()
            || peers.contacts().values().filter_map(Contact::report).any(|report| report.has_history);
        match status.leader {
            Some(_) if status.votes() => Ok(()),
            Some(_) => Err("this Controller does not vote yet".to_owned()),
            None if !is_founded && uptime > TIME_TO_BE_FOUND => Ok(()),
            None => Err("the Controller has no leader with a majority".to_owned()),
        }
    }
}

/// The leader logs an election with its cause. The others log its result, so that each node's page shows it.
pub async fn log_elections_of_others(node: Arc<Node>) {
    let mut epochs = BTreeMap::new();
    loop {
        tokio::time::sleep(ELECTION_CHECK_INTERVAL).await;
        let Some(leader) = node.leadership.leader() else { continue };
        let is_leading = node.leadership.is_leading();
        let state = node.state.borrow();
        for (name, group) in state.groups.iter() {
            let epoch = group.master_epoch;
            if !is_leading && epochs.get(name).is_some_and(|&before| before != epoch) {
                (node.election_log)(match group.master_address() {
                    Some(address) => {
                        format!("Controller {leader} elected {address:?} master of {name:?} in epoch {epoch}")
                    }
                    None => {
                        format!("{name:?} has no master in epoch {epoch}, as Controller {leader} decided")
                    }
                });
            }
        }
        epochs = state.groups.iter().map(|(name, group)| (name.clone(), group.master_epoch)).collect();
    }
}

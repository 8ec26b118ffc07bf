//! What must hold at every moment, whatever the faults.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::broker::CLUSTER;
use super::network::{CALL_TIME, Host};
use super::world::{MACHINES, World, name};
use crate::controller::node::Node;
use crate::controller::raft::State;
use crate::controller::raft::format::{Content, Record};
use crate::controller::rules::{BrokerId, Command, FIRST_ID, Groups};

/// A broker group that only collects ids, each of them a change that must never be lost.
const LEDGER: &str = "ledger";

#[derive(Default)]
pub struct History {
    /// The first one.
    pub violation: Option<String>,
    /// The lines of the election log, from all nodes.
    pub elections: Vec<String>,
    /// By revision, as any node has had it.
    states: BTreeMap<u64, Groups>,
    masters: BTreeMap<(String, i32), Option<BrokerId>>,
    acknowledged: BTreeSet<BrokerId>,
    /// The master that the state names need not be the real one.
    is_restored: bool,
}

impl History {
    fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            self.violation.get_or_insert_with(violation);
        }
    }

    /// For a story in which an operator goes back in time on purpose.
    pub fn forget_states(&mut self) {
        self.states.clear();
        self.is_restored = true;
    }

    fn check_state(&mut self, node: usize, revision: u64, groups: &Groups) {
        let agrees = self.states.entry(revision).or_insert_with(|| groups.clone()) == groups;
        self.require(agrees, || format!("replicas differ: node {node} has another revision {revision}"));
        let earlier =
            self.states.range(..revision).next_back().map(|(_, groups)| groups.clone()).unwrap_or_default();
        for (name, group) in groups {
            let epoch = group.master_epoch;
            let is_unique =
                *self.masters.entry((name.clone(), epoch)).or_insert(group.master) == group.master;
            self.require(is_unique, || format!("epoch {epoch} of {name} has two masters"));
            let rises = earlier.get(name).is_none_or(|earlier| earlier.master_epoch <= epoch);
            self.require(rises, || format!("the epoch of {name} went back to {epoch}"));
        }
    }
}

impl World {
    /// Runs as long as the node does.
    pub async fn check_node(&self, number: usize, node: &Node) {
        let mut state = node.state.clone();
        let check_each = |state: &State| {
            self.history.lock().check_state(number, state.revision, &state.groups);
            false
        };
        let check_states = async { drop(state.wait_for(check_each).await) };
        tokio::join!(biased; check_states, async {
            node.leadership.tasks.failed().await;
            let cause = node.leadership.tasks.failure().unwrap();
            self.history.lock().require(cause == "the disk is broken", || format!("node {number} stopped: {cause}"));
        });
    }

    /// A leader writes an entry as soon as it has decided, whereas the commit may come much later.
    pub fn check_entry(&self, writer: usize, json: &[u8]) {
        let Some(leader) = self.node(writer).filter(|node| node.leadership.is_leading()) else { return };
        let Content::Proposal(proposal) = serde_json::from_slice::<Record>(json).unwrap().content else {
            return;
        };
        for (name, after) in proposal.groups.into_iter().filter(|_| !self.history.lock().is_restored) {
            let before = leader.state.borrow().groups.get(&name).and_then(|group| group.master);
            let Some(deposed) = before.filter(|_| after.is_some_and(|after| after.master != before)) else {
                continue;
            };
            let witnesses = self.witnesses(writer, &leader, &name, deposed);
            self.history.lock().require(witnesses.is_empty(), || {
                format!("node {writer} deposed {deposed} of {name}, which {witnesses:?} heard throughout")
            });
        }
    }

    /// The nodes that heard the broker throughout, if the leader reached one of them or they are a majority.
    fn witnesses(&self, leaders_number: usize, leader: &Node, group: &str, id: BrokerId) -> Vec<usize> {
        // A link that is mended counts once a call that hung on it has ended, and the next probe is answered.
        let since = Instant::now() - CALL_TIME - self.options.election_timeout - Duration::from_secs(1);
        let connections = self.broker(group, id).connections.clone();
        let has_run =
            |node| self.machine(node, |machine| machine.running_since).is_some_and(|start| start < since);
        let heard = |node| {
            connections
                .get(&node)
                .and_then(|connection| connection.steady_since)
                .is_some_and(|start| start < since)
        };
        let members = leader.peers.members();
        let voters =
            Vec::from_iter(members.voters.last().unwrap().iter().map(|number| &members.nodes[number].name));
        let hearers = Vec::from_iter(
            (0..MACHINES).filter(|&node| has_run(node) && heard(node) && voters.contains(&&name(node))),
        );
        let is_reached = |&node: &usize| {
            node == leaders_number
                || self.links().were_sound(Host::Node(leaders_number), Host::Node(node), since)
        };
        let count =
            hearers.len() > voters.len() / 2 || has_run(leaders_number) && hearers.iter().any(is_reached);
        if count { hearers } else { Vec::new() }
    }

    /// Makes one change, and tells whether it was acknowledged.
    pub async fn write(&self) -> bool {
        let is_first = self.history.lock().acknowledged.is_empty();
        let id = if is_first { FIRST_ID } else { FIRST_ID + self.next_serial() as BrokerId };
        let apply = Command::ApplyId { cluster: CLUSTER.into(), id, check_code: String::new() };
        let is_acknowledged = self
            .execute(Host::Operator, LEDGER, apply)
            .await
            .is_some_and(|decision| decision.verdict.is_ok());
        self.history.lock().acknowledged.extend(is_acknowledged.then_some(id));
        is_acknowledged
    }

    pub fn has_every_acknowledged_change(&self, node: usize) -> bool {
        let Some(node) = self.node(node) else { return false };
        let (state, history) = (node.state.borrow(), self.history.lock());
        let has = |id| state.groups.get(LEDGER).is_some_and(|ledger| ledger.replicas.contains_key(id));
        history.acknowledged.iter().all(has)
            && history.states.keys().all(|&revision| revision <= state.revision)
    }
}

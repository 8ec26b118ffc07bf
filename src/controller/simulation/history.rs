//! What must hold at every moment, whatever the faults.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::broker::CLUSTER;
use super::network::{CALL_TIME, Host};
use super::replication::Message;
use super::world::{MACHINES, World, name};
use crate::controller::node::Node;
use crate::controller::raft::State;
use crate::controller::raft::format::{Content, Record};
use crate::controller::rules::{BrokerId, Command, FIRST_ID, Groups, ReplicaGroup};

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
    /// How often the stores have gone back in time.
    setbacks: usize,
    pub acknowledged_messages: BTreeSet<u64>,
    /// By group and epoch: the masters that were replaced when no Controller could have known better.
    excused: BTreeSet<(&'static str, i32)>,
    pub lost_messages: usize,
    /// An admin may depose a master that is heard.
    pub is_admins_turn: bool,
}

impl History {
    fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            self.violation.get_or_insert_with(violation);
        }
    }

    /// When stores are lost, or go back in time.
    pub fn forget_states(&mut self) {
        (self.states, self.masters, self.acknowledged) = Default::default();
        self.setbacks += 1;
    }

    pub fn check_truncation(&mut self, group: &'static str, dropped: impl Iterator<Item = Message>) {
        for Message { serial, epoch } in dropped {
            if self.acknowledged_messages.remove(&serial) {
                self.lost_messages += 1;
                let is_excused = self.excused.contains(&(group, epoch));
                self.require(is_excused, || {
                    format!("{group} dropped a message that was acknowledged in epoch {epoch}")
                });
            }
        }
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
        for (name, after) in proposal.groups {
            let before = leader.state.borrow().groups.get(&name).and_then(|group| group.master);
            let Some(after) = after.filter(|after| after.master != before) else { continue };
            self.excuse_losses(writer, &name, &after);
            // A state that has gone back may name a master that is none, or is not the latest.
            let is_real = |&id: &BrokerId| {
                let successors_epoch =
                    after.master.map_or(0, |successor| self.broker(&name, successor).epoch);
                let master = self.broker(&name, id);
                master.is_master() && master.epoch >= successors_epoch && !self.history.lock().is_admins_turn
            };
            let Some(deposed) = before.filter(is_real) else { continue };
            let witnesses = self.witnesses(writer, &leader, &name, deposed);
            self.history.lock().require(witnesses.is_empty(), || {
                format!("node {writer} deposed {deposed} of {name}, which {witnesses:?} heard throughout")
            });
        }
    }

    /// An election may lose messages only of a master that the leader had no way to find alive, and only if nobody
    /// could know that the winner had left its set.
    fn excuse_losses(&self, leader: usize, name: &str, after: &ReplicaGroup) {
        let Some(winner) = after.master else { return };
        let (brokers, since) = (self.brokers.lock(), Instant::now() - Duration::from_secs(6));
        let members = || brokers.iter().enumerate().filter(|(_, broker)| broker.group == name);
        let is_in_reach = |broker| self.links().were_sound(Host::Node(leader), Host::Broker(broker), since);
        let (winners_number, _) = members().find(|(_, broker)| broker.id == winner).unwrap();
        for (number, master) in members() {
            let Some((epoch, set)) = master.last_reign.as_ref().filter(|_| master.id != winner) else {
                continue;
            };
            let is_steady = |start: Option<Instant>| start.is_some_and(|start| start < since);
            let feeds_winner =
                master.memory.feeds.get(&winner).is_some_and(|feed| is_steady(feed.steady_since));
            let shows_life = master.is_master()
                && is_steady(master.memory.role_since)
                && (is_in_reach(number) || feeds_winner && is_in_reach(winners_number));
            if !shows_life && set.contains(&winner) || !after.replicas.contains_key(&master.id) {
                self.history.lock().excused.insert((master.group, *epoch));
            }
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
        let (is_first, setbacks) = {
            let history = self.history.lock();
            (history.acknowledged.is_empty(), history.setbacks)
        };
        let id = if is_first { FIRST_ID } else { FIRST_ID + self.next_serial() as BrokerId };
        let apply = Command::ApplyId { cluster: CLUSTER.into(), id, check_code: String::new() };
        let is_acknowledged = self
            .execute(Host::Operator, LEDGER, apply)
            .await
            .is_some_and(|decision| decision.verdict.is_ok());
        let mut history = self.history.lock();
        if is_acknowledged && history.setbacks == setbacks {
            history.acknowledged.insert(id);
        }
        is_acknowledged
    }

    /// Of those that a broker of its group has confirmed.
    pub fn has_every_confirmed_message(&self, group: &str, id: BrokerId) -> bool {
        let length = self.broker(group, id).log.len();
        self.brokers.lock().iter().all(|other| other.group != group || other.confirmed <= length)
    }

    pub fn has_every_acknowledged_change(&self, node: usize) -> bool {
        let Some(node) = self.node(node) else { return false };
        let (state, history) = (node.state.borrow(), self.history.lock());
        let has = |id| state.groups.get(LEDGER).is_some_and(|ledger| ledger.replicas.contains_key(id));
        history.acknowledged.iter().all(has)
            && history.states.keys().all(|&revision| revision <= state.revision)
    }
}

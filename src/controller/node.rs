//! One node, and its answer to a command: decide it, replicate the result, tell the brokers.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use openraft::ReadPolicy;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::leadership::Leadership;
use super::raft::{Peers, Proposal, RaftInbox, State};
use super::rules::{Command, Conditions, Decision, Election, Evidence, Group, Refusal};
use super::shared_view::{self, Death, SharedView};
use super::{protocol, tasks};
use crate::config::LiveConfig;
use crate::util::throttled;

/// Upstream's limit for a request.
pub const DECISION_TIME: Duration = Duration::from_secs(5);

/// Why there is no decision.
#[derive(Debug, thiserror::Error)]
pub enum Undecided {
    #[error("The controller is not in leader state")]
    NotLeader,
    #[error("no majority confirmed it within {} s; it may still take effect", DECISION_TIME.as_secs())]
    TimedOut,
    #[error("the broker group would exceed half of frameMaxLength")]
    TooLarge,
}

/// The elections of masters that this node has decided, by result.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Elections {
    pub elected: u64,
    pub kept: u64,
    pub failed: u64,
}

/// Takes a line about each election that changed a group.
pub type ElectionLog = Box<dyn Fn(String) + Send + Sync>;

pub struct Node {
    pub config: Arc<LiveConfig>,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    pub view: SharedView,
    pub inbox: RaftInbox,
    pub state: watch::Receiver<State>,
    pub elections: Mutex<Elections>,
    /// On the leader: the groups whose brokers report a later epoch than the state has.
    pub groups_behind: Mutex<Vec<String>>,
    /// Someone on another host has asked for the leader's address.
    pub has_remote_callers: AtomicBool,
    pub election_log: ElectionLog,
    /// Held from a decision to its commit, so that proposals do not void each other.
    pub turn: tokio::sync::Mutex<()>,
}

impl Node {
    /// Brokers and admins can still ask for an election.
    pub fn holds_elections(&self) -> bool {
        self.config.current().elect_master_max_retry_count == 0
    }

    /// Succeeds if this node may answer from its own state.
    pub async fn confirm_reading(&self) -> Result<(), Undecided> {
        let wants_majority = self.config.current().process_read_event;
        if !self.leadership.is_leading()
            || wants_majority
                && self.leadership.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.is_err()
        {
            return Err(Undecided::NotLeader);
        }
        Ok(())
    }

    /// What all nodes know of the brokers in these groups. Nobody is asked about a group that this node hears whole.
    pub async fn evidence(&self, names: &BTreeSet<String>) -> Evidence {
        let (clusters, own, hears_all) = {
            let state = self.state.borrow();
            let groups = Vec::from_iter(names.iter().filter_map(|name| state.groups.get_key_value(name)));
            let clusters = shared_view::clusters(groups.iter().copied());
            let own = self.view.own_evidence(&clusters);
            let hears_all = groups
                .iter()
                .all(|(name, group)| group.replicas.keys().all(|&id| own.absence(name, id).is_none()));
            (clusters, own, hears_all)
        };
        if hears_all { own } else { self.view.gather(&clusters).await }
    }

    pub async fn execute(
        &self,
        name: &str,
        command: &Command,
        sender: impl Display,
    ) -> Result<Decision, Undecided> {
        let (decision, death) =
            timeout(DECISION_TIME, self.settle(name, command)).await.or(Err(Undecided::TimedOut))??;
        match (command, &decision.verdict, &decision.group) {
            (Command::Elect(election), _, Some(group)) => {
                let cause = match (election, death) {
                    (Election { broker: None, designated: false }, Some(death)) => {
                        format!("{sender} lost the master, since {death}")
                    }
                    (Election { designated: true, .. }, _) => format!("the admin at {sender} named it"),
                    _ => format!("{sender} asked for an election"),
                };
                self.announce_election(name, group, &decision, &cause);
            }
            (Command::AlterInSync { members, .. }, Ok(()), _) => {
                throttled!(INFO, "the replicas of {name:?} that are in sync are now {members:?}");
            }
            (Command::Clean { ids, .. }, Ok(()), Some(_)) => {
                throttled!(INFO, "{sender} cleaned {ids:?} of {name:?}")
            }
            (Command::Clean { .. }, Ok(()), None) => {
                throttled!(INFO, "{sender} cleaned the broker group {name:?}")
            }
            _ => {}
        }
        Ok(decision)
    }

    async fn settle(&self, name: &str, command: &Command) -> Result<(Decision, Option<Death>), Undecided> {
        let names = BTreeSet::from_iter(command.depends_on_who_is_alive().then(|| name.to_owned()));
        loop {
            if !self.leadership.is_leading() {
                return Err(Undecided::NotLeader);
            }
            // Outside the turn, so that a silent peer delays only the commands that ask it.
            let evidence = self.evidence(&names).await;
            let gathered_at = Instant::now();
            let _turn = if command.only_reads() { None } else { Some(self.turn.lock().await) };
            self.confirm_reading().await?;
            if gathered_at.elapsed() > self.peers.election_timeout && !names.is_empty() {
                continue;
            }
            let (decision, death, proposal) = self.decide(name, command, &evidence);
            let Some(proposal) = proposal else { return Ok((decision, death)) };
            if !proposal.fits(&self.config.current()) {
                return Err(Undecided::TooLarge);
            }
            if self.leadership.raft.client_write(proposal).await.or(Err(Undecided::NotLeader))?.data {
                return Ok((decision, death));
            }
            // A proposal that had timed out committed first, so this one was decided on an old state.
        }
    }

    fn decide(
        &self,
        name: &str,
        command: &Command,
        evidence: &Evidence,
    ) -> (Decision, Option<Death>, Option<Proposal>) {
        let (state, settings) = (self.state.borrow(), self.config.current());
        let before = state.groups.get(name);
        let death = before.and_then(|group| self.view.death(name, group, evidence));
        let replicas = || state.groups.values().map(|group| group.replicas.len()).sum::<usize>();
        let conditions = Conditions {
            alive: evidence.alive(name),
            master_may_live: death.is_none(),
            allow_unclean: settings.enable_elect_unclean_master,
            is_full: matches!(command, Command::ApplyId { .. }) && replicas() >= settings.max_brokers,
        };
        let decision = command.decide(name, before.cloned(), conditions);
        let proposal = (decision.group.as_ref() != before).then(|| Proposal {
            revision: state.revision,
            groups: [(name.into(), decision.group.clone())].into(),
        });
        (decision, death, proposal)
    }

    fn announce_election(&self, name: &str, group: &Group, decision: &Decision, cause: &str) {
        let epoch = group.master_epoch;
        match &decision.verdict {
            Ok(()) => {
                let address = group.master_address().unwrap_or_default();
                (self.election_log)(format!(
                    "elected {address:?} master of {name:?} in epoch {epoch}: {cause}"
                ));
                self.notify(group, decision);
                self.elections.lock().elected += 1;
            }
            Err(Refusal::MasterStillExists(..)) => self.elections.lock().kept += 1,
            Err(Refusal::MasterNotAvailable) => {
                (self.election_log)(format!(
                    "{name:?} has no master in epoch {epoch}: {cause}, and no live replica is in sync"
                ));
                self.elections.lock().failed += 1;
            }
            Err(refusal @ Refusal::Behind { .. }) => {
                throttled!(WARN, "no election in {name:?}: {refusal}");
                self.elections.lock().failed += 1;
            }
            Err(Refusal::NoCandidate) => {
                throttled!(WARN, "an election in {name:?} found no live candidate that is in sync: {cause}");
                self.elections.lock().failed += 1;
            }
            Err(_) => {}
        }
    }

    /// Once and oneway, as upstream: a broker that misses the notice learns the same by polling.
    fn notify(&self, group: &Group, decision: &Decision) {
        if !self.config.current().notify_broker_role_changed {
            return;
        }
        for (_, replica) in group.replicas.iter().filter(|(id, _)| decision.alive.contains_key(id)) {
            let (transport, address) = (Arc::clone(&self.peers.transport), replica.address.clone());
            let notice = protocol::role_notice(group);
            tasks::spawn(async move {
                if let Err(error) = transport.send_oneway(&address, notice).await {
                    throttled!(WARN, "cannot tell a broker of its new role: {error}");
                }
            });
        }
    }
}

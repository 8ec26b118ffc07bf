//! One node, and its answer to a command: decide it, replicate the result, tell the brokers.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use openraft::ReadPolicy;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::announce;
use super::inquiries::{Inquiries, Question};
use super::leadership::Leadership;
use super::raft::format::encode;
use super::raft::{Peers, Proposal, RaftInbox, State};
use super::rules::{
    BrokerId, Command, Conditions, Decision, Election, Evidence, Rejection, ReplicaGroup, Trouble, Unfit,
    Watch,
};
use super::shared_view::{self, Clusters, SharedView};
use crate::config::LiveConfig;

/// Upstream's limit for a request.
pub const DECISION_TIME: Duration = Duration::from_secs(5);

/// For a replica that an admin has named.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);
/// The start of 2026. A set changes less often than once a second, so the seconds since then are above every epoch
/// of a set, even one that an earlier loss of stores has raised in the same way.
const FLOOR_START: Duration = Duration::from_secs(1_767_225_600);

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

/// By broker name, each with the master's epoch in which it was found.
pub type FoundTroubles = BTreeMap<String, (Trouble, i32)>;

pub struct Node {
    pub config: Arc<LiveConfig>,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    pub view: SharedView,
    pub inbox: RaftInbox,
    pub state: watch::Receiver<State>,
    pub elections: Mutex<Elections>,
    pub inquiries: Arc<Inquiries>,
    /// On the leader, by broker name.
    pub watches: Mutex<BTreeMap<String, Watch>>,
    /// On a follower: what the leader's watches have found.
    pub leaders_troubles: Mutex<FoundTroubles>,
    /// One moment on both clocks.
    pub started: (SystemTime, Instant),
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
    pub async fn evidence(&self, clusters: &Clusters) -> Evidence {
        let (own, strangers) = (self.view.own_evidence(clusters), self.view.strangers());
        let mut open = clusters.clone();
        open.retain(|name, _| {
            let (findings, state) = (own.findings(name), self.state.borrow());
            let hears_all =
                |group: &ReplicaGroup| group.replicas.keys().all(|&id| findings.of(id).is_on_time());
            strangers.contains_key(name) || !state.groups.get(name).is_some_and(hears_all)
        });
        if open.is_empty() { own } else { self.view.gather(clusters, &open).await }
    }

    /// The clusters of those groups that the state has.
    pub fn clusters<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Clusters {
        let state = self.state.borrow();
        shared_view::clusters(names.into_iter().filter_map(|name| state.groups.get_key_value(name)))
    }

    pub async fn execute(
        &self,
        name: &str,
        command: &Command,
        sender: impl Display,
    ) -> Result<Decision, Undecided> {
        let (commands, sender) = ([(name.to_owned(), command.clone())], sender.to_string());
        let settle = async {
            if let Command::Elect(Election::Admin { id, .. }) = command {
                let _ = timeout(CATCH_UP_TIME, self.await_catching_up(name, *id, command)).await;
            }
            loop {
                if !self.leadership.is_leading() {
                    return Err(Undecided::NotLeader);
                }
                // Outside the turn, so that a silent peer delays only the commands that ask it.
                let evidence =
                    self.evidence(&self.clusters(command.depends_on_who_is_alive().then_some(name))).await;
                if let Some(decision) = self.commit(&commands, &evidence, &sender).await?.pop() {
                    return Ok(decision);
                }
            }
        };
        timeout(DECISION_TIME, settle).await.or(Err(Undecided::TimedOut))?
    }

    /// In one entry of the log. Those that do not fit, or that are overtaken by another change, are left undone.
    pub async fn execute_all(
        &self,
        commands: &[(String, Command)],
        evidence: &Evidence,
        sender: &str,
    ) -> Result<(), Undecided> {
        timeout(DECISION_TIME, self.commit(commands, evidence, sender))
            .await
            .or(Err(Undecided::TimedOut))?
            .map(drop)
    }

    /// Under load, a slave's last heartbeat is often older than its master's, so that it seems to be behind.
    async fn await_catching_up(&self, name: &str, id: BrokerId, command: &Command) {
        while self.leadership.is_leading() {
            let evidence = self.evidence(&self.clusters([name])).await;
            let Some(group) = self.state.borrow().groups.get(name).cloned() else { return };
            let Err(Rejection::Unfit(_, Unfit::Behind(_))) =
                self.decide(name, Some(&group), command, &evidence).verdict
            else {
                return;
            };
            let question = Question {
                id,
                address: &group.replicas[&id].address,
                max_age: Duration::ZERO,
                is_awaited: false,
            };
            self.inquiries.ask(name, Some(&group), &question);
            sleep(CATCH_UP_TIME / 100).await;
        }
    }

    /// Gives the decisions on the first commands, or none if the evidence or the state has become too old.
    async fn commit(
        &self,
        commands: &[(String, Command)],
        evidence: &Evidence,
        sender: &str,
    ) -> Result<Vec<Decision>, Undecided> {
        let start = Instant::now();
        let only_reads = commands.iter().all(|(_, command)| command.only_reads());
        let _turn = if only_reads { None } else { Some(self.turn.lock().await) };
        self.confirm_reading().await?;
        if start.elapsed() > self.peers.election_timeout
            && commands.iter().any(|(_, command)| command.depends_on_who_is_alive())
        {
            return Ok(Vec::new());
        }
        let mut proposal = Proposal { revision: self.state.borrow().revision, ..Proposal::default() };
        let (mut room, mut decisions) = (Proposal::room(&self.config.current()), Vec::new());
        for (name, command) in commands {
            let before = self.state.borrow().groups.get(name).cloned();
            let decision = self.decide(name, before.as_ref(), command, evidence);
            if decision.group != before {
                match room.checked_sub(encode(&(name, &decision.group)).len()) {
                    Some(left) => room = left,
                    None if decisions.is_empty() => return Err(Undecided::TooLarge),
                    None => break,
                }
                proposal.groups.insert(name.clone(), decision.group.clone());
            }
            decisions.push((name, command, before, decision));
        }
        // A proposal that had timed out may commit first, so that this one was decided on an old state.
        if !proposal.groups.is_empty()
            && !self.leadership.raft.client_write(proposal).await.or(Err(Undecided::NotLeader))?.data
        {
            return Ok(Vec::new());
        }
        let announced = decisions.into_iter().map(|(name, command, before, decision)| {
            announce::decision(self, name, command, before.as_ref(), &decision, sender);
            decision
        });
        Ok(announced.collect())
    }

    pub fn decide(
        &self,
        name: &str,
        group: Option<&ReplicaGroup>,
        command: &Command,
        evidence: &Evidence,
    ) -> Decision {
        let mut conditions = self.conditions(name, group, evidence, Instant::now());
        let may_add = match command {
            Command::Rebuild { .. } => conditions
                .findings
                .iter()
                .any(|(id, _)| group.is_none_or(|group| !group.replicas.contains_key(&id))),
            Command::Register { id, .. } => group.is_none_or(|group| !group.replicas.contains_key(id)),
            command => matches!(command, Command::ApplyId { .. }),
        };
        let replicas =
            || self.state.borrow().groups.values().map(|group| group.replicas.len()).sum::<usize>();
        conditions.is_full = may_add && replicas() >= self.config.current().max_brokers;
        command.decide(name, group.cloned(), conditions)
    }

    pub fn conditions(
        &self,
        name: &str,
        group: Option<&ReplicaGroup>,
        evidence: &Evidence,
        now: Instant,
    ) -> Conditions {
        let mut findings = evidence.findings(name);
        self.inquiries.add_answers(name, group, &mut findings, now);
        let watches = self.watches.lock();
        let (watch, is_heard) = (watches.get(name), |id: &BrokerId| findings.of(*id).is_heard());
        let is_dead = watch.zip(group).is_some_and(|(watch, group)| {
            watch.death(group, &findings).is_some()
                && (evidence.is_from_majority || group.replicas.keys().all(is_heard))
        });
        let seconds =
            (self.started.0 + (now - self.started.1)).duration_since(SystemTime::UNIX_EPOCH + FLOOR_START);
        Conditions {
            master_may_live: !is_dead,
            set_is_confirmed: watch.is_some_and(|watch| watch.set_is_confirmed),
            set_epoch_floor: seconds.map_or(0, |seconds| seconds.as_secs().try_into().unwrap_or(0)),
            allow_unclean: self.config.current().enable_elect_unclean_master,
            is_full: false,
            findings,
        }
    }
}

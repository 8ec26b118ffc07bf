//! One node's answer to a command: decide it, replicate the result, tell the brokers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tracing::info;

use super::protocol;
use super::raft::{Proposal, Raft, State};
use super::rules::{Alive, Command, Conditions, Decision, Group, Identity, Liveness, Refusal};
use super::status::Monitor;
use crate::config::LiveConfig;
use crate::net::remoting::Remoting;
use crate::util::throttled;

/// Upstream's limits for a request and for a notice.
const DECISION_TIME: Duration = Duration::from_secs(5);
const NOTICE_TIME: Duration = Duration::from_secs(3);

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

pub struct Node {
    pub config: Arc<LiveConfig>,
    pub monitor: Arc<Monitor>,
    pub raft: Raft,
    pub state: watch::Receiver<State>,
    pub remoting: Remoting,
    pub liveness: Mutex<Liveness>,
    /// The names of groups whose master this node has just lost.
    pub orphans: mpsc::UnboundedSender<String>,
    /// Held from a decision to its commit, so that proposals do not void each other.
    pub turn: tokio::sync::Mutex<()>,
}

impl Node {
    pub fn is_leading(&self) -> bool {
        self.monitor.standing.borrow().is_leading()
    }

    /// Succeeds if this node may answer from its own state.
    pub async fn confirm_reading(&self) -> Result<(), Undecided> {
        let wants_majority = self.config.current().process_read_event;
        if !self.is_leading() || wants_majority && self.raft.ensure_linearizable().await.is_err() {
            return Err(Undecided::NotLeader);
        }
        Ok(())
    }

    pub async fn execute(&self, name: &str, command: &Command) -> Result<Decision, Undecided> {
        let decision =
            timeout(DECISION_TIME, self.settle(name, command)).await.or(Err(Undecided::TimedOut))??;
        self.announce(name, command, &decision);
        Ok(decision)
    }

    async fn settle(&self, name: &str, command: &Command) -> Result<Decision, Undecided> {
        let _turn = if command.only_reads() { None } else { Some(self.turn.lock().await) };
        loop {
            self.confirm_reading().await?;
            let (decision, proposal) = self.decide(name, command);
            let Some(proposal) = proposal else { return Ok(decision) };
            if !proposal.fits(&self.config.current()) {
                return Err(Undecided::TooLarge);
            }
            if self.raft.client_write(proposal).await.or(Err(Undecided::NotLeader))?.data {
                return Ok(decision);
            }
            // A proposal that had timed out committed first, so this one was decided on an old state.
        }
    }

    fn decide(&self, name: &str, command: &Command) -> (Decision, Option<Proposal>) {
        let (state, settings) = (self.state.borrow(), self.config.current());
        let before = state.groups.get(name);
        let replicas = || state.groups.values().map(|group| group.replicas.len()).sum::<usize>();
        let conditions = Conditions {
            alive: before.map(|group| self.alive(name, group)).unwrap_or_default(),
            allow_unclean: settings.enable_elect_unclean_master,
            is_full: matches!(command, Command::ApplyId { .. }) && replicas() >= settings.max_brokers,
        };
        let decision = command.decide(name, before.cloned(), conditions);
        let proposal = (decision.group.as_ref() != before).then(|| Proposal {
            revision: state.revision,
            groups: [(name.into(), decision.group.clone())].into(),
        });
        (decision, proposal)
    }

    pub fn alive(&self, name: &str, group: &Group) -> Alive {
        self.liveness.lock().alive(&group.cluster, name, Instant::now())
    }

    fn announce(&self, name: &str, command: &Command, decision: &Decision) {
        let elections = &self.monitor.elections;
        match (command, &decision.verdict, &decision.group) {
            (Command::Elect(_), Ok(()), Some(group)) => {
                elections.elected.fetch_add(1, Relaxed);
                let address = group.master_address().unwrap_or_default();
                info!("elected {address:?} master of {name:?} in epoch {}", group.master_epoch);
                self.notify(group, decision);
            }
            (Command::Elect(_), Err(Refusal::MasterStillExists(..)), _) => {
                elections.kept.fetch_add(1, Relaxed);
            }
            (Command::Elect(_), Err(Refusal::MasterNotAvailable | Refusal::NoCandidate), _) => {
                elections.failed.fetch_add(1, Relaxed);
                throttled!(WARN, "an election in {name:?} found no live candidate that is in sync");
            }
            (Command::AlterInSync { members, .. }, Ok(()), _) => {
                throttled!(INFO, "the replicas of {name:?} that are in sync are now {members:?}");
            }
            (Command::Clean { ids, .. }, Ok(()), Some(_)) => throttled!(INFO, "forgot {ids:?} of {name:?}"),
            (Command::Clean { .. }, Ok(()), None) => throttled!(INFO, "forgot the broker group {name:?}"),
            _ => {}
        }
    }

    /// Once and oneway, as upstream: a broker that misses the notice learns the same by polling.
    fn notify(&self, group: &Group, decision: &Decision) {
        if !self.config.current().notify_broker_role_changed {
            return;
        }
        for (_, replica) in group.replicas.iter().filter(|(id, _)| decision.alive.contains_key(id)) {
            let (remoting, address) = (self.remoting.clone(), replica.address.clone());
            let notice = protocol::role_notice(group);
            tokio::spawn(async move {
                if let Err(error) = remoting.send_oneway(&address, notice, NOTICE_TIME).await {
                    throttled!(WARN, "cannot tell a broker of its new role: {error}");
                }
            });
        }
    }

    /// Asks for an election wherever one of these brokers was master.
    pub fn report_lost(&self, lost: Vec<Identity>, how: &str) {
        for Identity { cluster, name, id } in lost {
            throttled!(INFO, "the Controller lost broker {id} of {name:?}: {how}");
            let was_master = |group: &Group| group.cluster == cluster && group.master == Some(id);
            if self.is_leading() && self.state.borrow().groups.get(&name).is_some_and(was_master) {
                let _ = self.orphans.send(name);
            }
        }
    }
}

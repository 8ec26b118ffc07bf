//! Who leads, making a new leader ready to serve, and handing the lead over.
//!
//! The changes that a leader makes to the members are in `members`.

use std::sync::Arc;
use std::time::Duration;

use openraft::Instant;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::VoteRequest;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use super::raft::format::{LogId, NodeNumber, Vote};
use super::raft::message::NodeReport;
use super::raft::recovery::NOBODY;
use super::raft::{Metrics, Peers, Proposal, Raft, State};
use super::tasks::Tasks;

/// How long a hand-over waits for a voter to get the last entries, or for a change of the voters to end.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);

/// What a group that has never held anything starts with.
pub enum Import {
    NotAsked,
    Ready(Proposal),
    Unreadable(String),
}

pub struct Leadership {
    pub raft: Raft,
    pub metrics: Metrics,
    pub peers: Arc<Peers>,
    pub tasks: Arc<Tasks>,
    /// The vote under which this node has applied all that earlier leaders committed.
    ready_under: Mutex<Option<Vote>>,
    pub became_ready: Notify,
    /// Raft takes one change of the members at a time.
    pub member_turn: tokio::sync::Mutex<()>,
}

impl Leadership {
    pub fn new(raft: Raft, peers: Arc<Peers>) -> Self {
        let (metrics, tasks) = (raft.metrics(), Tasks::current());
        let (ready_under, became_ready, member_turn) = Default::default();
        Self { raft, metrics, peers, tasks, ready_under, became_ready, member_turn }
    }

    pub fn term(&self) -> u64 {
        self.metrics.borrow_watched().current_term
    }

    /// A leader that is cut off never learns that it was replaced, so it stops serving by the clock.
    pub fn is_leading(&self) -> bool {
        let metrics = self.metrics.borrow_watched();
        let is_alone = metrics.membership_config.voter_ids().all(|voter| voter == metrics.id);
        let has_lease =
            metrics.last_quorum_acked.is_some_and(|at| at.elapsed() < self.peers.election_timeout);
        metrics.state.is_leader()
            && *self.ready_under.lock() == Some(metrics.vote)
            && (is_alone || has_lease)
            && self.tasks.failure().is_none()
    }

    /// The name of the node that serves now. Raft would go on naming one that is dead, or has lost its majority.
    pub fn leader(&self) -> Option<String> {
        if self.tasks.failure().is_some() {
            return None;
        }
        if self.is_leading() {
            return Some(self.peers.list.own_name.clone());
        }
        let term = self.metrics.borrow_watched().vote.leader_id.term;
        let leads =
            |report: &NodeReport| report.leads_in >= Some(term) && self.peers.may_share_a_group(report);
        self.peers.in_touch(leads).pop()
    }

    /// Never returns.
    pub async fn prepare_each_term(&self, import: Import, state: watch::Receiver<State>) {
        let mut roles = self.raft.server_metrics();
        loop {
            let role =
                |metrics: &openraft::metrics::RaftServerMetrics<_>| (metrics.vote, metrics.state.is_leader());
            let (vote, is_leader) = role(&roles.borrow_watched());
            let serve = async {
                if is_leader && self.prepare(vote, &import, &state).await.is_some() {
                    *self.ready_under.lock() = Some(vote);
                    self.became_ready.notify_one();
                }
                std::future::pending().await
            };
            tokio::select! {
                biased;
                changed = roles.wait_until(|metrics| role(metrics) != (vote, is_leader)) => if changed.is_err() { return },
                () = serve => {}
            }
            self.peers.probe_all();
        }
    }

    /// `None`: this node must not serve in this term.
    async fn prepare(&self, vote: Vote, import: &Import, state: &watch::Receiver<State>) -> Option<()> {
        // Once an entry of its own is applied, so is all that earlier leaders committed.
        let mut metrics = self.metrics.clone();
        let is_own = |entry: LogId| entry.leader_id == vote.leader_id;
        metrics.wait_until(|metrics| metrics.last_applied.is_some_and(is_own)).await.ok()?;
        let is_blank = state.borrow().revision == 0;
        match import {
            Import::NotAsked => {}
            _ if !is_blank => {
                warn!(
                    "controllerImportPath is ignored, since the group has a state of its own: remove the setting"
                );
            }
            // The first change that it served would rule out the import for good.
            Import::Unreadable(complaint) => {
                error!(
                    "this Controller does not serve until it is restarted with a file to import: {complaint}"
                );
                return None;
            }
            Import::Ready(import) => {
                while self.raft.client_write(import.clone()).await.is_err() {
                    sleep(self.peers.election_timeout / 8).await;
                }
                let plural = if import.groups.len() == 1 { "" } else { "s" };
                info!("imported {} broker group{plural} from controllerImportPath", import.groups.len());
            }
        }
        Some(())
    }

    /// Whether the member has every entry that is committed. Only a leader knows.
    pub fn has_caught_up(&self, number: NodeNumber) -> bool {
        let metrics = self.metrics.borrow_watched();
        let matched = metrics.replication.as_ref().and_then(|all| *all.get(&number)?);
        matched.is_some() && matched >= metrics.local_committed
    }

    /// Whether the member has confirmed a heartbeat lately. Only a leader knows.
    pub fn is_followed_by(&self, number: NodeNumber) -> bool {
        let metrics = self.metrics.borrow_watched();
        let confirmed = metrics.heartbeat.as_ref().and_then(|all| *all.get(&number)?);
        number == metrics.id || confirmed.is_some_and(|at| at.elapsed() < self.peers.election_timeout * 3)
    }

    /// To the node named, or else to any that can take over. Gives the name of the new leader.
    pub async fn hand_over(self: &Arc<Self>, to: Option<&str>) -> Result<String, String> {
        let Ok(Some((number, name))) = timeout(CATCH_UP_TIME, self.successor(to)).await else {
            let whom = to.map_or("no other node is".to_owned(), |to| format!("{to:?} is not"));
            return Err(format!("{whom} a voter that is in reach, up to date and able to take over"));
        };
        // In a task of its own, since it must not be left half done.
        let this = Arc::clone(self);
        match self.tasks.spawn(async move { this.transfer(number).await }).await {
            Ok(true) => Ok(name),
            _ => Err(format!("{name} did not take over in time, so the nodes elect a leader anew")),
        }
    }

    /// Waits until a voter can take over. `None`: none that would do is in reach, or the lead is lost.
    async fn successor(&self, wanted: Option<&str>) -> Option<(NodeNumber, String)> {
        let mut metrics = self.metrics.clone();
        while self.is_leading() {
            let members = self.peers.members();
            let mut candidates = members.all_voters();
            candidates.retain(|&number| self.peers.runs(number, &members));
            candidates.retain(|number| wanted.is_none_or(|name| name == members.nodes[number].name));
            let can_lead = |number: &&NodeNumber| {
                members.voters.iter().all(|set| set.contains(number)) && self.has_caught_up(**number)
            };
            match candidates.iter().find(can_lead) {
                Some(number) => return Some((*number, members.nodes[number].name.clone())),
                None if candidates.is_empty() => return None,
                None => metrics.changed().await.ok()?,
            }
        }
        None
    }

    /// Before a stop, so that the others need not wait for a time-out.
    pub async fn resign(self: &Arc<Self>) {
        if self.is_leading() && self.peers.members().all_voters().len() > 1 {
            match self.hand_over(None).await {
                Ok(leader) => info!("handed the lead to Controller {leader}"),
                Err(cause) => warn!("this Controller stops without handing over the lead: {cause}"),
            }
        }
    }

    async fn transfer(&self, to: NodeNumber) -> bool {
        let Some(vote) = self.ready_under.lock().take() else { return false };
        let _ = self.raft.trigger().transfer_leader(to).await;
        let mut roles = self.raft.server_metrics();
        let succession = roles.wait_until(|metrics| metrics.vote != vote && metrics.vote.committed);
        if let Ok(Ok(metrics)) = timeout(self.peers.election_timeout, succession).await {
            return metrics.current_leader == Some(to);
        }
        // openraft would stay a leader that does nothing, and never stand again. A vote in a later term ends that.
        let last_log_id = self.raft.data_metrics().borrow_watched().last_log;
        let vote = Vote::new(vote.leader_id.term + 1, NOBODY);
        if self.term() < vote.leader_id.term {
            let _ = self.raft.vote(VoteRequest { vote, last_log_id, leadership_transfer: true }).await;
        }
        false
    }
}

//! Changing the members while the group serves.
//!
//! An admin says which names belong to the group. The leader then sees to it that the store which runs under each
//! name is a voter: a new store is added as a learner, and once it has caught up it takes the old one's place.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, Precondition};
use tokio::time::timeout;
use tracing::{info, warn};

use super::leadership::Leadership;
use super::node::{DECISION_TIME, Undecided};
use super::peer_list::is_node;
use super::raft::format::{LogId, Member, NodeNumber, random_id};
use super::raft::message::NodeReport;
use super::raft::recovery;

type Change = ChangeMembers<NodeNumber, Member>;

impl Leadership {
    /// Never returns.
    pub async fn keep_members_current(&self) {
        let mut news = self.peers.news.subscribe();
        loop {
            let _ = timeout(self.peers.election_timeout / 2, news.changed()).await;
            let _turn = self.member_turn.lock().await;
            self.survive_the_other_of_two().await;
            while self.is_leading()
                && let since = self.members_since()
                && let Some((change, outcome)) = self.next_change()
                && self.commit(since, change).await.is_ok()
            {
                info!("{outcome}");
            }
        }
    }

    /// As a learner, which needs no store yet.
    pub async fn add_member(&self, name: &str, address: &str) -> Result<(), String> {
        if !is_node(name, address) {
            return Err(format!("{name:?} at {address:?} is not an id and a host:port"));
        }
        let _turn = self.member_turn.lock().await;
        let (since, members) = (self.members_since(), self.peers.members());
        let mut known = self.peers.member_addresses().into_iter().chain(self.peers.list.addresses.clone());
        if let Some((other, at)) = known.find(|(other, at)| (other == name) != (at == address)) {
            return Err(format!(
                "the leader knows {other} at {at}: correct its peer list, or remove that node first"
            ));
        }
        if !members.named(name).is_empty() {
            return Ok(());
        }
        let store = random_id();
        let member = Member { name: name.into(), address: address.into(), store };
        self.commit(since, Change::AddNodes([(store, member)].into())).await
    }

    /// `name` is not the leader's.
    pub async fn remove_member(&self, name: &str) -> Result<(), String> {
        let _turn = self.member_turn.lock().await;
        let (since, members) = (self.members_since(), self.peers.members());
        let leaving = members.named(name);
        if leaving.is_empty() {
            return Err(format!("{name:?} is not a member"));
        }
        let staying: BTreeSet<_> = members.all_voters().difference(&leaving).copied().collect();
        // Each is asked, since one that has just died would still count as in touch.
        let is_running = async |&number| {
            number == self.peers.store.number() || self.peers.runs_now(number, &members).await
        };
        let running = join_all(staying.iter().map(is_running)).await.into_iter().filter(|&runs| runs).count();
        if running <= staying.len() / 2 {
            return Err(format!(
                "without {name}, only {running} of {} voters would be in reach",
                staying.len()
            ));
        }
        let learners: BTreeSet<_> = leaving.difference(&members.all_voters()).copied().collect();
        self.commit(
            since,
            Change::Batch(vec![Change::RemoveNodes(learners), Change::ReplaceAllVoters(staying)]),
        )
        .await
    }

    /// The next step towards one voter for each name, and the line that tells of it.
    fn next_change(&self) -> Option<(Change, String)> {
        let members = self.peers.members();
        if let [_, wanted] = &members.voters[..] {
            return Some((
                Change::ReplaceAllVoters(wanted.clone()),
                "finished a change of the voters".into(),
            ));
        }
        let voters = members.all_voters();
        self.peers.member_addresses().into_iter().find_map(|(name, address)| {
            let (report, named) = (self.peers.working(&name)?, members.named(&name));
            let NodeReport { number, store, .. } = report;
            let obsolete: BTreeSet<_> =
                named.difference(&voters).copied().filter(|&other| other != number).collect();
            match members.nodes.get(&number) {
                None if !report.has_history || report.group_id == self.peers.store.group_id() => {
                    let outcome = format!("Controller {name} has joined as a learner, with store {store}");
                    let learner = Change::AddNodes([(number, Member { name, address, store })].into());
                    Some((Change::Batch(vec![Change::RemoveNodes(obsolete), learner]), outcome))
                }
                Some(member) if member.store != store || member.name != name => None,
                Some(_) if !obsolete.is_empty() => Some((
                    Change::RemoveNodes(obsolete),
                    format!("dropped a store that Controller {name} has left"),
                )),
                Some(_) if !voters.contains(&number) && self.has_caught_up(number) => {
                    let voters = voters.difference(&named).copied().chain([number]).collect();
                    Some((
                        Change::ReplaceAllVoters(voters),
                        format!("Controller {name} has caught up, and votes"),
                    ))
                }
                _ => None,
            }
        })
    }

    /// A group of two has no majority once a disk is lost. But every majority was both, so the survivor has it all.
    async fn survive_the_other_of_two(&self) {
        let (since, members, own) = (self.members_since(), self.peers.members(), self.peers.store.number());
        if !members.voters.iter().all(|set| set.len() <= 2 && set.contains(&own)) {
            return;
        }
        let is_lost = |number: &NodeNumber| {
            let report = members.nodes.get(number).and_then(|member| self.peers.working(&member.name));
            report.is_some_and(|report| report.number != *number && !report.has_history)
        };
        if members.all_voters().iter().any(is_lost)
            && recovery::go_on_alone(&self.raft, &self.peers, since).await.is_ok()
        {
            warn!(
                "the other Controller of two has lost its store, so this one is the only voter until it is refilled"
            );
        }
    }

    fn members_since(&self) -> Option<LogId> {
        *self.metrics.borrow_watched().membership_config.log_id()
    }

    /// Fails if the members are not those of the entry `since`.
    async fn commit(&self, since: Option<LogId>, change: Change) -> Result<(), String> {
        let unchanged = Precondition::LastMembershipLogId { last_membership_log_id: since };
        let committed = timeout(DECISION_TIME, async {
            let entry = self.raft.change_membership_if(change, false, [unchanged]).await?.log_id;
            // The next step is planned from the metrics, which lag.
            let mut metrics = self.metrics.clone();
            let _ = metrics.wait_until(|metrics| *metrics.membership_config.log_id() >= Some(entry)).await;
            Ok::<_, super::Failure>(())
        });
        let outcome = committed.await.map_err(|_| Undecided::TimedOut.to_string())?;
        outcome.map_err(|error| format!("Raft did not take the change: {error}"))
    }
}

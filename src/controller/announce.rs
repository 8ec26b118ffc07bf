//! Telling the log and the brokers what has been decided.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::node::Node;
use super::raft::Transport;
use super::rules::{
    BrokerAnswer, BrokerId, BrokerRole, Command, Decision, Election, Findings, Rejection, ReplicaGroup,
};
use super::{protocol, tasks};
use crate::util::{listed, throttled};

/// For a master that runs to step down, before its successor is told.
const STEP_DOWN_TIME: Duration = Duration::from_secs(1);

pub fn decision(
    node: &Node,
    name: &str,
    command: &Command,
    before: Option<&ReplicaGroup>,
    decision: &Decision,
    sender: &str,
) {
    match (command, &decision.verdict, &decision.group) {
        (Command::Elect(election), _, Some(group)) => {
            let death =
                before.and_then(|before| node.watches.lock().get(name)?.death(before, &decision.findings));
            let cause = match (election, death) {
                (Election::Controller, Some(death)) => format!("{sender} lost the master, since {death}"),
                (Election::Admin { .. }, _) => format!("the admin at {sender} named it"),
                _ => format!("{sender} asked for an election"),
            };
            self::election(node, name, group, decision, &cause);
            if decision.verdict.is_ok() {
                notify(node, group, before.and_then(|before| before.master), &decision.findings);
            }
        }
        (Command::Rebuild { .. }, _, Some(group)) => {
            let outline = |group: &ReplicaGroup| (group.master, group.master_epoch, group.in_sync.len());
            match group.master_address() {
                Some(address) if before.map(outline) != Some(outline(group)) => (node.election_log)(format!(
                    "rebuilt {name:?} from its brokers: {address:?} is the master in epoch {}, and admits its slaves anew",
                    group.master_epoch
                )),
                _ => throttled!(
                    INFO,
                    "the brokers of {name:?} have shown the replicas {}",
                    listed(group.replicas.keys())
                ),
            }
        }
        (Command::AlterInSync { members, .. }, Ok(()), _) => {
            throttled!(INFO, "the replicas of {name:?} that are in sync are now {}", listed(members));
        }
        (Command::Clean { ids, .. }, Ok(()), Some(_)) => {
            throttled!(INFO, "{sender} cleaned the replicas {} of {name:?}", listed(ids))
        }
        (Command::Clean { .. }, Ok(()), None) => {
            throttled!(INFO, "{sender} cleaned the broker group {name:?}")
        }
        _ => {}
    }
}

fn election(node: &Node, name: &str, group: &ReplicaGroup, decision: &Decision, cause: &str) {
    let (epoch, mut elections) = (group.master_epoch, *node.elections.lock());
    match &decision.verdict {
        Ok(()) => {
            let address = group.master_address().unwrap_or_default();
            let behind = group.master.and_then(|winner| decision.findings.bytes_behind(winner));
            let loss = behind
                .map(|bytes| format!(". It was at least {bytes} bytes behind, and those messages are lost"));
            (node.election_log)(format!(
                "elected {address:?} master of {name:?} in epoch {epoch}: {cause}{}",
                loss.unwrap_or_default()
            ));
            elections.elected += 1;
        }
        Err(Rejection::MasterStillExists(..)) => elections.kept += 1,
        Err(Rejection::MasterNotAvailable) => {
            (node.election_log)(format!(
                "{name:?} has no master in epoch {epoch}: {cause}, and no live replica is in sync"
            ));
            elections.failed += 1;
        }
        Err(rejection @ (Rejection::NoCandidate | Rejection::Unfit(..) | Rejection::InDoubt)) => {
            throttled!(WARN, "in {name:?}, {cause}. {rejection}");
            elections.failed += 1;
        }
        Err(_) => {}
    }
    *node.elections.lock() = elections;
}

/// A master whose slave leaves goes on acknowledging alone, so one that runs is told first.
fn notify(node: &Node, group: &ReplicaGroup, deposed: Option<BrokerId>, findings: &Findings) {
    if !node.config.current().notify_broker_role_changed {
        return;
    }
    let deposed = deposed.filter(|&id| Some(id) != group.master && findings.of(id).is_heard());
    let (brokers, group, findings) = (Arc::clone(&node.inquiries.brokers), group.clone(), findings.clone());
    tasks::spawn(async move {
        if let Some(replica) = deposed.and_then(|id| group.replicas.get(&id)) {
            let _ =
                timeout(STEP_DOWN_TIME, brokers.call(&replica.address, protocol::role_notice(&group))).await;
        }
        for &id in group.replicas.keys() {
            if findings.of(id).is_heard()
                || !matches!(findings.of(id).answer, None | Some((BrokerAnswer::Gone, _)))
            {
                tell(&brokers, &group, id);
            }
        }
    });
}

/// Tells a replica again if its last answer was in a role that is not its own. It may be unable to poll.
pub fn correct_role(node: &Node, group: &ReplicaGroup, id: BrokerId, findings: &Findings) {
    let is_mistaken = match findings.of(id).role() {
        Some(BrokerRole::Master { .. }) => group.master.is_some_and(|master| master != id),
        Some(BrokerRole::Slave { .. }) => group.master == Some(id),
        _ => false,
    };
    let may_tell = node.config.current().notify_broker_role_changed && group.replicas.contains_key(&id);
    if is_mistaken && may_tell && !group.is_in_doubt(findings) {
        tell(&node.inquiries.brokers, group, id);
    }
}

fn tell(brokers: &Arc<dyn Transport>, group: &ReplicaGroup, id: BrokerId) {
    let (brokers, address, notice) =
        (Arc::clone(brokers), group.replicas[&id].address.clone(), protocol::role_notice(group));
    tasks::spawn(async move {
        if let Err(error) = brokers.send_oneway(&address, notice).await {
            throttled!(WARN, "cannot tell a broker of its new role: {error}");
        }
    });
}

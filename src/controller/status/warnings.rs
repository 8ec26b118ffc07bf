//! What is wrong, in words for an operator.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Role, Status};
use crate::controller::founding;
use crate::controller::node::Node;
use crate::controller::raft::Contact;
use crate::controller::raft::format::Members;
use crate::controller::rules::Trouble;
use crate::wire::state::Problem;

const STUCK_AFTER: Duration = Duration::from_secs(10);
/// It goes into each answer to a probe.
const MAX_OBJECTION_CHARS: usize = 300;

fn warning(kind: &str, subject: &str, message: impl Into<String>, advice: &str) -> Problem {
    Problem {
        kind: kind.into(),
        subject: subject.into(),
        message: message.into(),
        advice: format!("{advice}."),
    }
}

/// Those of one kind stand together.
pub fn all(
    node: &Node,
    status: &Status,
    contacts: &BTreeMap<String, Contact>,
    troubles: &[(String, Trouble)],
) -> Vec<Problem> {
    if let Some(cause) = node.leadership.tasks.failure() {
        let advice = "Mend the disk, or empty the directory if the store is damaged, and restart the process";
        return vec![warning(
            "controller_stopped",
            &status.id,
            format!("the Controller has stopped: {cause}"),
            advice,
        )];
    }
    let mut warnings = of_this_node(node, status, contacts);
    warnings.extend(of_members(status, contacts));
    warnings.extend(troubles.iter().map(|(name, trouble)| of_group(name, trouble)));
    warnings.sort_by(|one, other| one.kind.cmp(&other.kind));
    warnings
}

pub fn of_progress(node: &Node) -> Option<&'static str> {
    if node.view.liveness.lock().last_tick().elapsed() > STUCK_AFTER {
        return Some("the Controller's thread is stuck");
    }
    // An operator whose disks are slow raises the election time-out.
    let patience = STUCK_AFTER.max(node.peers.election_timeout);
    (node.peers.store.writing_since()?.elapsed() > patience).then_some("the Controller's disk is stuck")
}

/// What the leader alone notices of the nodes that it reaches. Its report tells the others.
pub fn complaints(node: &Node) -> BTreeMap<String, String> {
    if !node.leadership.is_leading() {
        return BTreeMap::new();
    }
    let voters = node.peers.members().all_voters();
    let complaint = |(name, contact): (String, Contact)| {
        let number = contact.report()?.number;
        let complaint = match &contact.objection {
            Some(objection) => format!("refuses the leader's messages: {objection:.MAX_OBJECTION_CHARS$}"),
            None if !voters.contains(&number) || node.leadership.is_followed_by(number) => return None,
            None => "does not confirm the leader's messages".into(),
        };
        Some((name, complaint))
    };
    node.peers.contacts().into_iter().filter_map(complaint).collect()
}

/// What is wrong with a node that is in reach. `complaint` is the leader's.
pub fn problem(
    node: &Node,
    members: &Members,
    name: &str,
    contact: &Contact,
    role: Role,
    complaint: Option<&String>,
) -> Option<String> {
    let (report, own_name) = (contact.report()?, &node.peers.list.own_name);
    if let Some(cause) = &report.failure {
        Some(format!("has stopped: {cause}"))
    } else if !node.peers.may_share_a_group(report) {
        Some("has a store of another group: empty the directories of the group that has no leader".into())
    } else if complaint.is_some() {
        complaint.cloned()
    } else if role == Role::Learner {
        (name != own_name && !members.nodes.is_empty()).then(|| "does not vote yet".into())
    } else {
        let mut missed = report.out_of_reach.iter().filter(|other| node.peers.is_in_touch(other));
        missed.next().map(|other| format!("can be called, but cannot call {other}"))
    }
}

fn of_this_node(node: &Node, status: &Status, contacts: &BTreeMap<String, Contact>) -> Vec<Problem> {
    let mut warnings = Vec::new();
    let mut warn = |kind, message: &str, advice| warnings.push(warning(kind, &status.id, message, advice));
    let leaders_report = status.leader.as_ref().and_then(|leader| contacts.get(leader)?.report());
    if leaders_report.is_some_and(|report| !report.members.contains_key(&status.id)) {
        let message = "this Controller is not a member of its group";
        warn("controller_not_voting", message, "Add it with `waypost controller add`, or stop it");
    } else if !node.peers.store.has_history()
        && let Err(obstacle) = founding::founders(&node.peers)
    {
        let message =
            format!("this Controller has an empty store, and waits for a leader to take it in: {obstacle}");
        warn("controller_not_voting", &message, "Start the other nodes, with the same peer list");
    } else if !status.votes() {
        warn(
            "controller_not_voting",
            "this Controller does not vote yet",
            "Wait until the leader has filled its store",
        );
    }
    if let Some(message) = of_progress(node) {
        warn("controller_stuck", message, "Check the disk and the load of its host");
    }
    if status.leader.is_none() {
        let message = "the Controller has no leader with a majority, so no master can be replaced";
        warn("controller_no_leader", message, "Start a majority of the nodes, and let them reach each other");
    }
    if let Some(address) = node.peers.list.misleading_address(node.has_remote_callers.load(Relaxed)) {
        let message =
            format!("the Controller's peer list advertises {address}, which other hosts cannot dial");
        warn("controller_peer_list", &message, "List the addresses at which brokers reach the nodes");
    }
    warnings
}

/// An operator often sees only the leader's warnings, so these speak for every node.
fn of_members(status: &Status, contacts: &BTreeMap<String, Contact>) -> Vec<Problem> {
    let (members, mut warnings) =
        (Vec::from_iter(status.nodes.iter().map(|node| node.id.clone())), Vec::new());
    for node in &status.nodes {
        let name = &node.id;
        let mut warn = |kind, message: String, advice| warnings.push(warning(kind, name, message, advice));
        if let Some(problem) = &node.problem {
            warn(
                "controller_peer",
                format!("Controller {name} {problem}"),
                "Check that node's log, and its network",
            );
        }
        let Some(report) = contacts.get(name).and_then(Contact::report) else { continue };
        if report.list != members {
            let (list, members) = (report.list.join(", "), members.join(", "));
            let message =
                format!("Controller {name} was started with the list {list}, but the members are {members}");
            warn("controller_peer_list", message, "Restart it with a list of the members");
        }
        if report.holds_elections {
            let message = format!(
                "electMasterMaxRetryCount is 0 on Controller {name}, so as leader it replaces no dead master"
            );
            warn("controller_elections_held", message, "Set it back to 3 when the work is done");
        }
    }
    warnings
}

fn of_group(name: &str, trouble: &Trouble) -> Problem {
    let (kind, message, advice) = match trouble {
        Trouble::InDoubt => (
            "controller_behind_brokers",
            format!(
                "the Controller's state of {name:?} may be behind the brokers, and no master has confirmed it"
            ),
            "Start all brokers of the group. If one is lost for good, name the master with `waypost controller elect`",
        ),
        Trouble::NoMaster => (
            "controller_no_master",
            format!("{name:?} has no live master"),
            "Start a replica that is in sync",
        ),
        Trouble::MasterUnheard => (
            "controller_master_unheard",
            format!("the master of {name:?} runs, but no Controller gets its heartbeats"),
            "Check its controllerAddr, and the network from it to the Controllers",
        ),
        Trouble::SetOfOne => (
            "controller_no_successor",
            format!("{name:?} could not fail over: the master alone is in sync"),
            "Start a slave, or let it catch up",
        ),
        Trouble::SuccessorUnheard => (
            "controller_no_successor",
            format!("{name:?} could not fail over: no Controller hears a slave that is in sync"),
            "Check the slaves, and the network from them to the Controllers",
        ),
        Trouble::MasterOutOfReach(cause) => (
            "controller_master_out_of_reach",
            format!(
                "the leader cannot ask the master of {name:?}, and so cannot tell its death from a lost connection: {cause}"
            ),
            "Let the Controllers reach the address that the broker has registered",
        ),
    };
    warning(kind, name, message, advice)
}

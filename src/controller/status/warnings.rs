//! What is wrong, in words for an operator.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Role, Status};
use crate::controller::founding;
use crate::controller::node::Node;
use crate::controller::raft::Contact;
use crate::controller::raft::format::Members;
use crate::util::warning_about;

const STUCK_AFTER: Duration = Duration::from_secs(10);

pub fn of_progress(node: &Node) -> Option<String> {
    if node.view.liveness.lock().last_tick().elapsed() > STUCK_AFTER {
        return Some("the Controller's thread is stuck".into());
    }
    // An operator whose disks are slow raises the election time-out.
    let patience = STUCK_AFTER.max(node.peers.election_timeout);
    (node.peers.store.writing_since()?.elapsed() > patience).then(|| "the Controller's disk is stuck".into())
}

/// What is wrong with a node that is in reach.
pub fn problem(node: &Node, members: &Members, name: &str, contact: &Contact, role: Role) -> Option<String> {
    let Some(report) = contact.report() else { return Some("runs an earlier release".into()) };
    let (store, is_leading) = (&node.peers.store, node.leadership.is_leading());
    let is_member =
        members.nodes.get(&report.number).is_some_and(|member| [0, report.store].contains(&member.store));
    let is_foreign = match (store.group_id(), report.group_id) {
        (Some(own), Some(theirs)) => own != theirs,
        _ => store.has_history() && report.has_history && !is_member,
    };
    if let Some(cause) = &report.failure {
        Some(format!("has stopped: {cause}"))
    } else if is_foreign {
        Some("has a store of another group: find out which group has the brokers' state before you empty either".into())
    } else if let Some(objection) = contact.objection.as_ref().filter(|_| is_leading) {
        Some(format!("refuses the leader's messages: {objection}"))
    } else if role == Role::Learner {
        (name != node.peers.list.own_name && !members.nodes.is_empty()).then(|| "does not vote yet".into())
    } else {
        (is_leading && !node.leadership.is_followed_by(report.number))
            .then(|| "does not confirm the leader's messages".into())
    }
}

/// An operator often sees only the leader's warnings, so these speak for every node.
pub fn of_settings(status: &Status, contacts: &BTreeMap<String, Contact>) -> Vec<String> {
    let (members, mut warnings) =
        (Vec::from_iter(status.nodes.iter().map(|node| node.id.clone())), Vec::new());
    for (name, report) in members.iter().filter_map(|name| Some((name, contacts.get(name)?.report()?))) {
        if report.list != members {
            warnings.push(format!(
                "Controller {name} was started with the list {:?}, but the members are {members:?}",
                report.list
            ));
        }
        if report.holds_elections {
            warnings.push(format!(
                "electMasterMaxRetryCount is 0 on Controller {name}, so as leader it replaces no dead master"
            ));
        }
    }
    warnings
}

pub fn of_group(node: &Node, status: &Status, is_left_out: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    if is_left_out {
        warnings.push(
            "this Controller is not a member of its group: add it with `waypost controller add`, or stop it"
                .into(),
        );
    } else if !node.peers.store.has_history()
        && let Err(obstacle) = founding::founders(&node.peers)
    {
        warnings.push(format!(
            "this Controller has an empty store, and waits for a leader to take it in: {obstacle}"
        ));
    } else if !status.votes() {
        warnings.push("this Controller does not vote yet".into());
    }
    warnings.extend(of_progress(node));
    if status.leader.is_none() {
        warnings.push("the Controller has no leader with a majority, so no master can be replaced".into());
    }
    for other in &status.nodes {
        warnings.extend(other.problem.as_ref().map(|problem| format!("Controller {} {problem}", other.id)));
    }
    if let Some(address) = node.peers.list.misleading_address(node.has_remote_callers.load(Relaxed)) {
        warnings
            .push(format!("the Controller's peer list advertises {address}, which other hosts cannot dial"));
    }
    for (names, trouble) in [
        (
            &status.groups_behind_brokers,
            "the Controller's state is behind the brokers, so name the master with `waypost controller elect`",
        ),
        (&status.groups_without_master, "there is no live master"),
        (&status.groups_with_set_of_one, "the master alone is in sync, so it cannot be replaced"),
    ] {
        warnings.extend(warning_about(names, trouble));
    }
    warnings
}

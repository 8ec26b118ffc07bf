//! What a node can tell an operator: for the status page, the metrics, the log and `waypost controller`.

mod monitor;
pub(super) mod troubles;
mod warnings;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tracing::info;

pub use self::monitor::Monitor;
pub(super) use self::monitor::log_elections_of_others;
pub(super) use self::warnings::complaints;
use super::node::{Elections, Node, Undecided};
use super::raft::Contact;
use super::rules::{BrokerId, Findings, ReplicaGroup, Trouble};
use super::{peer_calls, shared_view};
use crate::util::throttled;
use crate::wire::state::Problem;

const LOG_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub id: String,
    pub leader: Option<String>,
    pub term: u64,
    pub stopped: bool,
    pub elections: Elections,
    /// On this node, or on the leader.
    pub elections_held: bool,
    pub nodes: Vec<NodeStatus>,
    /// These three are by broker name. The first includes groups whose master shows no sign of life.
    pub groups_without_master: Vec<String>,
    pub groups_with_set_of_one: Vec<String>,
    pub groups_behind_brokers: Vec<String>,
    #[serde(default)]
    pub problems: Vec<Problem>,
    /// The same, as text.
    pub warnings: Vec<String>,
}

impl Status {
    fn votes(&self) -> bool {
        self.nodes.iter().any(|node| node.id == self.id && node.role != Role::Learner)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub id: String,
    pub address: String,
    pub role: Role,
    pub reachable: bool,
    /// How many entries its log is shorter than the longest.
    pub lag: Option<u64>,
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Leader,
    Follower,
    Learner,
}

/// For `waypost controller status`.
#[derive(Serialize, Deserialize)]
pub struct Overview {
    #[serde(flatten)]
    pub status: Status,
    /// Only the leader tells.
    pub groups: Option<Vec<GroupStatus>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    pub name: String,
    pub cluster: String,
    pub master: Option<BrokerId>,
    pub master_epoch: i32,
    pub replicas: Vec<ReplicaStatus>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaStatus {
    pub id: BrokerId,
    pub address: String,
    pub in_sync: bool,
    /// The nodes that get its heartbeats.
    pub heard_by: Vec<String>,
    /// The last that it has told.
    #[serde(default)]
    pub epoch: Option<i32>,
    #[serde(default)]
    pub max_offset: Option<i64>,
}

/// Any thread may ask, so it works while the node's own thread hangs.
pub fn status(node: &Node) -> Status {
    let (leader, failure, own_name) =
        (node.leadership.leader(), node.leadership.tasks.failure(), &node.peers.list.own_name);
    let mut contacts = node.peers.contacts();
    contacts.entry(own_name.clone()).or_default().answer = Some(peer_calls::report(node));
    let leaders_report = leader.as_ref().and_then(|leader| contacts.get(leader)?.report());
    // Without a leader, the state may be an old one.
    let troubles = if leader.is_some() { troubles::all(node) } else { Vec::new() };
    let groups_with = |wanted: Trouble| {
        Vec::from_iter(
            troubles.iter().filter(|(_, trouble)| *trouble == wanted).map(|(name, _)| name.clone()),
        )
    };
    let elections = *node.elections.lock();
    let mut status = Status {
        id: own_name.clone(),
        term: node.leadership.term(),
        stopped: failure.is_some(),
        elections,
        elections_held: node.holds_elections() || leaders_report.is_some_and(|report| report.holds_elections),
        nodes: nodes(node, &contacts, leader.as_deref()),
        groups_without_master: groups_with(Trouble::NoMaster),
        groups_with_set_of_one: groups_with(Trouble::SetOfOne),
        groups_behind_brokers: groups_with(Trouble::InDoubt),
        problems: Vec::new(),
        warnings: Vec::new(),
        leader: leader.clone(),
    };
    status.problems = warnings::all(node, &status, &contacts, &troubles);
    status.warnings =
        status.problems.iter().map(|problem| format!("{}. {}", problem.message, problem.advice)).collect();
    status
}

fn nodes(node: &Node, contacts: &BTreeMap<String, Contact>, leader: Option<&str>) -> Vec<NodeStatus> {
    let (members, addresses) = (node.peers.members(), node.peers.group_addresses());
    let length = |name: &String| {
        Some(contacts.get(name)?.answer.as_ref()?.last.map_or(0, |last| last.index.saturating_add(1)))
    };
    let longest = addresses.keys().filter_map(length).max().unwrap_or(0);
    let complaints = leader
        .and_then(|leader| Some(contacts.get(leader)?.report()?.complaints.clone()))
        .unwrap_or_default();
    let describe = |(name, address): (String, String)| {
        let contact = contacts.get(&name).cloned().unwrap_or_default();
        let reachable = contact.error.is_none() && node.peers.is_in_touch(&name);
        let runs = |number: &u64| contact.report().is_none_or(|report| report.number == *number);
        let role = match members.named(&name).intersection(&members.all_voters()).any(runs) {
            _ if leader == Some(&name) => Role::Leader,
            true => Role::Follower,
            false => Role::Learner,
        };
        let problem = match contact.error.as_deref() {
            _ if reachable => warnings::problem(node, &members, &name, &contact, role, complaints.get(&name)),
            error => Some(format!("is out of reach: {}", error.unwrap_or("it has not answered lately"))),
        };
        let lag = length(&name).map(|length| longest - length);
        NodeStatus { id: name, address, role, reachable, lag, problem }
    };
    addresses.into_iter().map(describe).collect()
}

/// Only the leader answers.
pub async fn groups(node: &Node) -> Result<Vec<GroupStatus>, Undecided> {
    node.confirm_reading().await?;
    let groups = node.state.borrow().groups.clone();
    let clusters = shared_view::clusters(&groups);
    let evidence = node.view.gather(&clusters, &clusters).await;
    let findings = |name: &str, group: &ReplicaGroup| {
        node.conditions(name, Some(group), &evidence, Instant::now()).findings
    };
    Ok(groups.iter().map(|(name, group)| describe(name, group, &findings(name, group))).collect())
}

fn describe(name: &str, group: &ReplicaGroup, findings: &Findings) -> GroupStatus {
    let replicas = group.replicas.iter().map(|(&id, replica)| ReplicaStatus {
        id,
        address: replica.address.clone(),
        in_sync: group.in_sync.contains(&id),
        heard_by: findings.of(id).heard_by.clone(),
        epoch: findings.of(id).rank().map(|rank| rank.epoch),
        max_offset: findings.of(id).rank().map(|rank| rank.max_offset),
    });
    GroupStatus {
        replicas: replicas.collect(),
        name: name.to_owned(),
        cluster: group.cluster.clone(),
        master: group.master,
        master_epoch: group.master_epoch,
    }
}

/// Logs each new leader, and each warning that lasts.
pub async fn log_changes(node: &Node) {
    let (mut last_leader, mut earlier) = (None, BTreeMap::new());
    while tracing::enabled!(tracing::Level::WARN) {
        sleep(LOG_INTERVAL).await;
        let Status { id, leader, term, stopped, warnings, .. } = status(node);
        let leader = leader.map(|leader| match leader == id {
            true => format!("this Controller leads in term {term}"),
            false => format!("Controller {leader} leads"),
        });
        if let Some(line) = leader.as_ref().filter(|_| leader != last_leader) {
            info!("{line}");
        }
        last_leader = leader;
        let count = |warning: String| {
            let times_seen: u64 = earlier.get(&warning).map_or(1, |times| times + 1);
            if times_seen == 2 && !stopped {
                throttled!(WARN, "{warning}");
            }
            (warning, times_seen)
        };
        earlier = warnings.into_iter().map(count).collect();
    }
}

//! A Controller's view of its group, for a terminal.

use crate::cli::table::{cell, table};
use crate::controller::status::{GroupStatus, NodeStatus, Overview, ReplicaStatus, Role};

pub(super) fn overview(Overview { status, groups }: &Overview) -> String {
    let mut text = format!("As {} sees it, in term {}:\n\n", cell(&status.id), status.term);
    text += &table(["NODE", "ADDRESS", "ROLE", "REACH", "LAG"], status.nodes.iter().map(node));
    if let Some(groups) = groups {
        let rows = groups.iter().flat_map(|group| group.replicas.iter().map(|each| replica(group, each)));
        text += "\n";
        text += &table(
            ["BROKER", "EPOCH", "ID", "ADDRESS", "ROLE", "IN SYNC", "HEARD BY", "ITS EPOCH", "OFFSET"],
            rows,
        );
    }
    text += "\n";
    for warning in &status.warnings {
        // A warning quotes names already, so only what a terminal would obey is left to remove.
        text += &format!("warning: {}\n", warning.replace(char::is_control, " "));
    }
    text
}

fn node(node: &NodeStatus) -> [String; 5] {
    let role = match node.role {
        Role::Leader => "leader",
        Role::Follower => "follower",
        Role::Learner => "learner",
    };
    let lag = node.lag.map(|lag| lag.to_string()).unwrap_or_default();
    [&node.id, &node.address, role, yes_or_no(node.reachable), &lag].map(cell)
}

fn replica(group: &GroupStatus, replica: &ReplicaStatus) -> [String; 9] {
    let role = if group.master == Some(replica.id) { "master" } else { "slave" };
    let (epoch, id, hearers) =
        (group.master_epoch.to_string(), replica.id.to_string(), replica.heard_by.join(","));
    let [own_epoch, offset] = [replica.epoch.map(i64::from), replica.max_offset]
        .map(|told| told.map(|number| number.to_string()).unwrap_or_default());
    [
        &group.name,
        &epoch,
        &id,
        &replica.address,
        role,
        yes_or_no(replica.in_sync),
        &hearers,
        &own_epoch,
        &offset,
    ]
    .map(cell)
}

fn yes_or_no(holds: bool) -> &'static str {
    if holds { "yes" } else { "no" }
}

//! What the status page shows, as JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::routes::Group;
use crate::server::health;
use crate::server::name_server::NameServer;
use crate::server::problems::problems;
use crate::wire::body::MASTER_ID;
use crate::wire::state::{Condition, Drain, DrainChanges, GroupLoss, Problem};

/// Of more problems of one kind, `warnings` only counts the rest.
const MAX_WARNINGS_OF_KIND: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    version: &'static str,
    uptime_seconds: u64,
    ready: bool,
    problems: Vec<Problem>,
    warnings: Vec<String>,
    connections: usize,
    topics: usize,
    /// Differs whenever a route may have changed, as long as the server runs.
    generation: u64,
    controller_only: bool,
    groups: Vec<GroupReport>,
    /// By broker name. A drained group need not be registered.
    drains: BTreeMap<String, Drain>,
    drain_changes: DrainChanges,
    lost_groups: BTreeMap<String, GroupLoss>,
    #[cfg(feature = "controller")]
    #[serde(skip_serializing_if = "Option::is_none")]
    controller: Option<crate::controller::Status>,
    #[cfg(feature = "controller")]
    #[serde(skip_serializing_if = "Option::is_none")]
    controller_groups: Option<Vec<crate::controller::status::GroupStatus>>,
}

#[derive(Serialize)]
struct GroupReport {
    name: String,
    clusters: Vec<String>,
    zone: Option<String>,
    brokers: Vec<BrokerReport>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BrokerReport {
    id: i64,
    address: String,
    role: Role,
    condition: Condition,
    /// Both are `None` for a lent broker.
    heartbeat_age_millis: Option<u128>,
    heartbeat_timeout_millis: Option<u128>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Role {
    Master,
    ActingMaster,
    Slave,
}

pub fn status(server: &NameServer, topics: usize) -> Status {
    let (groups, problems) = (server.routes.view().groups(), problems(server));
    Status {
        version: env!("CARGO_PKG_VERSION"),
        uptime_seconds: server.lifecycle.time_open().as_secs(),
        ready: health::readiness(server).is_ok(),
        warnings: warnings(&problems),
        problems,
        connections: server.seats.taken.used(),
        topics,
        generation: server.routes.view().generation(),
        controller_only: server.config.current().controller_only,
        groups: groups.iter().map(|group| describe(group, server)).collect(),
        drains: server.drains.list(),
        drain_changes: server.held_drains.changes(),
        lost_groups: server.history.losses(),
        #[cfg(feature = "controller")]
        controller: server.controller.as_ref().map(|monitor| monitor.status()),
        #[cfg(feature = "controller")]
        controller_groups: server.controller.as_ref().map(|monitor| monitor.groups()),
    }
}

pub fn changes(server: &NameServer) -> impl Serialize {
    BTreeMap::from([("changes", server.events.newest_first())])
}

fn warnings(problems: &[Problem]) -> Vec<String> {
    let mut warnings = Vec::new();
    for of_kind in problems.chunk_by(|one, next| one.kind == next.kind) {
        warnings.extend(of_kind.iter().take(MAX_WARNINGS_OF_KIND).map(|problem| problem.message.clone()));
        if let more @ 1.. = of_kind.len().saturating_sub(MAX_WARNINGS_OF_KIND) {
            warnings.push(format!("and {more} more of the kind {}", of_kind[0].kind));
        }
    }
    warnings
}

fn describe(group: &Group, server: &NameServer) -> GroupReport {
    let has_stand_in = server.config.current().support_acting_master && group.with_acting_master().is_some();
    let brokers = group.data.broker_addrs.iter().enumerate().map(|(rank, (&id, address))| {
        let lease = server.leases.of_member(group, address).filter(|lease| !lease.is_lent());
        let role = match (id, rank) {
            (MASTER_ID, _) => Role::Master,
            (_, 0) if has_stand_in => Role::ActingMaster,
            _ => Role::Slave,
        };
        BrokerReport {
            id,
            address: address.clone(),
            role,
            condition: server.condition(group, address),
            heartbeat_age_millis: lease
                .as_ref()
                .map(|lease| lease.silence(server.lifecycle.uptime()).as_millis()),
            heartbeat_timeout_millis: lease.map(|lease| lease.timeout.as_millis()),
        }
    });
    GroupReport {
        name: group.name().to_owned(),
        clusters: group.clusters.iter().cloned().collect(),
        zone: group.data.zone_name.clone(),
        brokers: brokers.collect(),
    }
}

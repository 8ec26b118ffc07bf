//! What the status page shows, as JSON.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::context::HttpContext;
use super::health;
use crate::routes::{Drain, Group};
use crate::server::journal::JournalEntry;
use crate::wire::body::MASTER_ID;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    version: &'static str,
    uptime_seconds: u64,
    ready: bool,
    warnings: Vec<String>,
    connections: usize,
    topics: usize,
    groups: Vec<GroupStatus>,
    /// By broker name. A drained group need not be registered.
    drains: BTreeMap<String, Drain>,
    #[cfg(feature = "controller")]
    #[serde(skip_serializing_if = "Option::is_none")]
    controller: Option<crate::controller::Status>,
}

#[derive(Serialize)]
struct GroupStatus {
    name: String,
    clusters: Vec<String>,
    zone: Option<String>,
    brokers: Vec<BrokerStatus>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BrokerStatus {
    id: i64,
    address: String,
    role: Role,
    /// Both are `None` for a broker that a warm start copied and that has not registered yet.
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

#[derive(Serialize)]
pub struct Changes {
    changes: VecDeque<JournalEntry>,
}

pub fn status(context: &HttpContext, topics: usize) -> Status {
    let (groups, readiness) = (context.source.routes.view().groups(), health::readiness(context));
    let problems = groups.iter().filter_map(|group| group.name_clash());
    #[cfg(feature = "controller")]
    let controller = context.controller.as_ref().map(|monitor| monitor.status());
    #[cfg(feature = "controller")]
    let problems = problems.chain(controller.iter().flat_map(|status| status.warnings.clone()));
    Status {
        version: env!("CARGO_PKG_VERSION"),
        uptime_seconds: context.lifecycle.uptime().as_secs(),
        ready: readiness.is_ok(),
        warnings: readiness.err().into_iter().chain(problems).collect(),
        connections: context.budgets.connections.used(),
        topics,
        groups: groups.iter().map(|group| describe(group, context)).collect(),
        drains: context.drains.list(),
        #[cfg(feature = "controller")]
        controller,
    }
}

pub fn changes(context: &HttpContext) -> Changes {
    Changes { changes: context.journal.newest_first() }
}

fn describe(group: &Group, context: &HttpContext) -> GroupStatus {
    let has_stand_in = context.config.current().support_acting_master && group.with_acting_master().is_some();
    let brokers = group.data.broker_addrs.iter().enumerate().map(|(rank, (&id, address))| {
        let lease = group.clusters.iter().find_map(|cluster| context.leases.get(cluster, address));
        let role = match (id, rank) {
            (MASTER_ID, _) => Role::Master,
            (_, 0) if has_stand_in => Role::ActingMaster,
            _ => Role::Slave,
        };
        BrokerStatus {
            id,
            address: address.clone(),
            role,
            heartbeat_age_millis: lease
                .as_ref()
                .map(|lease| lease.silence(context.lifecycle.uptime()).as_millis()),
            heartbeat_timeout_millis: lease.map(|lease| lease.timeout.as_millis()),
        }
    });
    GroupStatus {
        name: group.name().to_owned(),
        clusters: group.clusters.iter().cloned().collect(),
        zone: group.data.zone_name.clone(),
        brokers: brokers.collect(),
    }
}

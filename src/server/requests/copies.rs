//! What another server's warm start asks for.

use std::sync::Arc;

use super::handler::Call;
use crate::net::remoting::MAX_REPLY_BYTES;
use crate::net::reply::{Body, Outcome, Reply};
use crate::routes::{COPY_LIFETIME, CopiedMember, Group};
use crate::server::name_server::NameServer;
use crate::server::pool::Work;
use crate::server::shared_bodies::BodyKey;
use crate::wire::body::DataVersion;
use crate::wire::state::{GroupState, MemberState, ServerState};

/// Room for a reply's header.
const HEADER_BYTES: usize = 1024;

pub async fn state(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let mut drain_changes = server.held_drains.changes();
    if !call.is_from_admin(server) {
        drain_changes.values_mut().for_each(|change| change.by = None);
    }
    let encode = |server: &NameServer| {
        let state = ServerState {
            started_unix_millis: server.lifecycle.started_unix_millis,
            is_filling: server.lifecycle.is_filling(&server.config.current()),
            groups: server.routes.view().groups().iter().map(|group| describe(group, server)).collect(),
            lost_groups: server.history.losses(),
            drains: server.drains.list(),
            drain_changes,
        };
        serde_json::to_vec(&state).expect("keys are strings and numbers")
    };
    Ok(Reply::success().body(Body::Own(server.blocking(Work::List, encode).await)))
}

pub async fn routes(server: &Arc<NameServer>, _: &mut Call) -> Outcome {
    if !server.config.current().enable_all_topic_list {
        return Err(Reply::error("disable"));
    }
    let version = server.routes.view().generation();
    let encode = |server: &NameServer| server.routes.view().pack(&server.config.current()).encode();
    match server.shared_body(Work::List, BodyKey::AllRoutes, version, encode).await {
        Body::Shared(body) if body.as_ref().len() + HEADER_BYTES > MAX_REPLY_BYTES => {
            Err(Reply::error("the routes are too many for one reply"))
        }
        body => Ok(Reply::success().body(body)),
    }
}

fn describe(group: &Group, server: &NameServer) -> GroupState {
    let member = |(&id, address): (&i64, &String)| Some((id, member_state(group, id, address, server)?));
    GroupState {
        members: group.data.broker_addrs.iter().filter_map(member).collect(),
        data: group.data.clone(),
        clusters: group.clusters.clone(),
        filter_servers: group.filter_servers.clone(),
    }
}

fn member_state(group: &Group, id: i64, address: &str, server: &NameServer) -> Option<MemberState> {
    let condition = server.condition(group, address);
    if let Some(&CopiedMember { state_version, expires }) = group.copied.get(&id) {
        let age = (server.lifecycle.uptime() + COPY_LIFETIME).saturating_sub(expires);
        return Some(MemberState {
            state_version,
            counter: 0,
            copy_age_millis: Some(age.as_millis() as u64),
            condition,
        });
    }
    let lease = server.leases.of_member(group, address).filter(|lease| lease.broker_name == group.name())?;
    let DataVersion { state_version, counter, .. } = lease.data_version;
    Some(MemberState { state_version, counter, copy_age_millis: None, condition })
}

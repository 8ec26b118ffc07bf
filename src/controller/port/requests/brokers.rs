//! The requests of brokers.

use std::cmp::Reverse;
use std::time::Duration;

use super::{execute, parse_body};
use crate::controller::port::{Port, Sender};
use crate::controller::protocol::body::SyncStateSet;
use crate::controller::rules::{Command, Group, Heartbeat, Identity, Rank};
use crate::net::IncomingRequest;
use crate::net::reply::{Outcome, Reply};
use crate::util::throttled;
use crate::wire::code::controller::response::INVALID_REQUEST;
use crate::wire::code::response::SUCCESS;

const SET_BYTES_MAX: usize = 16 << 10;

pub async fn heartbeat(port: &Port, request: &IncomingRequest<'_>, sender: &Sender) -> Outcome {
    let (beat, Port { node, .. }) = (parse_heartbeat(request)?, port);
    let Identity { cluster, name, id } = &beat.broker;
    let has_it = |group: &Group| group.cluster == *cluster && group.replicas.contains_key(id);
    // To refuse a replica would make it seem dead.
    let is_replica = node.state.borrow().groups.get(name).is_some_and(has_it);
    let limit = if is_replica { usize::MAX } else { node.config.current().max_brokers };
    node.view.hear(beat, sender.connection, limit).map_err(|refusal| {
        throttled!(WARN, "the Controller ignored a heartbeat from {}: {refusal}", request.peer);
        Reply::new(refusal.code(), refusal)
    })?;
    Ok(Reply::new(SUCCESS, "Heart beat success"))
}

fn parse_heartbeat(request: &IncomingRequest) -> Result<Heartbeat, Reply> {
    let (cluster, name) = (request.name("clusterName")?.to_owned(), request.name("brokerName")?.to_owned());
    let fields = request.fields();
    let no_id = || Reply::new(INVALID_REQUEST, "Heart beat with empty brokerId");
    let timeout =
        fields.number::<i64>("heartbeatTimeoutMills")?.map(|millis| millis.clamp(0, i32::MAX.into()));
    Ok(Heartbeat {
        broker: Identity { cluster, name, id: fields.number("brokerId")?.ok_or_else(no_id)? },
        rank: Rank {
            epoch: fields.number("epoch")?.unwrap_or(-1),
            max_offset: fields.number("maxOffset")?.unwrap_or(-1),
            priority: Reverse(fields.number("electionPriority")?.unwrap_or(i32::MAX)),
        },
        timeout: timeout.map_or(Heartbeat::DEFAULT_TIMEOUT, |millis| Duration::from_millis(millis as u64)),
    })
}

pub async fn next_id(port: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    execute(port, request, Command::NextId { cluster: request.name("clusterName")?.to_owned() }).await
}

pub async fn apply_id(port: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let command = Command::ApplyId {
        cluster: request.name("clusterName")?.to_owned(),
        id: request.fields().require_number("appliedBrokerId")?,
        check_code: request.name("registerCheckCode")?.to_owned(),
    };
    execute(port, request, command).await
}

pub async fn register(port: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let command = Command::Register {
        cluster: request.name("clusterName")?.to_owned(),
        id: request.fields().require_number("brokerId")?,
        address: request.name("brokerAddress")?.to_owned(),
    };
    execute(port, request, command).await
}

pub async fn replica_info(port: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    execute(port, request, Command::Describe).await
}

pub async fn alter_sync_state_set(port: &Port, request: &IncomingRequest<'_>, _: &Sender) -> Outcome {
    let SyncStateSet { sync_state_set, sync_state_set_epoch } = parse_body(&request.body, SET_BYTES_MAX)?;
    let command = Command::AlterInSync {
        master: request.fields().require_number("masterBrokerId")?,
        master_epoch: request.fields().require_number("masterEpoch")?,
        members: sync_state_set,
        in_sync_epoch: sync_state_set_epoch,
    };
    execute(port, request, command).await
}

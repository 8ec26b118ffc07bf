//! The requests of brokers.

use std::cmp::Reverse;

use super::{execute, parse_body};
use crate::controller::port::{Port, Sender};
use crate::controller::protocol::body::SyncStateSet;
use crate::controller::rules::{Command, Heartbeat, Identity, Rank};
use crate::net::IncomingRequest;
use crate::net::reply::{Outcome, Reply};
use crate::util::throttled;
use crate::wire::code::controller::response::INVALID_REQUEST;
use crate::wire::code::response::SUCCESS;

const MAX_SET_BYTES: usize = 16 << 10;

pub async fn heartbeat(port: &Port, request: &IncomingRequest<'_>, sender: &Sender) -> Outcome {
    let ((broker, heartbeat), Port { node, .. }) = (parse_heartbeat(request)?, port);
    node.view.hear(broker, heartbeat, sender.connection, node.config.current().max_brokers).map_err(
        |rejection| {
            throttled!(WARN, "the Controller ignored a heartbeat from {}: {rejection}", request.peer);
            Reply::new(rejection.code(), rejection)
        },
    )?;
    Ok(Reply::new(SUCCESS, "Heart beat success"))
}

fn parse_heartbeat(request: &IncomingRequest) -> Result<(Identity, Heartbeat), Reply> {
    let (cluster, name) = (request.name("clusterName")?.to_owned(), request.name("brokerName")?.to_owned());
    let fields = request.fields();
    let no_id = || Reply::new(INVALID_REQUEST, "Heart beat with empty brokerId");
    let broker = Identity { cluster, name, id: fields.number("brokerId")?.ok_or_else(no_id)? };
    let (absent, timeout) = (Heartbeat::default(), fields.number::<i64>("heartbeatTimeoutMills")?);
    let heartbeat = Heartbeat {
        rank: Rank {
            epoch: fields.number("epoch")?.unwrap_or(absent.rank.epoch),
            max_offset: fields.number("maxOffset")?.unwrap_or(absent.rank.max_offset),
            priority: fields.number("electionPriority")?.map_or(absent.rank.priority, Reverse),
        },
        confirm_offset: fields.number("confirmOffset")?.unwrap_or(absent.confirm_offset),
        address: fields
            .get("brokerAddr")
            .map(|_| request.name("brokerAddr"))
            .transpose()?
            .unwrap_or_default()
            .to_owned(),
        timeout_millis: timeout
            .map_or(absent.timeout_millis, |millis| millis.clamp(0, i32::MAX.into()) as u64),
        age_millis: 0,
    };
    Ok((broker, heartbeat))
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
    let SyncStateSet { sync_state_set, sync_state_set_epoch } = parse_body(&request.body, MAX_SET_BYTES)?;
    let command = Command::AlterInSync {
        master: request.fields().require_number("masterBrokerId")?,
        master_epoch: request.fields().require_number("masterEpoch")?,
        members: sync_state_set,
        in_sync_epoch: sync_state_set_epoch,
    };
    execute(port, request, command).await
}

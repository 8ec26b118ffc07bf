//! Every request that the Controller's port serves.

mod admin;
mod brokers;
mod nodes;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;

use self::Handler::{Always, UnlessBusy};
use super::{Port, Sender};
use crate::controller::node::Undecided;
use crate::controller::protocol;
use crate::controller::rules::Command;
use crate::net::Access::{Admin, Anyone, Broker, ByHeader, ControllerPeer};
use crate::net::reply::{Outcome, Reply};
use crate::net::table::requests;
use crate::net::{Access, IncomingRequest};
use crate::wire::code::controller::response::NOT_LEADER;
use crate::wire::code::response::SYSTEM_BUSY;
use crate::wire::json;

/// Makes a [`BoxedFn`] of an `async fn(&Port, &IncomingRequest, &Sender) -> Outcome`.
macro_rules! boxed {
    ($handler:path) => {
        |port, request, sender| Box::pin($handler(port, request, sender))
    };
}

requests! {
    Handler;
    RAFT_MESSAGE             = 23000, ControllerPeer, Always(boxed!(nodes::message));
    GET_CONTROLLER_STATUS    = 23010, Anyone,         UnlessBusy(boxed!(nodes::overview));
    TRANSFER_LEADER          = 23011, Admin,          UnlessBusy(boxed!(nodes::transfer_leader));
    ADD_CONTROLLER           = 23012, Admin,          UnlessBusy(boxed!(nodes::add));
    REMOVE_CONTROLLER        = 23013, Admin,          UnlessBusy(boxed!(nodes::remove));
    BROKER_HEARTBEAT         = 904,   Broker,         Always(boxed!(brokers::heartbeat));
    ALTER_SYNC_STATE_SET     = 1001,  Broker,         UnlessBusy(boxed!(brokers::alter_sync_state_set));
    ELECT_MASTER             = 1002,  ByHeader(admin::who_may_elect), UnlessBusy(boxed!(admin::elect_master));
    REGISTER_BROKER          = 1003,  Broker,         UnlessBusy(boxed!(brokers::register));
    GET_REPLICA_INFO         = 1004,  Anyone,         UnlessBusy(boxed!(brokers::replica_info));
    GET_METADATA_INFO        = 1005,  Anyone,         Always(boxed!(nodes::metadata));
    GET_SYNC_STATE_DATA      = 1006,  Anyone,         UnlessBusy(boxed!(admin::sync_state_data));
    UPDATE_CONTROLLER_CONFIG = 1009,  Admin,          UnlessBusy(boxed!(admin::update_settings));
    GET_CONTROLLER_CONFIG    = 1010,  Admin,          UnlessBusy(boxed!(admin::settings));
    CLEAN_BROKER_DATA        = 1011,  Admin,          UnlessBusy(boxed!(admin::clean_broker_data));
    GET_NEXT_BROKER_ID       = 1012,  Anyone,         UnlessBusy(boxed!(brokers::next_id));
    APPLY_BROKER_ID          = 1013,  Broker,         UnlessBusy(boxed!(brokers::apply_id));
}

type BoxedFn = for<'a> fn(&'a Port, &'a IncomingRequest<'static>, &'a Sender) -> BoxFuture<'a, Outcome>;

pub enum Handler {
    /// It runs under any load, since refusing it could cause a fail-over.
    Always(BoxedFn),
    /// It gets code 2 while the port holds more than `maxBufferedBytes`.
    UnlessBusy(BoxedFn),
}

pub async fn answer(port: &Port, request: &IncomingRequest<'static>, sender: &Sender) -> Outcome {
    let row = REQUESTS.row(request.header.code)?;
    let allowed = authorize(port, row.access, request).await;
    if matches!(row.access, Broker) {
        port.authorizer.refused_by_controller.note(request, &allowed);
    }
    allowed?;
    tracing::trace!("{} sent {}", request.peer, row.name);
    match &row.handler {
        UnlessBusy(_) if port.is_overfull() => Err(Reply::new(SYSTEM_BUSY, "maxBufferedBytes is reached")),
        Always(handler) | UnlessBusy(handler) => handler(port, request, sender).await,
    }
}

/// A signature over a long request is checked away from the thread that runs Raft.
async fn authorize(port: &Port, access: Access, request: &IncomingRequest<'static>) -> Result<(), Reply> {
    let settings = Arc::clone(&port.node.config.current());
    if matches!(access, ControllerPeer) || !request.is_slow_to_verify(&settings) {
        return port.authorizer.check(access, request, &settings);
    }
    let (authorizer, request) = (Arc::clone(&port.authorizer), request.clone());
    tokio::task::spawn_blocking(move || authorizer.check(access, &request, &settings))
        .await
        .map_err(Reply::error)?
}

/// Runs a command on the broker group that the request names.
async fn execute(port: &Port, request: &IncomingRequest<'_>, command: Command) -> Outcome {
    let name = request.name("brokerName")?;
    Ok(protocol::reply_to(name, &command, &port.node.execute(name, &command, request.peer).await?))
}

/// Bodies are parsed on the thread that runs Raft, where a long one would hold up its heartbeats.
fn parse_body<T: DeserializeOwned>(body: &[u8], bytes_max: usize) -> Result<T, Reply> {
    if body.len() > bytes_max {
        return Err(Reply::error(format_args!(
            "the body has {} bytes, and this request takes at most {bytes_max}",
            body.len()
        )));
    }
    json::parse(body)
        .map_err(|error| Reply::error(format_args!("the body cannot be read: {}", json::describe(&error))))
}

impl From<Undecided> for Reply {
    fn from(cause: Undecided) -> Self {
        match cause {
            Undecided::NotLeader => Self::new(NOT_LEADER, cause),
            Undecided::TimedOut | Undecided::TooLarge => Self::error(cause),
        }
    }
}

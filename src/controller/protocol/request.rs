//! From a frame to what it asks for.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::body::SyncStateSet;
use crate::config::Settings;
use crate::controller::rules::{BrokerId, Command, Election, Heartbeat, Identity, Rank};
use crate::net::access::{Access, name_field};
use crate::net::reply::Reply;
use crate::wire::code::controller::request::*;
use crate::wire::code::controller::response::{INVALID_CLEAN_BROKER_METADATA, INVALID_REQUEST};
use crate::wire::code::request::BROKER_HEARTBEAT;
use crate::wire::{Fields, Header, json};

/// Stands for no broker in an election request.
const NO_BROKER: BrokerId = -1;
/// Bodies are parsed on the thread that runs Raft, where a long one would hold up its heartbeats.
const NAMES_BYTES_MAX: usize = 256 << 10;
const SET_BYTES_MAX: usize = 16 << 10;

pub enum Request {
    Heartbeat(Heartbeat),
    Metadata,
    Command { name: String, command: Command },
    DescribeGroups(BTreeSet<String>),
    GetSettings,
    UpdateSettings(Vec<u8>),
}

impl Request {
    /// `peer` is the socket's, never a PROXY header's.
    pub fn admit(header: &Header, body: &[u8], peer: IpAddr, settings: &Settings) -> Result<Self, Reply> {
        access(header).map_or(Ok(()), |access| access.check(header.code, peer, settings))?;
        let fields = &header.fields;
        let text = |field| name_field(fields, field, settings).map(ToString::to_string);
        let command = match header.code {
            GET_METADATA_INFO => return Ok(Self::Metadata),
            BROKER_HEARTBEAT => return heartbeat(fields, text("clusterName")?, text("brokerName")?),
            GET_SYNC_STATE_DATA => return broker_names(body),
            GET_CONTROLLER_CONFIG => return Ok(Self::GetSettings),
            UPDATE_CONTROLLER_CONFIG => return Ok(Self::UpdateSettings(body.to_vec())),

            GET_NEXT_BROKER_ID => Command::NextId { cluster: text("clusterName")? },
            APPLY_BROKER_ID => Command::ApplyId {
                cluster: text("clusterName")?,
                id: fields.require_number("appliedBrokerId")?,
                check_code: text("registerCheckCode")?,
            },
            REGISTER_BROKER => Command::Register {
                cluster: text("clusterName")?,
                id: fields.require_number("brokerId")?,
                address: text("brokerAddress")?,
            },
            GET_REPLICA_INFO => Command::Describe,
            ELECT_MASTER => Command::Elect(Election {
                broker: fields.number("brokerId")?.filter(|&id| id != NO_BROKER),
                designated: is_designated(fields),
            }),
            ALTER_SYNC_STATE_SET => {
                let SyncStateSet { sync_state_set, sync_state_set_epoch } = parse_body(body, SET_BYTES_MAX)?;
                Command::AlterInSync {
                    master: fields.require_number("masterBrokerId")?,
                    master_epoch: fields.require_number("masterEpoch")?,
                    members: sync_state_set,
                    in_sync_epoch: sync_state_set_epoch,
                }
            }
            CLEAN_BROKER_DATA => Command::Clean {
                ids: ids_to_clean(fields)?,
                even_if_alive: fields.switch("isCleanLivingBroker") == Some(true),
            },
            unknown => return Err(Reply::unsupported(unknown)),
        };
        Ok(Self::Command { name: text("brokerName")?, command })
    }
}

/// `None`: anyone may ask.
fn access(header: &Header) -> Option<Access> {
    match header.code {
        BROKER_HEARTBEAT | APPLY_BROKER_ID | REGISTER_BROKER | ALTER_SYNC_STATE_SET => Some(Access::Broker),
        ELECT_MASTER if !is_designated(&header.fields) => Some(Access::BrokerOrAdmin),
        ELECT_MASTER | CLEAN_BROKER_DATA | UPDATE_CONTROLLER_CONFIG | GET_CONTROLLER_CONFIG => {
            Some(Access::Admin)
        }
        _ => None,
    }
}

fn is_designated(fields: &Fields) -> bool {
    fields.switch("designateElect") == Some(true)
}

fn heartbeat(fields: &Fields, cluster: String, name: String) -> Result<Request, Reply> {
    let no_id = || Reply::new(INVALID_REQUEST, "Heart beat with empty brokerId");
    let timeout =
        fields.number::<i64>("heartbeatTimeoutMills")?.map(|millis| millis.clamp(0, i32::MAX.into()));
    Ok(Request::Heartbeat(Heartbeat {
        broker: Identity { cluster, name, id: fields.number("brokerId")?.ok_or_else(no_id)? },
        rank: Rank {
            epoch: fields.number("epoch")?.unwrap_or(-1),
            max_offset: fields.number("maxOffset")?.unwrap_or(-1),
            priority: Reverse(fields.number("electionPriority")?.unwrap_or(i32::MAX)),
        },
        timeout: timeout.map_or(Heartbeat::DEFAULT_TIMEOUT, |millis| Duration::from_millis(millis as u64)),
    }))
}

fn broker_names(body: &[u8]) -> Result<Request, Reply> {
    let names: BTreeSet<String> = parse_body(body, NAMES_BYTES_MAX)?;
    if names.is_empty() {
        return Err(Reply::error("the body names no broker group"));
    }
    Ok(Request::DescribeGroups(names))
}

fn ids_to_clean(fields: &Fields) -> Result<BTreeSet<BrokerId>, Reply> {
    let list = fields.get("brokerControllerIdsToClean").map_or("", |list| list.trim());
    list.split_terminator(';').map(|id| id.trim().parse()).collect::<Result<_, _>>().map_err(|_| {
        let remark = "Please set the option <brokerControllerIdsToClean> according to the format, as in 1;2";
        Reply::new(INVALID_CLEAN_BROKER_METADATA, remark)
    })
}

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

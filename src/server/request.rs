//! From a header to the task that it asks for, sorted by the thread that does it.

use std::time::Duration;

use bytes::Bytes;

use super::reply::Reply;
use crate::config::Settings;
use crate::kv::KvError;
pub(crate) use crate::net::name_field;
use crate::net::{Access, Peer};
use crate::routes::{Broker, PermEdit, Refusal, TopicFilter};
use crate::wire::body::QueueData;
use crate::wire::code::request::*;
use crate::wire::registration::{BodyError, is_compressed};
use crate::wire::{Fields, Header};

pub const ZONE_NAME: &str = "__ZONE_NAME";
pub const ZONE_MODE: &str = "__ZONE_MODE";
/// Marks a look-up that `clusterTest` sent on, so that it is not sent round in a circle.
pub const FORWARDED: &str = "__FORWARDED";

pub enum Task {
    Upload(Upload),
    Change(Change),
    Report(Report),
    Save(Save),
    Forward(Forward),
}

/// A body for a decoder.
pub enum Upload {
    Registration(Box<RegistrationUpload>),
    Topic { topic: String, body: Bytes },
}

pub struct RegistrationUpload {
    pub broker: Broker,
    pub version: i32,
    pub checksum: Option<i32>,
    pub body: Bytes,
    /// The writer has found that the body's digest is not enough.
    pub must_parse: bool,
}

/// A small change for the writer.
pub enum Change {
    Unregister { cluster: String, name: String, address: String },
    Disconnect,
    RegisterTopic { topic: String, entries: Vec<QueueData> },
    DeleteTopic { topic: String, cluster: Option<String> },
    EditPerm { name: String, edit: PermEdit },
}

/// A question for the reporter.
pub enum Report {
    Clusters,
    MemberGroup { cluster: String, name: String },
    Topics(TopicFilter),
    SystemTopics,
    KvValue { namespace: String, key: String },
    KvNamespace(String),
    Settings,
}

/// A write for the keeper.
pub enum Save {
    PutKv {
        namespace: String,
        key: String,
        value: String,
    },
    DeleteKv {
        namespace: String,
        key: String,
    },
    Settings(Bytes),
    /// Goes on to the writer once it is on disk.
    Drain {
        name: String,
        edit: PermEdit,
    },
}

/// A look-up that missed under `clusterTest`, for the dialer.
pub struct Forward {
    pub topic: String,
    pub zone: Option<String>,
}

impl Task {
    pub fn is_question(&self) -> bool {
        matches!(self, Self::Report(_) | Self::Forward(_))
    }

    /// Reads any request but a look-up or a heartbeat, which a worker answers by itself.
    pub fn parse(header: &Header, body: Bytes, settings: &Settings) -> Result<Self, Reply> {
        let fields = &header.fields;
        let name = |field| name_field(fields, field, settings.max_name_length).map(ToString::to_string);
        let topics = |enabled, filter| {
            if enabled { Ok(Self::Report(Report::Topics(filter))) } else { Err(Reply::error("disable")) }
        };
        let edit_perm = |edit| {
            name("brokerName").map(|name| {
                if settings.hold_wiped_write_perm {
                    Self::Save(Save::Drain { name, edit })
                } else {
                    Self::Change(Change::EditPerm { name, edit })
                }
            })
        };

        Ok(match header.code {
            REGISTER_BROKER
                if fields.switch("compressed") == Some(true) && !body.is_empty() && !is_compressed(&body) =>
            {
                return Err(BodyError::NotCompressed.into());
            }
            REGISTER_BROKER => Self::Upload(Upload::Registration(Box::new(RegistrationUpload {
                broker: parse_broker(fields)?,
                version: header.version,
                checksum: fields.number("bodyCrc32")?.filter(|&sum| sum != 0),
                body,
                must_parse: false,
            }))),
            UNREGISTER_BROKER => {
                fields.require_number::<i64>("brokerId")?;
                let (cluster, name, address) =
                    (name("clusterName")?, name("brokerName")?, name("brokerAddr")?);
                Self::Change(Change::Unregister { cluster, name, address })
            }
            REGISTER_TOPIC_IN_NAMESRV => Self::Upload(Upload::Topic { topic: name("topic")?, body }),
            DELETE_TOPIC_IN_NAMESRV => Self::Change(Change::DeleteTopic {
                topic: name("topic")?,
                cluster: match fields.get("clusterName") {
                    Some(cluster) if !cluster.is_empty() => Some(name("clusterName")?),
                    _ => None,
                },
            }),
            WIPE_WRITE_PERM_OF_BROKER => edit_perm(PermEdit::WipeWrite)?,
            ADD_WRITE_PERM_OF_BROKER => edit_perm(PermEdit::AddWrite)?,

            GET_BROKER_CLUSTER_INFO => Self::Report(Report::Clusters),
            GET_BROKER_MEMBER_GROUP => {
                Self::Report(Report::MemberGroup { cluster: name("clusterName")?, name: name("brokerName")? })
            }
            GET_SYSTEM_TOPIC_LIST_FROM_NS => Self::Report(Report::SystemTopics),
            GET_ALL_TOPIC_LIST_FROM_NAMESERVER => topics(settings.enable_all_topic_list, TopicFilter::All)?,
            GET_TOPICS_BY_CLUSTER => {
                topics(settings.enable_topic_list, TopicFilter::InCluster(name("cluster")?))?
            }
            GET_UNIT_TOPIC_LIST => topics(settings.enable_topic_list, TopicFilter::Unit)?,
            GET_HAS_UNIT_SUB_TOPIC_LIST => {
                topics(settings.enable_topic_list, TopicFilter::WithUnitSubscription)?
            }
            GET_HAS_UNIT_SUB_UNUNIT_TOPIC_LIST => {
                topics(settings.enable_topic_list, TopicFilter::WithUnitSubscriptionOnly)?
            }

            PUT_KV_CONFIG | DELETE_KV_CONFIG if fields.get("namespace").and(fields.get("key")).is_none() => {
                return Err(Reply::error("namespace or key is null"));
            }
            PUT_KV_CONFIG => {
                let value = fields.require("value")?.to_string();
                Self::Save(Save::PutKv { namespace: name("namespace")?, key: name("key")?, value })
            }
            DELETE_KV_CONFIG => {
                Self::Save(Save::DeleteKv { namespace: name("namespace")?, key: name("key")? })
            }
            GET_KV_CONFIG => {
                Self::Report(Report::KvValue { namespace: name("namespace")?, key: name("key")? })
            }
            GET_KVLIST_BY_NAMESPACE => Self::Report(Report::KvNamespace(name("namespace")?)),
            UPDATE_NAMESRV_CONFIG => Self::Save(Save::Settings(body)),
            GET_NAMESRV_CONFIG => Self::Report(Report::Settings),

            unknown => return Err(Reply::unsupported(unknown)),
        })
    }
}

fn optional(fields: &Fields, field: &str) -> Option<String> {
    fields.get(field).map(ToString::to_string)
}

fn parse_broker(fields: &Fields) -> Result<Broker, Reply> {
    Ok(Broker {
        cluster: fields.require("clusterName")?.to_string(),
        name: fields.require("brokerName")?.to_string(),
        id: fields.require_number("brokerId")?,
        address: fields.require("brokerAddr")?.to_string(),
        ha_address: optional(fields, "haServerAddr"),
        zone: optional(fields, ZONE_NAME),
        enable_acting_master: fields.switch("enableActingMaster"),
        heartbeat_timeout: fields.number("heartbeatTimeoutMillis")?.map(Duration::from_millis),
    })
}

/// Holds a request against the allow lists.
pub fn authorize(header: &Header, peer: Peer, settings: &Settings) -> Result<(), Reply> {
    let access = match header.code {
        REGISTER_BROKER | UNREGISTER_BROKER | QUERY_DATA_VERSION | BROKER_HEARTBEAT => Access::Broker,
        PUT_KV_CONFIG
        | DELETE_KV_CONFIG
        | DELETE_TOPIC_IN_NAMESRV
        | WIPE_WRITE_PERM_OF_BROKER
        | ADD_WRITE_PERM_OF_BROKER
        | UPDATE_NAMESRV_CONFIG
        | GET_NAMESRV_CONFIG => Access::Admin,
        REGISTER_TOPIC_IN_NAMESRV => Access::BrokerOrAdmin,
        _ => return Ok(()),
    };
    access.check(header, peer, settings)
}

impl From<BodyError> for Reply {
    fn from(error: BodyError) -> Self {
        Self::error(format_args!("Failed to decode RegisterBrokerBody: {error}"))
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Self::error(refusal)
    }
}

impl From<KvError> for Reply {
    fn from(error: KvError) -> Self {
        Self::error(error)
    }
}

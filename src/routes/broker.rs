//! What a broker says of itself when it registers, and what it is told.

use std::time::Duration;

use super::{ConnectionId, Sender};

/// The header of a registration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Broker {
    pub cluster: String,
    pub name: String,
    pub id: i64,
    pub address: String,
    pub ha_address: Option<String>,
    pub zone: Option<String>,
    /// `None` marks a 4.x broker, which never stands in for its master.
    pub enable_acting_master: Option<bool>,
    pub heartbeat_timeout: Option<Duration>,
}

/// The connection that a request came on, and the time at which it is applied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub connection: ConnectionId,
    /// Without one, the broker is never asked.
    pub sender: Option<Sender>,
    /// The connection closed while the request waited its turn.
    pub closed: bool,
    pub now: Duration,
}

/// The reply to a registration: a slave learns where its master is.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Accepted {
    pub master_address: Option<String>,
    pub master_ha_address: Option<String>,
}

/// Why a registration changed nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A broker's first registration has exactly one topic, so it is taken for an incremental one.
    #[error("register broker failed")]
    SingleTopic,
    /// A name or an address is longer than `maxNameLength`.
    #[error("{0} is longer than maxNameLength")]
    NameTooLong(&'static str),
    /// The table would hold more than `maxTopics` topics.
    #[error("the route table is full: see maxTopics")]
    TooManyTopics,
    /// The table would hold more than `maxBrokers` brokers.
    #[error("the broker table is full: see maxBrokers")]
    TooManyBrokers,
    /// The table would hold more than `maxTopicGroupPairs` pairs of a topic and a group that has it.
    #[error("the route table is full: see maxTopicGroupPairs")]
    TooManyPairs,
    /// The groups would have more than `maxQueueConfigs` distinct queue configs.
    #[error("too many distinct queue counts: see maxQueueConfigs")]
    TooManyQueueConfigs,
    /// The distinct queue configs that a group has and those that it announces are more than 16,384 together.
    #[error("too many distinct queue counts in one group: those held and those sent may come to 16384")]
    TooManyQueueConfigsInGroup,
    /// Static topics would map more than `maxQueueMappings` queues.
    #[error("static topics map too many queues: see maxQueueMappings")]
    TooManyMappings,
}

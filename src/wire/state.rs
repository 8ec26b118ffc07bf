//! What one Waypost tells another, and the command line, beyond the stock protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::body::BrokerData;

/// The reply to `GET_SERVER_STATE`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerState {
    pub started_unix_millis: u64,
    /// It started cold, and brokers may not have had time to register.
    pub is_filling: bool,
    pub groups: Vec<GroupState>,
    pub lost_groups: BTreeMap<String, GroupLoss>,
    pub drains: BTreeMap<String, Drain>,
    pub drain_changes: DrainChanges,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupState {
    pub data: BrokerData,
    pub clusters: BTreeSet<String>,
    pub filter_servers: BTreeMap<String, Vec<String>>,
    /// By broker id.
    pub members: BTreeMap<i64, MemberState>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberState {
    pub state_version: i64,
    /// Of its data version.
    pub counter: i64,
    /// If the server has it only on loan: the time since any server was known to have its registration.
    pub copy_age_millis: Option<u64>,
    #[serde(default)]
    pub condition: Condition,
}

/// What a server makes of a broker that has a lease.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    #[default]
    Healthy,
    /// Its connection has closed, and it has not registered since. It is in the routes.
    Disconnected,
    /// It is in the routes although it is silent, since the server does not hear others either.
    Silent,
    /// It is silent, and left out of the routes that can do without it.
    Hidden,
    /// It is in the routes on the word of a peer, or of the server's last run.
    Lent,
}

impl Condition {
    pub const ALL: [Self; 5] = [Self::Healthy, Self::Disconnected, Self::Silent, Self::Hidden, Self::Lent];

    pub fn name(self) -> &'static str {
        ["healthy", "disconnected", "silent", "hidden", "lent"][self as usize]
    }
}

/// How a group's last broker left.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupLoss {
    pub address: String,
    pub unix_millis: u64,
    pub reason: String,
    /// It did not unregister.
    pub is_fault: bool,
}

impl fmt::Display for GroupLoss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "its last broker {:?} left: {}", self.address, self.reason)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Drain {
    /// As upstream: a registration may undo it.
    Wiped,
    /// Every topic that the group registers is made read-only.
    Held,
}

/// The last change of each group's held drain, by broker name.
pub type DrainChanges = BTreeMap<String, DrainChange>;

/// Release 0.1.0 kept neither sender nor time, so both may be unknown.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainChange {
    pub held: bool,
    pub by: Option<String>,
    pub unix_millis: Option<u64>,
}

/// In the reply to `EXPLAIN_TOPIC`: the first few of its groups that have a hidden broker, one on each line.
pub const HIDDEN_GROUPS_FIELD: &str = "hiddenGroups";

/// One item of the reply to `EXPLAIN_TOPIC`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastEvent {
    pub unix_millis: u64,
    pub message: String,
}

/// One item of the reply to `GET_PROBLEMS`.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    /// A name in snake case that never changes.
    pub kind: String,
    /// The broker group or the Controller node that it concerns. Empty for the server itself.
    pub subject: String,
    pub message: String,
    /// What to do.
    pub advice: String,
}

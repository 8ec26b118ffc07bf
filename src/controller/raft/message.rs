//! What peers say to each other: JSON bodies in remoting frames, on the port that brokers use.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::format::{Ballot, GroupId, NodeNumber, Position, Record, SnapshotHeader, StoreId};

/// The first four are for whatever runs under a name. The others are Raft's, and for one store.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Call {
    /// Asks for a [`ProbeAnswer`], and changes nothing.
    Probe,
    /// Asks what the node knows of the brokers in these groups, given as clusters by broker name.
    Sightings(BTreeMap<String, String>),
    /// Tells the leader that the sender has lost a broker, or that a heartbeat is overdue.
    BrokerLost,
    /// Asks the leader for the next few troubles that its scan has found, after those of this broker name.
    Troubles {
        after: Option<String>,
    },
    PreVote {
        ballot: Ballot,
        last: Option<Position>,
    },
    Vote {
        ballot: Ballot,
        last: Option<Position>,
        /// The leader has asked for this election, so its lease does not hold it up.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        transfer: bool,
    },
    Append {
        ballot: Ballot,
        after: Option<Position>,
        records: Vec<Record>,
        committed: Option<Position>,
    },
    Snapshot {
        ballot: Ballot,
        header: SnapshotHeader,
        offset: u64,
        base64: String,
        done: bool,
    },
    TransferLeader {
        ballot: Ballot,
        to: NodeNumber,
        last: Option<Position>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProbeAnswer {
    pub last: Option<Position>,
    pub node: NodeReport,
}

/// What a node says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub store: StoreId,
    pub number: NodeNumber,
    pub group_id: Option<GroupId>,
    pub has_history: bool,
    /// The names in its settings.
    pub list: Vec<String>,
    /// Addresses by name, from which a node that was away learns of new members.
    pub members: BTreeMap<String, String>,
    /// The term in which it serves as the leader, if it does.
    pub leads_in: Option<u64>,
    pub holds_elections: bool,
    /// The members that do not answer it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub out_of_reach: Vec<String>,
    /// The clusters of some brokers that it hears and that its state lacks, by broker name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub strangers: BTreeMap<String, String>,
    /// It leads, and has an answer to [`Call::Troubles`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub knows_troubles: bool,
    /// What only the leader can tell of other nodes, by their names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub complaints: BTreeMap<String, String>,
    /// Why it has stopped, if it has.
    pub failure: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VoteAnswer {
    pub ballot: Ballot,
    pub granted: bool,
    pub last: Option<Position>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AppendAnswer {
    Stored,
    StoredThrough(Option<Position>),
    Conflict,
    Outvoted(Ballot),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SnapshotAnswer {
    Seen(Ballot),
    /// The earlier pieces are gone, as after a restart.
    StartOver,
}

//! What the store and the peers' messages hold in place of openraft's types, whose own serialization changes
//! between its releases. A change here needs a new version of both formats.

use std::collections::BTreeSet;

use openraft::{CommittedLeaderId, EmptyNode, EntryPayload, Membership, StoredMembership};
use serde::{Deserialize, Serialize};

use super::{NodeNumber, Proposal, Types};

pub type LogId = openraft::LogId<NodeNumber>;
pub type Vote = openraft::Vote<NodeNumber>;
pub type Entry = openraft::Entry<Types>;
pub type SnapshotMeta = openraft::SnapshotMeta<NodeNumber, EmptyNode>;

/// Several sets only while members change, which they do not yet.
pub type Voters = Vec<BTreeSet<NodeNumber>>;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the formats have only string and integer keys")
}

/// Ordered as Raft orders logs. The default is the place of the entry that founds the group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub term: u64,
    pub leader: NodeNumber,
    pub index: u64,
}

impl From<LogId> for Position {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl From<Position> for LogId {
    fn from(position: Position) -> Self {
        Self::new(CommittedLeaderId::new(position.term, position.leader), position.index)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ballot {
    pub term: u64,
    pub candidate: NodeNumber,
    pub won: bool,
}

impl From<Vote> for Ballot {
    fn from(vote: Vote) -> Self {
        Self { term: vote.leader_id.term, candidate: vote.leader_id.node_id, won: vote.committed }
    }
}

impl From<Ballot> for Vote {
    fn from(ballot: Ballot) -> Self {
        Self { committed: ballot.won, ..Self::new(ballot.term, ballot.candidate) }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub at: Position,
    pub content: Content,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Blank,
    Proposal(Proposal),
    Voters(Voters),
}

impl From<Entry> for Record {
    fn from(entry: Entry) -> Self {
        let content = match entry.payload {
            EntryPayload::Blank => Content::Blank,
            EntryPayload::Normal(proposal) => Content::Proposal(proposal),
            EntryPayload::Membership(members) => Content::Voters(members.get_joint_config().clone()),
        };
        Self { at: entry.log_id.into(), content }
    }
}

impl From<Record> for Entry {
    fn from(record: Record) -> Self {
        let payload = match record.content {
            Content::Blank => EntryPayload::Blank,
            Content::Proposal(proposal) => EntryPayload::Normal(proposal),
            Content::Voters(voters) => EntryPayload::Membership(Membership::new(voters, ())),
        };
        Self { log_id: record.at.into(), payload }
    }
}

/// What a snapshot stands for.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotHeader {
    pub id: String,
    pub through: Option<Position>,
    pub voters: Voters,
    pub voters_since: Option<Position>,
}

impl From<SnapshotMeta> for SnapshotHeader {
    fn from(meta: SnapshotMeta) -> Self {
        Self {
            id: meta.snapshot_id,
            through: meta.last_log_id.map(Into::into),
            voters: meta.last_membership.membership().get_joint_config().clone(),
            voters_since: meta.last_membership.log_id().map(Into::into),
        }
    }
}

impl From<SnapshotHeader> for SnapshotMeta {
    fn from(header: SnapshotHeader) -> Self {
        let members = Membership::new(header.voters, ());
        Self {
            snapshot_id: header.id,
            last_log_id: header.through.map(Into::into),
            last_membership: StoredMembership::new(header.voters_since.map(Into::into), members),
        }
    }
}

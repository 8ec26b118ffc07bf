//! What the store and the peers' messages hold in place of openraft's types, whose own serialization changes
//! between its releases. A change that an earlier release cannot read needs a new version of both formats.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use openraft::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use openraft::impls::leader_id_adv::LeaderId;
use openraft::{EntryPayload, Membership};
use serde::{Deserialize, Serialize};

use super::{Proposal, Types};

pub type LogId = LogIdOf<Types>;
pub type Vote = VoteOf<Types>;
pub type Entry = EntryOf<Types>;
pub type SnapshotMeta = SnapshotMetaOf<Types>;
pub type StoredMembership = StoredMembershipOf<Types>;

/// What Raft calls a node by. It is the id of the node's store, or in a group that began in format 1, a founder's
/// place in the list.
pub type NodeNumber = u64;
/// Random, so a node that lost its disk cannot pass for the one that voted and acknowledged.
pub type StoreId = u64;
pub type GroupId = u64;

/// Two sets while the voters change.
pub type Voters = Vec<BTreeSet<NodeNumber>>;

/// Above every number of format 1, and exact in any JSON reader.
pub const IDS: Range<u64> = 1 << 32..1 << 53;

pub fn random_id() -> u64 {
    fastrand::u64(IDS)
}

/// The default stands for a voter of [`Content::Voters`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// For nodes whose own list lacks the name.
    pub address: String,
    pub store: StoreId,
}

/// Voters and learners.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    pub voters: Voters,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<NodeNumber, Member>,
}

impl Members {
    /// Of both sets.
    pub fn all_voters(&self) -> BTreeSet<NodeNumber> {
        self.voters.iter().flatten().copied().collect()
    }

    /// There are two while a new store replaces an old one.
    pub fn named(&self, name: &str) -> BTreeSet<NodeNumber> {
        self.nodes.iter().filter(|(_, member)| member.name == name).map(|(&number, _)| number).collect()
    }

    /// What a group that starts with these members is known by, on every node alike.
    pub fn group_id(&self) -> Option<GroupId> {
        self.nodes.values().map(|member| member.store).reduce(|sum, store| sum ^ store)
    }
}

impl From<&Membership<NodeNumber, Member>> for Members {
    fn from(membership: &Membership<NodeNumber, Member>) -> Self {
        let identified = membership.nodes().filter(|(_, member)| member.store != 0);
        Self {
            voters: membership.get_joint_config().clone(),
            nodes: identified.map(|(&number, member)| (number, member.clone())).collect(),
        }
    }
}

impl From<Members> for Membership<NodeNumber, Member> {
    fn from(Members { voters, mut nodes }: Members) -> Self {
        for &number in voters.iter().flatten() {
            nodes.entry(number).or_default();
        }
        // A snapshot of nothing has no voters.
        Self::new(voters, nodes).unwrap_or_default()
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the formats have only string and integer keys")
}

/// Ordered as Raft orders logs.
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
        Self::new(LeaderId { term: position.term, node_id: position.leader }, position.index)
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub at: Position,
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Blank,
    Proposal(Proposal),
    /// The first entry of a group that began in format 1, and that named its members in a later one.
    Voters(Voters),
    Members(Members),
}

impl From<Entry> for Record {
    fn from(entry: Entry) -> Self {
        let content = match entry.payload {
            EntryPayload::Blank => Content::Blank,
            EntryPayload::Normal(proposal) => Content::Proposal(proposal),
            EntryPayload::Membership(membership) => match Members::from(&membership) {
                Members { voters, nodes } if nodes.is_empty() => Content::Voters(voters),
                members => Content::Members(members),
            },
        };
        Self { at: entry.log_id.into(), content }
    }
}

impl From<Record> for Entry {
    fn from(record: Record) -> Self {
        let payload = match record.content {
            Content::Blank => EntryPayload::Blank,
            Content::Proposal(proposal) => EntryPayload::Normal(proposal),
            Content::Voters(voters) => {
                EntryPayload::Membership(Members { voters, nodes: BTreeMap::new() }.into())
            }
            Content::Members(members) => EntryPayload::Membership(members.into()),
        };
        Self { log_id: record.at.into(), payload }
    }
}

/// What a snapshot stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotHeader {
    /// The same entries give the same bytes on every node, so their number is name enough.
    pub id: String,
    pub through: Option<Position>,
    pub voters: Voters,
    pub voters_since: Option<Position>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<NodeNumber, Member>,
}

impl From<SnapshotMeta> for SnapshotHeader {
    fn from(meta: SnapshotMeta) -> Self {
        let Members { voters, nodes } = meta.last_membership.membership().into();
        Self {
            id: meta.last_log_id.map_or(0, |last| last.index + 1).to_string(),
            through: meta.last_log_id.map(Into::into),
            voters,
            voters_since: meta.last_membership.log_id().map(Into::into),
            nodes,
        }
    }
}

impl From<SnapshotHeader> for SnapshotMeta {
    fn from(SnapshotHeader { through, voters, voters_since, nodes, .. }: SnapshotHeader) -> Self {
        let members = Members { voters, nodes }.into();
        Self {
            last_log_id: through.map(Into::into),
            last_membership: StoredMembership::new(voters_since.map(Into::into), members),
        }
    }
}

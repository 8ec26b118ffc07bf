//! What a peer's call or answer must satisfy. openraft trusts its input, and panics on what no peer would send.

use std::collections::BTreeMap;

use super::envelope::Envelope;
use super::format::{
    Ballot, Content, Member, Members, NodeNumber, Position, Record, SnapshotHeader, Vote, Voters,
};
use super::message::{AppendAnswer, Call, SnapshotAnswer, VoteAnswer};
use crate::controller::peer_list::is_node;

/// No group counts this far, and counting on from it cannot overflow.
const MAX_COUNT: u64 = 1 << 62;

#[derive(Debug, thiserror::Error)]
#[error("the Raft message is malformed: {0}")]
pub struct Malformed(pub &'static str);

type Checked = Result<(), Malformed>;

fn require(holds: bool, flaw: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(Malformed(flaw)) }
}

impl Call {
    pub(super) fn ballot(&self) -> Option<Ballot> {
        match self {
            Self::Probe | Self::Sightings(_) | Self::BrokerLost | Self::Troubles { .. } => None,
            Self::PreVote { ballot, .. }
            | Self::Vote { ballot, .. }
            | Self::Append { ballot, .. }
            | Self::Snapshot { ballot, .. }
            | Self::TransferLeader { ballot, .. } => Some(*ballot),
        }
    }

    /// The sender may be a member that the receiver has not heard of yet.
    pub(super) fn validate(&self, sender: &Envelope, receiver: NodeNumber, members: &Members) -> Checked {
        let Some(ballot) = self.ballot() else { return Ok(()) };
        ballot.validate()?;
        let is_senders = members
            .nodes
            .get(&ballot.candidate)
            .is_none_or(|member| member.name == sender.from && sender.from_store == Some(member.store));
        require(is_senders && ballot.candidate != receiver, "the ballot is not the sender's")?;
        require(ballot.won != self.is_campaign(), "the ballot does not fit the call")?;
        for position in self.positions() {
            position.validate()?;
            let is_older = (position.term, position.leader) <= (ballot.term, ballot.candidate);
            require(is_older && ballot.term > 0, "an entry is newer than the ballot")?;
        }
        match self {
            Self::Append { after, records, committed, .. } => {
                validate_records(*after, records)?;
                let mut others = self.positions().into_iter();
                require(
                    others.all(|other| share_a_log(*committed, Some(other))),
                    "the commit is of another log",
                )
            }
            Self::Snapshot {
                header: SnapshotHeader { through, voters, voters_since, nodes, .. }, ..
            } => {
                validate_members(voters, nodes)?;
                let covers_voters =
                    voters_since.is_some() && voters_since <= through && share_a_log(*voters_since, *through);
                require(covers_voters, "the snapshot does not cover its voters")
            }
            _ => Ok(()),
        }
    }

    /// Whether a leader's log cannot have the entry `committed`. One of the two stores then comes from a backup.
    pub(super) fn contradicts(&self, committed: Option<Position>) -> bool {
        !self.is_campaign() && !self.positions().into_iter().all(|other| share_a_log(committed, Some(other)))
    }

    fn is_campaign(&self) -> bool {
        matches!(self, Self::PreVote { .. } | Self::Vote { .. })
    }

    fn positions(&self) -> Vec<Position> {
        match self {
            Self::Probe | Self::Sightings(_) | Self::BrokerLost | Self::Troubles { .. } => Vec::new(),
            Self::PreVote { last, .. } | Self::Vote { last, .. } | Self::TransferLeader { last, .. } => {
                Vec::from_iter(*last)
            }
            Self::Append { after, records, committed, .. } => {
                records.iter().map(|record| record.at).chain(*after).chain(*committed).collect()
            }
            Self::Snapshot { header, .. } => header.through.into_iter().chain(header.voters_since).collect(),
        }
    }
}

fn validate_records(mut previous: Option<Position>, records: &[Record]) -> Checked {
    for Record { at, content } in records {
        let follows = at.index == previous.map_or(0, |previous| previous.index + 1) && Some(*at) > previous;
        require(follows, "the records are not consecutive")?;
        match content {
            Content::Members(Members { voters, nodes }) if !nodes.is_empty() => {
                validate_members(voters, nodes)?
            }
            Content::Voters(voters) if at.index == 0 => validate_members(voters, &BTreeMap::new())?,
            Content::Blank | Content::Proposal(_) => {
                require(at.index > 0, "the first record names no voters")?
            }
            _ => return Err(Malformed("the voters are not the members")),
        }
        previous = Some(*at);
    }
    Ok(())
}

fn validate_members(voters: &Voters, nodes: &BTreeMap<NodeNumber, Member>) -> Checked {
    let are_members = match &voters[..] {
        [founders] if nodes.is_empty() => founders.iter().copied().eq(0..founders.len() as NodeNumber),
        [_] | [_, _] => voters.iter().flatten().all(|number| nodes.contains_key(number)),
        _ => false,
    };
    require(are_members && voters.iter().all(|set| !set.is_empty()), "the voters are not the members")?;
    let is_whole = |member: &Member| member.store != 0 && is_node(&member.name, &member.address);
    require(nodes.values().all(is_whole), "a member lacks its store, name or address")
}

/// Within one log, terms never fall as indexes rise.
fn share_a_log(one: Option<Position>, other: Option<Position>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one.cmp(&other) == one.index.cmp(&other.index))
}

impl Ballot {
    fn validate(&self) -> Checked {
        require(self.term <= MAX_COUNT, "the term is out of range")
    }
}

impl Position {
    fn validate(&self) -> Checked {
        require(self.term.max(self.index) <= MAX_COUNT, "a term or an index is out of range")?;
        require((self.index == 0) == (self.term == 0), "the first entry is not the founding one")
    }
}

pub(super) trait Answer: serde::de::DeserializeOwned {
    fn validate(&self, _: &Call) -> Checked {
        Ok(())
    }
}

impl Answer for () {}

impl Answer for VoteAnswer {
    fn validate(&self, _: &Call) -> Checked {
        self.ballot.validate()?;
        self.last.map_or(Ok(()), |last| last.validate())
    }
}

impl Answer for AppendAnswer {
    fn validate(&self, call: &Call) -> Checked {
        let Call::Append { ballot, after, records, .. } = call else {
            return Err(Malformed("it answers another call"));
        };
        match *self {
            Self::Stored => Ok(()),
            Self::StoredThrough(last) => {
                let was_sent = last == *after || records.iter().any(|record| Some(record.at) == last);
                require(was_sent, "it has stored what was not sent")
            }
            Self::Conflict => require(after.is_some(), "nothing can conflict with the start of the log"),
            Self::Outvoted(higher) => {
                higher.validate()?;
                require(Vote::from(higher) > Vote::from(*ballot), "the ballot is not a higher one")
            }
        }
    }
}

impl Answer for SnapshotAnswer {
    fn validate(&self, call: &Call) -> Checked {
        match self {
            Self::Seen(ballot) => ballot.validate(),
            Self::StartOver => {
                require(!matches!(call, Call::Snapshot { offset: 0, .. }), "it refuses the first piece")
            }
        }
    }
}

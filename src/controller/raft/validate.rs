//! What a peer's call or answer must satisfy. openraft trusts its input, and panics on what no peer would send.

use super::format::{Ballot, Content, Position, Record, SnapshotHeader, Vote, Voters};
use super::message::{AppendAnswer, Call, ProbeAnswer, SnapshotAnswer, VoteAnswer};
use super::{NodeNumber, Roster};

/// No group counts this far, and counting on from it cannot overflow.
const COUNT_MAX: u64 = 1 << 62;

#[derive(Debug, thiserror::Error)]
#[error("the Raft message is malformed: {0}")]
pub struct Malformed(pub &'static str);

type Checked = Result<(), Malformed>;

fn require(holds: bool, flaw: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(Malformed(flaw)) }
}

impl Call {
    /// `applied` is the last entry that the receiver has applied.
    pub(super) fn validate(&self, roster: &Roster, sender: NodeNumber, applied: Option<Position>) -> Checked {
        let (Self::Vote { ballot, .. } | Self::Append { ballot, .. } | Self::Snapshot { ballot, .. }) = self
        else {
            return Ok(());
        };
        ballot.validate(roster)?;
        require(ballot.candidate == sender, "the ballot is not the sender's")?;
        let is_campaigning = matches!(self, Self::Vote { .. });
        require(ballot.won != is_campaigning, "the ballot does not fit the call")?;
        for position in self.positions() {
            position.validate(roster)?;
            require(
                (position.term, position.leader) <= (ballot.term, sender),
                "an entry is newer than the ballot",
            )?;
        }
        match self {
            Self::Probe | Self::Vote { .. } => Ok(()),
            Self::Append { after, records, committed, .. } => {
                validate_records(roster, *after, records)?;
                let mut others = self.positions().into_iter().chain(applied);
                require(
                    others.all(|other| share_a_log(*committed, Some(other))),
                    "the commit is of another log",
                )
            }
            Self::Snapshot { header: SnapshotHeader { through, voters, voters_since, .. }, .. } => {
                validate_voters(roster, voters)?;
                let covers_voters =
                    voters_since.is_some() && voters_since <= through && share_a_log(*voters_since, *through);
                require(covers_voters, "the snapshot does not cover its voters")?;
                require(share_a_log(*through, applied), "the snapshot is of another log")
            }
        }
    }

    fn positions(&self) -> Vec<Position> {
        match self {
            Self::Probe => Vec::new(),
            Self::Vote { last, .. } => Vec::from_iter(*last),
            Self::Append { after, records, committed, .. } => {
                records.iter().map(|record| record.at).chain(*after).chain(*committed).collect()
            }
            Self::Snapshot { header, .. } => header.through.into_iter().chain(header.voters_since).collect(),
        }
    }
}

fn validate_records(roster: &Roster, mut previous: Option<Position>, records: &[Record]) -> Checked {
    for Record { at, content } in records {
        let follows = at.index == previous.map_or(0, |previous| previous.index + 1) && Some(*at) > previous;
        require(follows, "the records are not consecutive")?;
        match content {
            Content::Voters(voters) => validate_voters(roster, voters)?,
            _ => require(at.index > 0, "the first record names no voters")?,
        }
        previous = Some(*at);
    }
    Ok(())
}

fn validate_voters(roster: &Roster, voters: &Voters) -> Checked {
    require(*voters == [roster.numbers().collect()], "the voters are not the members")
}

/// Within one log, terms never fall as indexes rise.
fn share_a_log(one: Option<Position>, other: Option<Position>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one.cmp(&other) == one.index.cmp(&other.index))
}

impl Ballot {
    fn validate(&self, roster: &Roster) -> Checked {
        require(roster.numbers().contains(&self.candidate), "the ballot is for a node that is no member")?;
        require(self.term <= COUNT_MAX, "the term is out of range")
    }
}

impl Position {
    fn validate(&self, roster: &Roster) -> Checked {
        require(roster.numbers().contains(&self.leader), "an entry is from a node that is no member")?;
        require(self.term.max(self.index) <= COUNT_MAX, "a term or an index is out of range")?;
        require(self.index > 0 || *self == Self::default(), "the first entry is not the founding one")
    }
}

pub(super) trait Answer: serde::de::DeserializeOwned {
    fn validate(&self, roster: &Roster, call: &Call) -> Checked;
}

impl Answer for ProbeAnswer {
    fn validate(&self, roster: &Roster, _: &Call) -> Checked {
        self.last.map_or(Ok(()), |last| last.validate(roster))
    }
}

impl Answer for VoteAnswer {
    fn validate(&self, roster: &Roster, _: &Call) -> Checked {
        self.ballot.validate(roster)?;
        self.last.map_or(Ok(()), |last| last.validate(roster))
    }
}

impl Answer for AppendAnswer {
    fn validate(&self, roster: &Roster, call: &Call) -> Checked {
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
                higher.validate(roster)?;
                require(Vote::from(higher) > Vote::from(*ballot), "the ballot is not a higher one")
            }
        }
    }
}

impl Answer for SnapshotAnswer {
    fn validate(&self, roster: &Roster, _: &Call) -> Checked {
        match self {
            Self::Seen(ballot) => ballot.validate(roster),
            Self::StartOver => Ok(()),
        }
    }
}

//! What peers say to each other: JSON bodies in remoting frames, on the port that brokers use.

use base64::prelude::{BASE64_STANDARD, Engine};
use openraft::error::{InstallSnapshotError, RaftError};
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, VoteRequest};
use serde::{Deserialize, Serialize};

use super::format::{Ballot, Position, Record, SnapshotHeader, encode};
use super::{NodeNumber, Raft, Roster};
use crate::client::Request;
use crate::controller::roster::Member;
use crate::wire::code::controller::request::RAFT_MESSAGE;
use crate::wire::{Fields, json};

const VERSION: &str = "1";

/// Who says it to whom. It is in the header, so that a stranger's body is never parsed.
pub struct Envelope;

impl Envelope {
    pub(super) fn seal(roster: &Roster, to: &Member, call: &Call) -> Request {
        let request = Request::new(RAFT_MESSAGE).field("from", &roster.own().id).body(encode(call));
        Self::agreed(roster, to)
            .into_iter()
            .fold(request, |request, (name, value)| request.field(name, value))
    }

    /// Gives the node that the message claims to be from.
    pub fn check<'a>(roster: &'a Roster, fields: &Fields) -> Result<&'a Member, String> {
        let field = |name| fields.get(name).map_or("", |value| value);
        for (name, expected) in Self::agreed(roster, roster.own()) {
            if field(name) != expected {
                return Err(format!("its {name} is \"{:.200}\", but here it is {expected:?}", field(name)));
            }
        }
        let sender =
            roster.members().iter().find(|member| member.id == field("from") && *member != roster.own());
        sender.ok_or_else(|| "its sender is not another member".to_owned())
    }

    fn agreed(roster: &Roster, to: &Member) -> [(&'static str, String); 4] {
        [
            ("raftVersion", VERSION.to_owned()),
            ("group", roster.group.clone()),
            ("members", roster.ids().join(";")),
            ("to", to.id.clone()),
        ]
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Call {
    Vote { ballot: Ballot, last: Option<Position> },
    Append { ballot: Ballot, after: Option<Position>, records: Vec<Record>, committed: Option<Position> },
    Snapshot { ballot: Ballot, header: SnapshotHeader, offset: u64, base64: String, done: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct VoteAnswer {
    pub ballot: Ballot,
    pub granted: bool,
    pub last: Option<Position>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum AppendAnswer {
    Stored,
    StoredThrough(Option<Position>),
    Conflict,
    Outvoted(Ballot),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum SnapshotAnswer {
    Seen(Ballot),
    /// The earlier pieces are gone, as after a restart.
    StartOver,
}

/// Hands a peer's call to Raft, and gives the body of the reply.
pub async fn answer(
    raft: &Raft,
    roster: &Roster,
    body: &[u8],
) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
    let call = serde_json::from_slice(body).map_err(|error| json::describe(&error))?;
    let (Call::Vote { ballot, .. } | Call::Append { ballot, .. } | Call::Snapshot { ballot, .. }) = &call;
    if ballot.candidate >= roster.members().len() as NodeNumber {
        return Err("the ballot is for a node that is no member".into());
    }
    Ok(match call {
        Call::Vote { ballot, last } => {
            let response = raft.vote(VoteRequest::new(ballot.into(), last.map(Into::into))).await?;
            let last = response.last_log_id.map(Into::into);
            encode(&VoteAnswer { ballot: response.vote.into(), granted: response.vote_granted, last })
        }
        Call::Append { ballot, after, records, committed } => {
            let request = AppendEntriesRequest {
                vote: ballot.into(),
                prev_log_id: after.map(Into::into),
                entries: records.into_iter().map(Into::into).collect(),
                leader_commit: committed.map(Into::into),
            };
            encode(&match raft.append_entries(request).await? {
                AppendEntriesResponse::Success => AppendAnswer::Stored,
                AppendEntriesResponse::PartialSuccess(last) => {
                    AppendAnswer::StoredThrough(last.map(Into::into))
                }
                AppendEntriesResponse::Conflict => AppendAnswer::Conflict,
                AppendEntriesResponse::HigherVote(vote) => AppendAnswer::Outvoted(vote.into()),
            })
        }
        Call::Snapshot { ballot, header, offset, base64, done } => {
            let data = BASE64_STANDARD.decode(base64)?;
            let request =
                InstallSnapshotRequest { vote: ballot.into(), meta: header.into(), offset, data, done };
            encode(&match raft.install_snapshot(request).await {
                Err(RaftError::APIError(InstallSnapshotError::SnapshotMismatch(_))) => {
                    SnapshotAnswer::StartOver
                }
                response => SnapshotAnswer::Seen(response?.vote.into()),
            })
        }
    })
}

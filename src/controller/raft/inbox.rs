//! Answering the calls of peers.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, VoteRequest};
use parking_lot::Mutex;

use super::format::{Ballot, SnapshotHeader, Vote, encode};
use super::joining::Franchise;
use super::message::{AppendAnswer, Call, ProbeAnswer, SnapshotAnswer, VoteAnswer};
use super::validate::Malformed;
use super::{NodeNumber, Raft, Roster, State, Store};
use crate::controller::Failure;
use crate::wire::json;

/// Room for about a million replicas.
const SNAPSHOT_BYTES_MAX: u64 = 256 << 20;

pub struct Inbox {
    pub(super) raft: Raft,
    pub(super) roster: Arc<Roster>,
    pub(super) store: Store,
    pub(super) franchise: Franchise,
    pub(super) pieces: Mutex<Pieces>,
}

impl Inbox {
    /// Gives the body of the reply.
    pub async fn answer(&self, sender: NodeNumber, body: &[u8]) -> Result<Vec<u8>, Failure> {
        let call: Call = serde_json::from_slice(body).map_err(|error| json::describe(&error))?;
        let applied = self.raft.metrics().borrow().last_applied;
        call.validate(&self.roster, sender, applied.map(Into::into))?;
        Ok(match call {
            Call::Probe => encode(&ProbeAnswer { last: self.store.last_position().await? }),
            Call::Vote { .. } if !self.franchise.is_held() => encode(&VoteAnswer::default()),
            Call::Vote { ballot, last } => {
                let response = self.raft.vote(VoteRequest::new(ballot.into(), last.map(Into::into))).await?;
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
                encode(&match self.raft.append_entries(request).await? {
                    AppendEntriesResponse::Success => AppendAnswer::Stored,
                    AppendEntriesResponse::PartialSuccess(last) => {
                        AppendAnswer::StoredThrough(last.map(Into::into))
                    }
                    AppendEntriesResponse::Conflict => AppendAnswer::Conflict,
                    AppendEntriesResponse::HigherVote(vote) => AppendAnswer::Outvoted(vote.into()),
                })
            }
            Call::Snapshot { ballot, header, offset, base64, done } => encode(
                &self.take_piece(ballot, header, offset, &BASE64_STANDARD.decode(base64)?, done).await?,
            ),
        })
    }

    /// openraft gets only a whole snapshot that parses: it would seek to any offset, and stop for good on bad bytes.
    async fn take_piece(
        &self,
        ballot: Ballot,
        header: SnapshotHeader,
        offset: u64,
        piece: &[u8],
        is_last: bool,
    ) -> Result<SnapshotAnswer, Failure> {
        if offset.saturating_add(piece.len() as u64) > SNAPSHOT_BYTES_MAX {
            return Err(Malformed("the snapshot is too large").into());
        }
        let (own_vote, vote) = (self.raft.metrics().borrow().vote, Vote::from(ballot));
        if own_vote > vote {
            return Ok(SnapshotAnswer::Seen(own_vote.into()));
        }
        if !self.pieces.lock().add((ballot, header.id.clone()), offset as usize, piece) {
            return Ok(SnapshotAnswer::StartOver);
        }
        if !is_last {
            return Ok(SnapshotAnswer::Seen(own_vote.into()));
        }
        let data = std::mem::take(&mut *self.pieces.lock()).bytes;
        serde_json::from_slice::<State>(&data).or(Err(Malformed("the snapshot holds no state")))?;
        let request = InstallSnapshotRequest { vote, meta: header.into(), offset: 0, data, done: true };
        Ok(SnapshotAnswer::Seen(self.raft.install_snapshot(request).await?.vote.into()))
    }
}

/// The start of a snapshot.
#[derive(Default)]
pub(super) struct Pieces {
    /// Its sender and its id.
    source: (Ballot, String),
    bytes: Vec<u8>,
}

impl Pieces {
    /// Fails if the piece would leave a gap. One that is sent again replaces itself.
    fn add(&mut self, source: (Ballot, String), offset: usize, piece: &[u8]) -> bool {
        if offset > 0 && (source != self.source || offset > self.bytes.len()) {
            return false;
        }
        self.source = source;
        self.bytes.truncate(offset);
        self.bytes.extend_from_slice(piece);
        true
    }
}

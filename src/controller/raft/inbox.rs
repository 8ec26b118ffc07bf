//! Answering Raft's calls.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, VoteRequest, VoteResponse,
};
use parking_lot::Mutex;

use super::envelope::Envelope;
use super::format::{Ballot, SnapshotHeader, Vote, encode};
use super::message::{AppendAnswer, Call, SnapshotAnswer, VoteAnswer};
use super::validate::Malformed;
use super::{Peers, Raft, Snapshot};
use crate::controller::Failure;

/// Room for about a million replicas.
const MAX_SNAPSHOT_BYTES: u64 = 256 << 20;

pub struct RaftInbox {
    raft: Raft,
    peers: Arc<Peers>,
    pieces: Mutex<Pieces>,
}

impl RaftInbox {
    pub fn new(raft: Raft, peers: Arc<Peers>) -> Self {
        Self { raft, peers, pieces: Mutex::default() }
    }

    /// Gives the body of the reply.
    pub async fn answer(&self, envelope: &Envelope, call: Call) -> Result<Vec<u8>, Failure> {
        call.validate(envelope, self.peers.store.number(), &self.peers.members())?;
        envelope.admit(&self.peers.store).await?;
        let (own_vote, committed) =
            self.raft.with_raft_state(|state| (*state.vote_ref(), state.local_committed().copied())).await?;
        // A deposed leader's log may well differ. It learns of its successor from the answer.
        let is_current = call.ballot().is_some_and(|ballot| Vote::from(ballot) >= own_vote);
        if is_current && call.contradicts(committed.map(Into::into)) {
            return Err("the leader's log lacks entries that this node has committed, as after a restore from a backup".into());
        }
        Ok(match call {
            Call::Probe | Call::Sightings(_) | Call::BrokerLost | Call::Troubles { .. } => {
                return Err(Malformed("it is not for Raft").into());
            }
            Call::PreVote { ballot, last } => {
                vote_answer(&self.raft.pre_vote(VoteRequest::new(ballot.into(), last.map(Into::into))).await?)
            }
            Call::Vote { ballot, last, transfer } => {
                let request = VoteRequest::new(ballot.into(), last.map(Into::into));
                vote_answer(&self.raft.vote(VoteRequest { leadership_transfer: transfer, ..request }).await?)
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
            Call::Snapshot { .. } if !is_current => encode(&SnapshotAnswer::Seen(own_vote.into())),
            Call::Snapshot { ballot, header, offset, base64, done } => encode(
                &self.take_piece(ballot, header, offset, &BASE64_STANDARD.decode(base64)?, done).await?,
            ),
            Call::TransferLeader { ballot, to, last } => {
                let request = TransferLeaderRequest::new(ballot.into(), to, last.map(Into::into));
                encode(&self.raft.handle_transfer_leader(request).await??)
            }
        })
    }

    async fn take_piece(
        &self,
        ballot: Ballot,
        header: SnapshotHeader,
        offset: u64,
        piece: &[u8],
        is_last: bool,
    ) -> Result<SnapshotAnswer, Failure> {
        if offset.saturating_add(piece.len() as u64) > MAX_SNAPSHOT_BYTES {
            return Err(Malformed("the snapshot is too large").into());
        }
        if !self.pieces.lock().add((ballot, header.id.clone()), offset as usize, piece) {
            return Ok(SnapshotAnswer::StartOver);
        }
        if !is_last {
            return Ok(SnapshotAnswer::Seen(self.raft.metrics().borrow_watched().vote.into()));
        }
        let bytes = std::mem::take(&mut *self.pieces.lock()).bytes;
        let state = serde_json::from_slice(&bytes).or(Err(Malformed("the snapshot holds no state")))?;
        let snapshot = Snapshot { meta: header.into(), snapshot: state };
        Ok(SnapshotAnswer::Seen(self.raft.install_full_snapshot(ballot.into(), snapshot).await?.vote.into()))
    }
}

fn vote_answer(response: &VoteResponse<super::Types>) -> Vec<u8> {
    let last = response.last_log_id.map(Into::into);
    encode(&VoteAnswer { ballot: response.vote.into(), granted: response.vote_granted, last })
}

/// The start of a snapshot.
#[derive(Default)]
struct Pieces {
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

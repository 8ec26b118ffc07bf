//! Calling members for openraft.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::format::{LogId, Member, NodeNumber, SnapshotHeader, Vote, encode};
use super::message::{AppendAnswer, Call, SnapshotAnswer, VoteAnswer};
use super::peers::Peers;
use super::validate::Answer;
use super::{BATCH_BYTES, Snapshot, State, Types};
use crate::controller::{Failure, tasks};
use crate::net::remoting::Error;

/// Short, so that a restarted node soon hears from the leader.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

type Answered<T> = Result<T, RPCError<Types>>;

pub struct Network(pub Arc<Peers>);

/// One of openraft's ways to one member.
pub struct MemberClient {
    peers: Arc<Peers>,
    member: Member,
    unanswered: Option<Append>,
}

/// openraft waits only one interval for the answer to a heartbeat. Were each sent anew, none would ever
/// succeed on a slower link, so the next one takes the answer to the first.
struct Append {
    /// The vote, and the entries before and at the end of the batch.
    content: (Vote, Option<LogId>, Option<LogId>),
    /// A later answer must not count, since openraft dates the leader's lease from the retry.
    expiry: Instant,
    answer: oneshot::Receiver<Result<AppendAnswer, Failure>>,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = MemberClient;

    async fn new_client(&mut self, _: NodeNumber, member: &Member) -> MemberClient {
        MemberClient { peers: Arc::clone(&self.0), member: member.clone(), unanswered: None }
    }
}

impl MemberClient {
    /// The call outlives openraft's patience, so that a slow handshake can finish and a dead connection is noticed.
    fn start<T: Answer + Send + 'static>(&self, call: Call) -> oneshot::Receiver<Result<T, Failure>> {
        let (Member { name, store, .. }, peers) = (self.member.clone(), Arc::clone(&self.peers));
        tasks::spawn(async move {
            let found = peers.with_contact(&name, |contact| contact.report().map(|report| report.store));
            if found.is_some_and(|found| found != store) {
                return Err("another store runs under its name".into());
            }
            let answer = peers.call::<T>(&name, Some(store), &call).await;
            let objection =
                if let Err(Error::Refused { remark, .. }) = &answer { Some(remark.clone()) } else { None };
            peers.edit(&name, |contact| contact.objection = objection);
            let answer = answer?;
            answer.validate(&call)?;
            Ok(answer)
        })
    }

    async fn ask_for_vote(&mut self, call: Call) -> Answered<VoteResponse<Types>> {
        let VoteAnswer { ballot, granted, last } = flatten(self.start(call).await)?;
        Ok(VoteResponse { vote: ballot.into(), vote_granted: granted, last_log_id: last.map(Into::into) })
    }
}

fn flatten<T>(
    outcome: Result<Result<T, Failure>, oneshot::error::RecvError>,
) -> Result<T, Unreachable<Types>> {
    outcome
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(|error| Unreachable::new(&io::Error::other(error)))
}

impl RaftNetworkV2<Types> for MemberClient {
    type SnapshotData = State;

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Answered<VoteResponse<Types>> {
        self.ask_for_vote(Call::PreVote {
            ballot: request.vote.into(),
            last: request.last_log_id.map(Into::into),
        })
        .await
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Answered<VoteResponse<Types>> {
        let VoteRequest { vote, last_log_id, leadership_transfer: transfer } = request;
        self.ask_for_vote(Call::Vote { ballot: vote.into(), last: last_log_id.map(Into::into), transfer })
            .await
    }

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Answered<AppendEntriesResponse<Types>> {
        let content = (request.vote, request.prev_log_id, request.entries.last().map(|entry| entry.log_id));
        let earlier = self
            .unanswered
            .take()
            .filter(|earlier| earlier.content == content && earlier.expiry > Instant::now());
        let append = earlier.unwrap_or_else(|| Append {
            content,
            expiry: Instant::now() + self.peers.election_timeout,
            answer: self.start(Call::Append {
                ballot: request.vote.into(),
                after: request.prev_log_id.map(Into::into),
                records: request.entries.into_iter().map(Into::into).collect(),
                committed: request.leader_commit.map(Into::into),
            }),
        });
        let outcome = (&mut self.unanswered.insert(append).answer).await;
        self.unanswered = None;
        Ok(match flatten(outcome)? {
            AppendAnswer::Stored => AppendEntriesResponse::Success,
            AppendAnswer::StoredThrough(last) => AppendEntriesResponse::PartialSuccess(last.map(Into::into)),
            AppendAnswer::Conflict => AppendEntriesResponse::Conflict,
            AppendAnswer::Outvoted(ballot) => AppendEntriesResponse::HigherVote(ballot.into()),
        })
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let (header, bytes) = (SnapshotHeader::from(snapshot.meta), encode(&snapshot.snapshot));
        let (mut cancel, mut offset) = (pin!(cancel), 0);
        loop {
            let end = bytes.len().min(offset + BATCH_BYTES);
            let (base64, done) = (BASE64_STANDARD.encode(&bytes[offset..end]), end == bytes.len());
            let piece = Call::Snapshot {
                ballot: vote.into(),
                header: header.clone(),
                offset: offset as u64,
                base64,
                done,
            };
            let answer = tokio::select! {
                biased;
                closed = &mut cancel => return Err(closed.into()),
                answer = self.start(piece) => flatten(answer)?,
            };
            match answer {
                SnapshotAnswer::Seen(seen) if done || Vote::from(seen) > vote => {
                    return Ok(SnapshotResponse::new(seen.into()));
                }
                SnapshotAnswer::Seen(_) => offset = end,
                SnapshotAnswer::StartOver => offset = 0,
            }
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answered<TransferLeaderResponse<Types>> {
        let (ballot, last) =
            ((*request.from_leader()).into(), request.last_log_id().map(|&last| last.into()));
        Ok(Ok(flatten(self.start(Call::TransferLeader { ballot, to: *request.to_node_id(), last }).await)?))
    }

    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(RETRY_PAUSE)))
    }
}

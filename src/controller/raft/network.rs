//! Calling peers for openraft.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use openraft::error::{
    Infallible, InstallSnapshotError, RPCError, RaftError, RemoteError, SnapshotMismatch, Unreachable,
};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, InstallSnapshotResponse,
    VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, RaftNetwork, RaftNetworkFactory, SnapshotSegmentId};
use tokio::task::{JoinError, JoinHandle};
use tokio::time::Instant;
use tracing::info;

use super::format::{LogId, Position, Vote};
use super::message::{AppendAnswer, Call, Envelope, ProbeAnswer, SnapshotAnswer, VoteAnswer};
use super::validate::Answer;
use super::{NodeNumber, Roster, Types};
use crate::controller::Failure;
use crate::net::remoting::Remoting;
use crate::util::throttled;

pub(super) const CALL_TIME: Duration = Duration::from_secs(3);
/// Short, so that a restarted node hears from the leader before it calls an election.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

type Answered<T, E = Infallible> = Result<T, RPCError<NodeNumber, EmptyNode, RaftError<NodeNumber, E>>>;

/// By node number.
pub struct Network(Vec<Link>);

/// The way to one peer.
#[derive(Clone)]
pub struct Link {
    number: NodeNumber,
    roster: Arc<Roster>,
    remoting: Remoting,
    election_timeout: Duration,
    is_failing: Arc<AtomicBool>,
}

/// One of openraft's users of a link.
pub struct Peer {
    link: Link,
    unanswered: Option<Append>,
}

/// openraft waits only one heartbeat interval for an append. Were each retry sent anew, none would ever
/// succeed on a slower link or disk, so a retry takes the answer to the first.
struct Append {
    /// The vote, and the entries before and at the end of the batch.
    content: (Vote, Option<LogId>, Option<LogId>),
    /// A later answer must not count, since openraft dates the leader's lease from the retry.
    expiry: Instant,
    answer: JoinHandle<Result<AppendAnswer, Unreachable>>,
}

impl Network {
    pub fn new(roster: &Arc<Roster>, remoting: Remoting, election_timeout: Duration) -> Self {
        let link = |number| Link {
            number,
            roster: roster.clone(),
            remoting: remoting.clone(),
            election_timeout,
            is_failing: Arc::default(),
        };
        Self(roster.numbers().map(link).collect())
    }

    pub fn link(&self, number: NodeNumber) -> Link {
        self.0[number as usize].clone()
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, number: NodeNumber, _: &EmptyNode) -> Peer {
        Peer { link: self.link(number), unanswered: None }
    }
}

impl Link {
    /// The last entry of the peer's log.
    pub async fn probe(&self) -> Result<Option<Position>, Unreachable> {
        self.call(Call::Probe).await.map(|ProbeAnswer { last }| last)
    }

    async fn call<T: Answer + Send + 'static>(&self, call: Call) -> Result<T, Unreachable> {
        flatten(self.start(call).await)
    }

    /// The call outlives openraft's patience, so that a slow handshake can finish and a dead connection is noticed.
    fn start<T: Answer + Send + 'static>(&self, call: Call) -> JoinHandle<Result<T, Unreachable>> {
        let link = self.clone();
        tokio::spawn(async move {
            let start = Instant::now();
            let answer = link.exchange(&call).await;
            link.report(answer.as_ref().err(), start.elapsed());
            answer.map_err(|error| Unreachable::new(&std::io::Error::other(error)))
        })
    }

    async fn exchange<T: Answer>(&self, call: &Call) -> Result<T, Failure> {
        let member = self.roster.member(self.number);
        let request = Envelope::seal(&self.roster, member, call);
        let answer: T = self.remoting.call(&member.address, request, CALL_TIME).await?.success()?.json()?;
        answer.validate(&self.roster, call)?;
        Ok(answer)
    }

    fn report(&self, failure: Option<&Failure>, took: Duration) {
        let id = &self.roster.member(self.number).id;
        match (failure, self.is_failing.swap(failure.is_some(), Relaxed)) {
            (Some(error), false) => throttled!(WARN, "Controller {id} is out of reach: {error}"),
            (None, true) => info!("Controller {id} is in reach"),
            _ => {}
        }
        if failure.is_none() && took > self.election_timeout / 2 {
            throttled!(
                WARN,
                "Controller {id} took {} ms to answer: if that lasts, raise jRaftElectionTimeoutMs above twice as much",
                took.as_millis()
            );
        }
    }
}

fn flatten<T>(outcome: Result<Result<T, Unreachable>, JoinError>) -> Result<T, Unreachable> {
    outcome.map_err(|error| Unreachable::new(&error))?
}

impl RaftNetwork<Types> for Peer {
    async fn vote(
        &mut self,
        request: VoteRequest<NodeNumber>,
        _: RPCOption,
    ) -> Answered<VoteResponse<NodeNumber>> {
        let call = Call::Vote { ballot: request.vote.into(), last: request.last_log_id.map(Into::into) };
        let VoteAnswer { ballot, granted, last } = self.link.call(call).await?;
        Ok(VoteResponse { vote: ballot.into(), vote_granted: granted, last_log_id: last.map(Into::into) })
    }

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Answered<AppendEntriesResponse<NodeNumber>> {
        let content = (request.vote, request.prev_log_id, request.entries.last().map(|entry| entry.log_id));
        self.unanswered.take_if(|earlier| earlier.content != content || earlier.expiry <= Instant::now());
        let append = self.unanswered.get_or_insert_with(|| Append {
            content,
            expiry: Instant::now() + self.link.election_timeout,
            answer: self.link.start(Call::Append {
                ballot: request.vote.into(),
                after: request.prev_log_id.map(Into::into),
                records: request.entries.into_iter().map(Into::into).collect(),
                committed: request.leader_commit.map(Into::into),
            }),
        });
        let outcome = (&mut append.answer).await;
        self.unanswered = None;
        Ok(match flatten(outcome)? {
            AppendAnswer::Stored => AppendEntriesResponse::Success,
            AppendAnswer::StoredThrough(last) => AppendEntriesResponse::PartialSuccess(last.map(Into::into)),
            AppendAnswer::Conflict => AppendEntriesResponse::Conflict,
            AppendAnswer::Outvoted(ballot) => AppendEntriesResponse::HigherVote(ballot.into()),
        })
    }

    async fn install_snapshot(
        &mut self,
        request: InstallSnapshotRequest<Types>,
        _: RPCOption,
    ) -> Answered<InstallSnapshotResponse<NodeNumber>, InstallSnapshotError> {
        let InstallSnapshotRequest { vote, meta, offset, data, done } = request;
        let id = meta.snapshot_id.clone();
        let base64 = BASE64_STANDARD.encode(data);
        match self
            .link
            .call(Call::Snapshot { ballot: vote.into(), header: meta.into(), offset, base64, done })
            .await?
        {
            SnapshotAnswer::Seen(ballot) => Ok(InstallSnapshotResponse { vote: ballot.into() }),
            SnapshotAnswer::StartOver => {
                let piece = |offset| SnapshotSegmentId { id: id.clone(), offset };
                let mismatch = SnapshotMismatch { expect: piece(0), got: piece(offset) };
                Err(RemoteError::new(self.link.number, RaftError::APIError(mismatch.into())).into())
            }
        }
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(std::iter::repeat(RETRY_PAUSE))
    }
}

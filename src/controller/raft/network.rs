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
use serde::de::DeserializeOwned;
use tracing::info;

use super::message::{AppendAnswer, Call, Envelope, SnapshotAnswer, VoteAnswer};
use super::{NodeNumber, Roster, Types};
use crate::client::{Error, Remoting};
use crate::throttle::throttled;

pub(super) const CALL_TIME: Duration = Duration::from_secs(3);
/// Short, so that a restarted node hears from the leader before it calls an election.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

type Answered<T, E = Infallible> = Result<T, RPCError<NodeNumber, EmptyNode, RaftError<NodeNumber, E>>>;

/// By node number.
pub struct Network(Vec<Peer>);

#[derive(Clone)]
pub struct Peer {
    number: NodeNumber,
    roster: Arc<Roster>,
    remoting: Remoting,
    is_failing: Arc<AtomicBool>,
}

impl Network {
    pub fn new(roster: &Arc<Roster>, remoting: Remoting) -> Self {
        let peer = |number| Peer {
            number,
            roster: roster.clone(),
            remoting: remoting.clone(),
            is_failing: Arc::default(),
        };
        Self((0..roster.members().len() as NodeNumber).map(peer).collect())
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, number: NodeNumber, _: &EmptyNode) -> Peer {
        self.0[number as usize].clone()
    }
}

impl Peer {
    /// openraft gives up after one heartbeat interval. The call goes on in a task of its own, so that a slow
    /// handshake can finish and a dead connection is noticed.
    async fn call<T: DeserializeOwned + Send + 'static>(&self, call: Call) -> Result<T, Unreachable> {
        let task = tokio::spawn(self.clone().exchange(call));
        task.await.map_err(|error| Unreachable::new(&error))?.map_err(|error| Unreachable::new(&error))
    }

    async fn exchange<T: DeserializeOwned>(self, call: Call) -> Result<T, Error> {
        let member = self.roster.member(self.number);
        let response =
            self.remoting.call(&member.address, Envelope::seal(&self.roster, member, &call), CALL_TIME);
        let answer = response.await.and_then(|response| response.success()?.json());
        match (&answer, self.is_failing.swap(answer.is_err(), Relaxed)) {
            (Err(error), false) => throttled!(WARN, "Controller {} is out of reach: {error}", member.id),
            (Ok(_), true) => info!("Controller {} is in reach", member.id),
            _ => {}
        }
        answer
    }
}

impl RaftNetwork<Types> for Peer {
    async fn vote(
        &mut self,
        request: VoteRequest<NodeNumber>,
        _: RPCOption,
    ) -> Answered<VoteResponse<NodeNumber>> {
        let call = Call::Vote { ballot: request.vote.into(), last: request.last_log_id.map(Into::into) };
        let VoteAnswer { ballot, granted, last } = self.call(call).await?;
        Ok(VoteResponse { vote: ballot.into(), vote_granted: granted, last_log_id: last.map(Into::into) })
    }

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Answered<AppendEntriesResponse<NodeNumber>> {
        let call = Call::Append {
            ballot: request.vote.into(),
            after: request.prev_log_id.map(Into::into),
            records: request.entries.into_iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
        };
        Ok(match self.call(call).await? {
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
            .call(Call::Snapshot { ballot: vote.into(), header: meta.into(), offset, base64, done })
            .await?
        {
            SnapshotAnswer::Seen(ballot) => Ok(InstallSnapshotResponse { vote: ballot.into() }),
            SnapshotAnswer::StartOver => {
                let piece = |offset| SnapshotSegmentId { id: id.clone(), offset };
                let mismatch = SnapshotMismatch { expect: piece(0), got: piece(offset) };
                Err(RemoteError::new(self.number, RaftError::APIError(mismatch.into())).into())
            }
        }
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(std::iter::repeat(RETRY_PAUSE))
    }
}

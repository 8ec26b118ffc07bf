//! Consensus, which is openraft's: this gives it a store, a state machine and a network.

mod envelope;
mod file;
pub mod format;
mod format_1;
mod inbox;
mod log;
mod machine;
pub mod message;
mod network;
mod peers;
pub mod recovery;
pub mod rows;
mod runtime;
mod store;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use openraft::SnapshotPolicy;
use openraft::alias::{SnapshotOf, WatchReceiverOf};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use self::envelope::Envelope;
pub use self::file::StoreFile;
use self::format::{Member, NodeNumber};
pub use self::inbox::RaftInbox;
use self::machine::Machine;
use self::network::Network;
pub use self::peers::{CALL_TIME, Contact, Peers, Transport};
pub use self::store::{Store, StoreError};
use super::Failure;
use super::rules::{Groups, ReplicaGroup};
use crate::config::Settings;

/// Peers can always send each other a frame of this size, however low `frameMaxLength` is.
const MIN_FRAME_BYTES: usize = 1 << 20;
/// The entries or the piece of a snapshot in one message.
const BATCH_BYTES: usize = MIN_FRAME_BYTES / 4;
/// The simulation compacts all the time.
const ENTRIES_PER_SNAPSHOT: u64 = if cfg!(test) { 10 } else { 500 };
/// A follower that is at most this far behind a snapshot catches up from the log.
const ENTRIES_KEPT: u64 = ENTRIES_PER_SNAPSHOT / 5;

openraft::declare_raft_types!(
    /// The response says whether the proposal took effect.
    pub Types: D = Proposal, R = bool, NodeId = NodeNumber, Node = Member, AsyncRuntime = runtime::Runtime
);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Metrics = WatchReceiverOf<Types, openraft::RaftMetrics<Types>>;
type Snapshot = SnapshotOf<Types, State>;

/// The replicated state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// Counts the proposals that have changed anything.
    pub revision: u64,
    pub groups: Groups,
}

/// New values for some groups, where `None` removes one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    /// The state that it was decided on. It is void on any other, however late it commits.
    pub revision: u64,
    pub groups: BTreeMap<String, Option<ReplicaGroup>>,
}

/// The longest frame that the Controller's port takes.
pub fn frame_limit(settings: &Settings) -> usize {
    settings.frame_max_length.max(MIN_FRAME_BYTES)
}

impl Proposal {
    /// In bytes. An entry that followers refuse to receive would block the log for good.
    pub(crate) fn room(settings: &Settings) -> usize {
        frame_limit(settings) / 2
    }
}

impl State {
    pub fn put_in_doubt(self) -> Proposal {
        // A group without an epoch has had no master to doubt.
        let doubt = |(name, group): (_, ReplicaGroup)| {
            (name, Some(ReplicaGroup { in_doubt: group.master_epoch > 0 || group.in_doubt, ..group }))
        };
        Proposal { revision: self.revision, groups: self.groups.into_iter().map(doubt).collect() }
    }

    fn apply(&mut self, proposal: Proposal) -> bool {
        if proposal.revision != self.revision || proposal.groups.is_empty() {
            return false;
        }
        self.revision += 1;
        for (name, group) in proposal.groups {
            match group {
                Some(group) => self.groups.insert(name, group),
                None => self.groups.remove(&name),
            };
        }
        true
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?} on revision {}", self.groups.keys(), self.revision)
    }
}

/// A node with an empty store then waits, until it founds a group or a leader adds it to one.
pub async fn start(peers: &Arc<Peers>) -> Result<(Raft, watch::Receiver<State>), Failure> {
    let election_timeout = peers.election_timeout.as_millis() as u64;
    let config = openraft::Config {
        cluster_name: peers.list.group.clone(),
        heartbeat_interval: election_timeout / 6,
        election_timeout_min: election_timeout / 2,
        election_timeout_max: election_timeout,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
        max_in_snapshot_log_to_keep: ENTRIES_KEPT,
        // A leader without a majority falls silent at times, or the followers that it reaches would never vote for another.
        quorum_loss_probe_interval: Some(election_timeout * 2),
        enable_pre_vote: Some(true),
        // A store that is put back from a backup keeps its id. It must be refilled, and must not lead on its old vote.
        allow_log_reversion: Some(true),
        enable_leader_restore: Some(false),
        ..openraft::Config::default()
    };
    let store = peers.store.clone();
    let machine = Machine::restore(store.clone())?;
    let state = machine.subscribe();
    let raft =
        Raft::new(store.number(), Arc::new(config), Network(Arc::clone(peers)), store, machine).await?;
    peers.metrics.get_or_init(|| raft.metrics());
    Ok((raft, state))
}

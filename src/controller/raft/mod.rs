//! Consensus, which is openraft's: this gives it a store, a state machine and a network.

mod format;
mod inbox;
mod joining;
mod log;
mod machine;
mod message;
mod network;
mod store;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use openraft::error::Fatal;
use openraft::{EmptyNode, SnapshotPolicy};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use self::inbox::Inbox;
use self::joining::Franchise;
use self::machine::Machine;
pub use self::message::Envelope;
use self::network::Network;
pub use self::store::Store;
use super::roster::{NodeNumber, Roster};
use super::rules::{Group, Groups};
use crate::config::Settings;
use crate::net::remoting::Remoting;

/// Peers can always send each other a frame of this size, however low `frameMaxLength` is.
const FRAME_BYTES_MIN: usize = 1 << 20;
/// The entries or the piece of a snapshot in one message.
const BATCH_BYTES: usize = FRAME_BYTES_MIN / 4;
const ENTRIES_PER_SNAPSHOT: u64 = 500;
/// A follower that is at most this far behind a snapshot catches up from the log.
const ENTRIES_KEPT: u64 = 100;

openraft::declare_raft_types!(
    /// The response says whether the proposal took effect.
    pub Types: D = Proposal, R = bool, NodeId = NodeNumber, Node = EmptyNode
);

pub type Raft = openraft::Raft<Types>;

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
    pub groups: BTreeMap<String, Option<Group>>,
}

/// The longest frame that the Controller's port takes.
pub fn frame_limit(settings: &Settings) -> usize {
    settings.frame_max_length.max(FRAME_BYTES_MIN)
}

impl Proposal {
    /// An entry that followers refuse to receive would block the log for good.
    pub(crate) fn fits(&self, settings: &Settings) -> bool {
        format::encode(self).len() <= frame_limit(settings) / 2
    }
}

impl State {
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

/// Starts this node. One with an empty store goes on [`joining`] its group in the background.
pub async fn start(
    roster: &Arc<Roster>,
    store: Store,
    remoting: Remoting,
    election_timeout_millis: u64,
) -> Result<(Raft, Inbox, watch::Receiver<State>), Fatal<NodeNumber>> {
    let has_joined = store.last_position().await?.is_some();
    let config = openraft::Config {
        cluster_name: roster.group.clone(),
        heartbeat_interval: election_timeout_millis / 6,
        election_timeout_min: election_timeout_millis / 2,
        election_timeout_max: election_timeout_millis,
        install_snapshot_timeout: network::CALL_TIME.as_millis() as u64,
        snapshot_max_chunk_size: BATCH_BYTES as u64,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
        max_in_snapshot_log_to_keep: ENTRIES_KEPT,
        enable_elect: has_joined,
        ..openraft::Config::default()
    };
    let machine = Machine::restore(store.clone()).await?;
    let state = machine.subscribe();
    let network = Network::new(roster, remoting, Duration::from_millis(election_timeout_millis));
    let peers = roster.others().map(|number| network.link(number)).collect();
    let raft = Raft::new(roster.own_number, Arc::new(config), network, store.clone(), machine).await?;
    let franchise = Franchise::new(has_joined);
    if !has_joined {
        tokio::spawn(joining::join(raft.clone(), roster.clone(), store.clone(), peers, franchise.clone()));
    }
    let inbox =
        Inbox { raft: raft.clone(), roster: roster.clone(), store, franchise, pieces: Default::default() };
    Ok((raft, inbox, state))
}

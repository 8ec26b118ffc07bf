//! Who is master of a broker group, as a pure function: no sockets, no clock, no consensus.
//!
//! The leader runs a [`Command`] on a copy of a [`Group`], and replicates the copy if it has changed. So the
//! log holds results rather than requests, and means the same whichever release replays it.

mod election;
mod evidence;
mod liveness;
mod membership;
mod refusal;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::evidence::{Absence, Evidence, Loss, Sighting, Sightings};
pub use self::liveness::{Heartbeat, Identity, Liveness};
pub use self::refusal::Refusal;

/// A replica's permanent identity within its group, from 1. Only in a route is a master's id 0.
pub type BrokerId = i64;
pub const FIRST_ID: BrokerId = 1;

/// By broker name.
pub type Groups = BTreeMap<String, Group>;

/// Leaves room for a billion elections.
pub const EPOCH_MAX: i32 = i32::MAX / 2;

/// How good a master a replica would make: the greater, the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rank {
    pub epoch: i32,
    pub max_offset: i64,
    pub priority: Reverse<i32>,
}

/// The live replicas of one group.
pub type Alive = BTreeMap<BrokerId, Rank>;

/// All that is replicated about one broker name. Its JSON is part of the store, peer and export formats.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Group {
    pub cluster: String,
    pub replicas: BTreeMap<BrokerId, Replica>,
    pub next_id: BrokerId,
    pub master: Option<BrokerId>,
    pub master_epoch: i32,
    /// The replicas that have every acknowledged message.
    pub in_sync: BTreeSet<BrokerId>,
    pub in_sync_epoch: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replica {
    pub address: String,
    /// Lets a broker repeat its application for an id. An imported replica has none.
    pub check_code: Option<String>,
}

impl Group {
    pub fn master_address(&self) -> Option<&str> {
        Some(&self.replicas.get(&self.master?)?.address)
    }

    /// The highest epoch that a live broker reports, if this state has not reached it, as after a restore from a
    /// backup. The master and the set are then out of date too.
    pub fn later_epoch(&self, alive: &Alive) -> Option<i32> {
        alive
            .values()
            .map(|rank| rank.epoch)
            .filter(|&epoch| self.master_epoch < epoch && epoch < EPOCH_MAX)
            .max()
    }
}

/// What a decision depends on besides the group itself.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub alive: Alive,
    /// Nothing shows that the master is dead, even if it is not among the live.
    pub master_may_live: bool,
    pub allow_unclean: bool,
    /// `maxBrokers` is reached.
    pub is_full: bool,
}

/// A request about one group.
#[derive(Clone, Debug)]
pub enum Command {
    NextId {
        cluster: String,
    },
    ApplyId {
        cluster: String,
        id: BrokerId,
        check_code: String,
    },
    Register {
        cluster: String,
        id: BrokerId,
        address: String,
    },
    Describe,
    Elect(Election),
    AlterInSync {
        master: BrokerId,
        master_epoch: i32,
        members: BTreeSet<BrokerId>,
        in_sync_epoch: i32,
    },
    /// No ids means the whole group.
    Clean {
        ids: BTreeSet<BrokerId>,
        even_if_alive: bool,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Election {
    /// `None` when the Controller itself asks, having lost the master.
    pub broker: Option<BrokerId>,
    /// Nobody but `broker` may win.
    pub designated: bool,
}

/// How a command ends. Of all refusals, only `MasterNotAvailable` changes the group.
#[derive(Debug)]
pub struct Decision {
    pub verdict: Result<(), Refusal>,
    /// The group afterwards, if there is one.
    pub group: Option<Group>,
    pub alive: Alive,
}

impl Command {
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::NextId { .. } | Self::Describe)
    }

    pub fn depends_on_who_is_alive(&self) -> bool {
        !self.only_reads() && !matches!(self, Self::ApplyId { .. })
    }

    pub fn decide(&self, name: &str, mut group: Option<Group>, conditions: Conditions) -> Decision {
        Decision { verdict: self.run(name, &mut group, &conditions), group, alive: conditions.alive }
    }

    fn run(&self, name: &str, slot: &mut Option<Group>, conditions: &Conditions) -> Result<(), Refusal> {
        match self {
            Self::NextId { .. } => Ok(()),
            Self::Describe => slot.as_ref().map(drop).ok_or(Refusal::NoMetadata),
            Self::ApplyId { cluster, id, check_code } => {
                membership::apply_id(name, slot, cluster, *id, check_code, conditions)
            }
            Self::Register { id, address, .. } => slot
                .as_mut()
                .ok_or_else(|| Refusal::NoGroupToRegisterIn(name.into()))?
                .register(name, *id, address),
            Self::Elect(election) => {
                slot.as_mut().ok_or(Refusal::NoGroupToElectIn)?.elect(name, *election, conditions)
            }
            Self::AlterInSync { master, master_epoch, members, in_sync_epoch } => {
                let group = slot.as_mut().ok_or(Refusal::NoSetToAlter)?;
                group.alter_in_sync(*master, *master_epoch, members, *in_sync_epoch, conditions)
            }
            Self::Clean { ids, even_if_alive } => {
                membership::clean(name, slot, ids, *even_if_alive, conditions)
            }
        }
    }
}

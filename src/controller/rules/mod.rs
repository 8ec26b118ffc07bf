//! Who is master of a broker group, as a pure function: no sockets, no clock, no consensus.
//!
//! The leader runs a [`Command`] on a copy of a [`ReplicaGroup`], and replicates the copy if it has changed. So the
//! log holds results rather than requests, and means the same whichever release replays it.

mod doubt;
mod election;
mod evidence;
mod findings;
mod liveness;
mod membership;
mod rejection;
#[cfg(test)]
mod tests;
mod watch;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::evidence::{Evidence, Heartbeat, Loss, Sighting, Sightings};
pub use self::findings::{BrokerAnswer, BrokerRole, Finding, Findings};
pub use self::liveness::{Identity, Liveness};
pub use self::rejection::{Rejection, Unfit};
pub use self::watch::{Trouble, Watch};

/// A replica's permanent identity within its group, from 1. Only in a route is a master's id 0.
pub type BrokerId = i64;
pub const FIRST_ID: BrokerId = 1;

/// By broker name.
pub type Groups = BTreeMap<String, ReplicaGroup>;

/// Leaves room for a billion elections.
pub const MAX_EPOCH: i32 = i32::MAX / 2;

/// How good a master a replica would make: the greater, the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rank {
    pub epoch: i32,
    pub max_offset: i64,
    pub priority: Reverse<i32>,
}

impl Rank {
    pub fn progress(self) -> (i32, i64) {
        (self.epoch, self.max_offset)
    }
}

/// Of a heartbeat without these fields.
impl Default for Rank {
    fn default() -> Self {
        Self { epoch: -1, max_offset: -1, priority: Reverse(i32::MAX) }
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "offset {} in epoch {}", self.max_offset, self.epoch)
    }
}

/// All that is replicated about one broker name. Its JSON is part of the store, peer and export formats.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReplicaGroup {
    pub cluster: String,
    pub replicas: BTreeMap<BrokerId, Replica>,
    pub next_id: BrokerId,
    pub master: Option<BrokerId>,
    pub master_epoch: i32,
    /// The replicas that have every acknowledged message.
    pub in_sync: BTreeSet<BrokerId>,
    pub in_sync_epoch: i32,
    /// The brokers may have gone on since this was written, and have not yet shown how far.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_doubt: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replica {
    pub address: String,
    /// Lets a broker repeat its application for an id. An imported replica has none.
    pub check_code: Option<String>,
}

impl ReplicaGroup {
    pub fn master_address(&self) -> Option<&str> {
        Some(&self.replicas.get(&self.master?)?.address)
    }
}

/// What a decision depends on besides the group itself.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub findings: Findings,
    /// Nothing shows that the master is dead, even if it is not among the live.
    pub master_may_live: bool,
    /// The brokers have borne out the set under this leader.
    pub set_is_confirmed: bool,
    /// Above the epoch of any set that a broker holds. Brokers ignore a set of a lower one, and do not tell theirs.
    pub set_epoch_floor: i32,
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
    /// Follows the brokers where they differ from the state.
    Rebuild {
        cluster: String,
    },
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

/// By who asks for it.
#[derive(Clone, Copy, Debug)]
pub enum Election {
    /// It has lost the master.
    Controller,
    /// This replica has started, or has seen that there is no master.
    Broker(BrokerId),
    /// Nobody but `id` may win.
    Admin { id: BrokerId, is_forced: bool },
}

/// How a command ends. Of all refusals, only `MasterNotAvailable` changes the group.
#[derive(Debug)]
pub struct Decision {
    pub verdict: Result<(), Rejection>,
    /// The group afterwards, if there is one.
    pub group: Option<ReplicaGroup>,
    pub findings: Findings,
}

impl Decision {
    /// A broker that has just started would take up any role, even one of an epoch that is over.
    pub fn gives_roles(&self) -> bool {
        let has_live_master =
            |group: &ReplicaGroup| group.master.is_some_and(|master| self.findings.of(master).is_heard());
        self.group.as_ref().is_some_and(|group| has_live_master(group) && !group.is_in_doubt(&self.findings))
    }
}

impl Command {
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::NextId { .. } | Self::Describe)
    }

    pub fn depends_on_who_is_alive(&self) -> bool {
        !self.only_reads() && !matches!(self, Self::ApplyId { .. })
    }

    pub fn decide(&self, name: &str, mut group: Option<ReplicaGroup>, conditions: Conditions) -> Decision {
        Decision { verdict: self.run(name, &mut group, &conditions), group, findings: conditions.findings }
    }

    fn run(
        &self,
        name: &str,
        slot: &mut Option<ReplicaGroup>,
        conditions: &Conditions,
    ) -> Result<(), Rejection> {
        match self {
            Self::NextId { .. } => Ok(()),
            Self::Describe => slot.as_ref().map(drop).ok_or(Rejection::NoMetadata),
            Self::ApplyId { cluster, id, check_code } => {
                membership::apply_id(name, slot, cluster, *id, check_code, conditions)
            }
            Self::Register { cluster, id, address } => {
                // A broker that starts sends no heartbeat until this succeeds.
                if !conditions.is_full {
                    doubt::take_in(slot, cluster, *id, address);
                }
                slot.as_mut()
                    .ok_or_else(|| Rejection::NoGroupToRegisterIn(name.into()))?
                    .register(name, *id, address)
            }
            Self::Elect(election) => {
                slot.as_mut().ok_or(Rejection::NoGroupToElectIn)?.elect(name, *election, conditions)
            }
            Self::Rebuild { cluster } => {
                doubt::rebuild(slot, cluster, conditions);
                Ok(())
            }
            Self::AlterInSync { master, master_epoch, members, in_sync_epoch } => {
                let group = slot.as_mut().ok_or(Rejection::NoSetToAlter)?;
                group.alter_in_sync(*master, *master_epoch, members, *in_sync_epoch, conditions)
            }
            Self::Clean { ids, even_if_alive } => {
                membership::clean(name, slot, ids, *even_if_alive, conditions)
            }
        }
    }
}

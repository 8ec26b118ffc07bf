//! Each way in which the rules say no, with upstream's code and remark.

use super::{BrokerId, Rank};
use crate::wire::code::controller::response::*;
use crate::wire::code::response::SYSTEM_ERROR;

const FORCE: &str = "`waypost controller elect --force` accepts the loss";
const REJECTING: &str = "Rejecting alter syncStateSet request because the";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("Broker metadata is not existed")]
    NoMetadata,
    #[error("Broker-set: {1} hasn't been registered in controller, but broker try to apply brokerId: {0}")]
    NotFirstId(BrokerId, String),
    #[error("Fail to apply brokerId: {0} in broker-set: {1}")]
    IdTaken(BrokerId, String),
    #[error("maxBrokers is reached")]
    Full,
    #[error("Broker-set: {0} hasn't been registered in controller")]
    NoGroupToRegisterIn(String),
    #[error("BrokerId: {0} hasn't been registered in broker-set: {1}")]
    UnknownId(BrokerId, String),

    #[error("Broker hasn't been registered")]
    NoGroupToElectIn,
    /// Brokers take this for a success.
    #[error("The old master {0} is still alive, not need to elect new master for broker {1}")]
    MasterStillExists(BrokerId, String),
    #[error("Old master has down and failed to elect a new broker master")]
    MasterNotAvailable,
    #[error("Failed to elect a new master")]
    NoCandidate,
    #[error("Failed to elect a new master: replica {0} {1}")]
    Unfit(BrokerId, Unfit),
    #[error(
        "Failed to elect a new master: the state is in doubt, and the brokers do not yet show who has every message"
    )]
    InDoubt,

    #[error("Broker metadata is not existed")]
    NoSetToAlter,
    #[error("The newSyncStateSet is equal with oldSyncStateSet, no needed to update syncStateSet")]
    SetUnchanged,
    #[error(
        "{REJECTING} current leader is:{{{}}}, not {{{caller}}}",
        master.map_or("null".to_owned(), |id| id.to_string())
    )]
    NotMaster { master: Option<BrokerId>, caller: BrokerId },
    #[error("{REJECTING} current master epoch is:{{{current}}}, not {{{given}}}")]
    StaleMasterEpoch { current: i32, given: i32 },
    #[error("{REJECTING} current syncStateSet epoch is:{{{current}}}, not {{{given}}}")]
    StaleSetEpoch { current: i32, given: i32 },
    #[error("{REJECTING} replicas {{{0}}} don't exist")]
    UnknownMember(BrokerId),
    #[error("{REJECTING} replicas {{{0}}} don't alive")]
    DeadMember(BrokerId),
    #[error("{REJECTING} newSyncStateSet don't contains origin leader {{{0}}}")]
    SetLacksMaster(BrokerId),

    #[error("Broker {0} is not existed,clean broker data failure.")]
    NothingToClean(String),
    #[error("Broker {0} is still alive, clean up failure")]
    GroupAlive(String),
    #[error("Broker [{1},  {0}] is still alive, clean up failure")]
    ReplicaAlive(BrokerId, String),
}

/// Why the replica that an admin has named is not elected. All but the first two can be overruled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("is not in this group")]
    NoReplica,
    #[error("sends no heartbeats to any node")]
    Unheard,
    #[error("is not in the sync-state set, so it may lack acknowledged messages. {FORCE}")]
    NotInSync,
    #[error("lacks {0} bytes of acknowledged messages. {FORCE}")]
    Behind(i64),
    #[error("is at {0}, behind replica {1} at {2}. {FORCE}")]
    BehindReplica(Rank, BrokerId, Rank),
    #[error("may be behind replica {0}, which no node has heard, and the state is in doubt. {FORCE}")]
    MayBeBehind(BrokerId),
}

impl Rejection {
    pub fn code(&self) -> i32 {
        match self {
            Self::NoMetadata => BROKER_METADATA_NOT_EXIST,
            Self::NotFirstId(..) | Self::IdTaken(..) => BROKER_ID_INVALID,
            Self::Full => SYSTEM_ERROR,
            Self::NoGroupToRegisterIn(_) | Self::UnknownId(..) | Self::NoGroupToElectIn => {
                BROKER_NEED_TO_BE_REGISTERED
            }
            Self::MasterStillExists(..) => MASTER_STILL_EXIST,
            Self::MasterNotAvailable => MASTER_NOT_AVAILABLE,
            Self::NoCandidate | Self::Unfit(..) | Self::InDoubt => ELECT_MASTER_FAILED,
            Self::NoSetToAlter | Self::SetUnchanged | Self::SetLacksMaster(_) => ALTER_SYNC_STATE_SET_FAILED,
            Self::NotMaster { .. } => INVALID_MASTER,
            Self::StaleMasterEpoch { .. } => FENCED_MASTER_EPOCH,
            Self::StaleSetEpoch { .. } => FENCED_SYNC_STATE_SET_EPOCH,
            Self::UnknownMember(_) => INVALID_REPLICAS,
            Self::DeadMember(_) => BROKER_NOT_ALIVE,
            Self::NothingToClean(_) | Self::GroupAlive(_) | Self::ReplicaAlive(..) => {
                INVALID_CLEAN_BROKER_METADATA
            }
        }
    }
}

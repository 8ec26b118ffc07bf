//! What the rules report beside their replies, for the server to log or act on.

use std::fmt;
use std::sync::Arc;

use super::{ConnectionId, LeaseKey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Joined {
        cluster: String,
        name: String,
        id: i64,
        address: String,
    },
    Left {
        name: String,
        id: i64,
        address: String,
        cause: Cause,
    },
    /// A claim to an id was ignored, since its holder has the higher state version.
    Outranked {
        name: String,
        id: i64,
        address: String,
    },
    /// A claim took an id from a broker that still has its lease, and not by a higher state version.
    Displaced {
        name: String,
        id: i64,
        old: Claim,
        new: Claim,
    },
    LowestIdChanged(LowestIdNotice),
    /// The last lease on each of these connections expired. They are sorted.
    LastLeasesExpired(Arc<[ConnectionId]>),
    /// A registration gave a group the write permission that an admin had wiped.
    DrainUndone {
        name: String,
    },
    /// A registration has a topic that an admin had deleted.
    TopicReturned {
        topic: String,
        name: String,
    },
    /// The routes that a warm start copied are gone.
    CopyEnded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub broker: LeaseKey,
    pub connection: ConnectionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Unregistered,
    Disconnected,
    Expired,
    DroppedByPeer,
    NeverRegistered,
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unregistered => "it unregistered",
            Self::Disconnected => "its connection closed",
            Self::Expired => "its lease expired",
            Self::DroppedByPeer => "it was copied from a peer, which has dropped it",
            Self::NeverRegistered => "it was copied from a peer, and never registered here",
        })
    }
}

/// The content and the recipients of request 905.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LowestIdNotice {
    pub lowest_id: i64,
    pub lowest_address: String,
    pub offline_address: Option<String>,
    pub ha_address: Option<String>,
    pub recipients: Vec<String>,
}

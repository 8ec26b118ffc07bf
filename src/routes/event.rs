//! What the rules report beside their replies, for the server to log or act on.

use std::net::IpAddr;
use std::sync::Arc;

use super::{Broker, ConnectionId, LeaseKey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Joined(Broker),
    /// A broker is a member on a peer's word alone.
    Lent {
        name: String,
        address: String,
    },
    Left {
        name: String,
        id: i64,
        address: String,
        cause: Cause,
    },
    /// A broker is still a member, but the server's view of it has changed.
    Turned {
        name: String,
        address: String,
        turn: Turn,
    },
    /// This broker is to be asked now, and for as long as it has a lease.
    Ask(LeaseKey),
    /// A claim to an id was ignored, since its holder has the higher state version.
    Outranked(Broker),
    /// A claim took an id from a broker that still has its lease, and not by a higher state version.
    Displaced {
        name: String,
        id: i64,
        old: Claim,
        new: Claim,
    },
    /// Another host has registered an address whose broker still has its connection. The old one comes first.
    NewSender {
        broker: LeaseKey,
        connections: [ConnectionId; 2],
        hosts: [IpAddr; 2],
    },
    LowestIdChanged(LowestIdNotice),
    /// The last lease on each of these connections expired. They are sorted.
    LastLeasesExpired(Arc<[ConnectionId]>),
    /// A registration gave a group the write permission that an admin had wiped.
    DrainUndone {
        name: String,
        only_topic: Option<String>,
    },
    /// A registration has a topic that an admin had deleted.
    TopicReturned {
        topic: String,
        name: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Disconnected,
    Hidden,
    HeardAgain,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub broker: LeaseKey,
    pub connection: ConnectionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("it unregistered")]
    Unregistered,
    #[error("its connection closed")]
    Disconnected,
    #[error("its lease expired")]
    Expired,
    #[error("it was lent by a peer, which has dropped it")]
    DroppedByPeer,
    #[error("it was only lent, and has not registered here")]
    NeverRegistered,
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

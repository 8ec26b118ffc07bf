//! What a server tells its peers, and its own next run, of the brokers that it shows.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Broker, LeaseKey, Sender};
use crate::wire::body::DataVersion;

/// How long a lent broker lasts without a peer that has its registration. A broker registers at least every 60 s.
pub const LOAN_TIME: Duration = Duration::from_secs(90);

/// For this long, what a peer said is taken to be still true. It is asked every second.
pub const FRESH_TIME: Duration = Duration::from_secs(2);

/// By broker name.
pub type Offers = BTreeMap<String, Arc<GroupOffer>>;

/// What a peer said when it last answered.
#[derive(Clone)]
pub struct PeerWord {
    /// Differs after each start of the peer.
    pub run: u64,
    pub groups: Arc<Offers>,
    /// When it was asked.
    pub at: Duration,
}

/// A group without its topics, which are copied apart.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupOffer {
    pub name: String,
    pub zone: Option<String>,
    pub enable_acting_master: bool,
    pub is_drained: bool,
    /// Differs whenever its topics may have changed.
    pub edition: u64,
    pub topic_count: usize,
    /// In the order of their ids.
    pub members: Vec<MemberOffer>,
    /// Of all the rest, but for the members' ages.
    pub digest: u64,
}

#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberOffer {
    pub id: i64,
    pub cluster: String,
    pub address: String,
    pub ha_address: Option<String>,
    pub filter_servers: Vec<String>,
    pub data_version: DataVersion,
    /// Only if it has answered there.
    pub sender: Option<Sender>,
    /// The server has its registration. Otherwise it only passes on what it was told.
    pub is_registered: bool,
    /// By the server itself, and not on another's word.
    pub is_heard: bool,
    pub is_hidden: bool,
    /// For one that is passed on: the time since any server was known to have its registration.
    pub age: Age,
}

/// It grows by itself, so it is no part of a digest.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Age {
    pub millis: u64,
}

impl Hash for Age {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl PeerWord {
    pub(super) fn members(&self) -> impl Iterator<Item = (&GroupOffer, &MemberOffer)> {
        self.groups.values().flat_map(|group| group.members.iter().map(move |member| (&**group, member)))
    }

    pub fn member(&self, name: &str, address: &str) -> Option<&MemberOffer> {
        self.groups.get(name)?.members.iter().find(|member| member.address == address)
    }
}

impl MemberOffer {
    pub(super) fn key(&self) -> LeaseKey {
        LeaseKey { cluster: self.cluster.clone(), address: self.address.clone() }
    }

    pub(super) fn to_broker(&self, group: &GroupOffer) -> Broker {
        Broker {
            cluster: self.cluster.clone(),
            name: group.name.clone(),
            id: self.id,
            address: self.address.clone(),
            ha_address: self.ha_address.clone(),
            zone: group.zone.clone(),
            enable_acting_master: Some(group.enable_acting_master),
            heartbeat_timeout: Some(LOAN_TIME),
        }
    }
}

//! What peers tell each other beside their groups, and what has come of asking each one.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::config::Settings;
use crate::routes::{GroupOffer, PeerWord};
use crate::wire::state::GroupLoss;

/// In the reply to `GET_OFFERS`: a number that the server drew at its start.
pub const RUN_FIELD: &str = "run";
/// In the reply to `GET_OFFERS`: it differs whenever the [`OfferChanges`] would say anything new.
pub const DIGEST_FIELD: &str = "digest";
/// In `GET_ENTRIES`: the name of a [`Table`].
pub const TABLE_FIELD: &str = "table";

/// What could not be had of a peer, if a limit keeps one of its brokers out.
pub const GROUPS: &str = "groups";

/// The body of the reply to a `GET_OFFERS` whose own body has the digests of the groups that the asker knows.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfferChanges {
    pub summary: PeerSummary,
    pub new: Vec<GroupOffer>,
    /// The digests of the groups that are gone or have changed.
    pub outdated: BTreeSet<u64>,
    /// `new` is only a part: ask again.
    pub has_more: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PeerSummary {
    /// It started cold, and brokers may not have had time to register.
    pub is_filling: bool,
    pub settings: BTreeMap<String, String>,
    pub lost_groups: BTreeMap<String, GroupLoss>,
    /// By the name of a [`Table`] that it keeps.
    pub digests: BTreeMap<String, u64>,
}

/// A ledger that peers keep alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Kv,
    Drains,
}

impl Table {
    pub const ALL: [Self; 2] = [Self::Kv, Self::Drains];

    pub fn name(self) -> &'static str {
        ["kv", "drains"][self as usize]
    }
}

/// The settings by which servers with the same brokers would give different answers.
pub fn shaping_settings(settings: &Settings) -> BTreeMap<String, String> {
    let values: [(_, &dyn ToString); _] = [
        ("brokerSilenceMillis", &settings.broker_silence_millis),
        ("deleteTopicWithBrokerRegistration", &settings.delete_topic_with_broker_registration),
        ("holdWipedWritePerm", &settings.hold_wiped_write_perm),
        ("orderMessageEnable", &settings.order_message_enable),
        ("returnOrderTopicConfigToBroker", &settings.return_order_topic_config_to_broker),
        ("supportActingMaster", &settings.support_acting_master),
    ];
    values.into_iter().map(|(key, value)| (key.to_owned(), value.to_string())).collect()
}

pub struct Peers {
    /// By it a server knows itself in its list, and its peers know that it has restarted.
    pub run: u64,
    /// Has every peer asked before its time.
    pub hurry: Notify,
    /// By address.
    reports: Mutex<BTreeMap<String, PeerReport>>,
}

#[derive(Clone, Default)]
pub struct PeerReport {
    pub word: Option<PeerWord>,
    pub settings: BTreeMap<String, String>,
    /// By what could not be had of it, why not.
    pub failures: BTreeMap<&'static str, String>,
    /// The namespaces and keys whose values differ there, with no time on either side.
    pub disputed: Vec<(String, String)>,
}

impl Peers {
    pub fn new() -> Self {
        Self { run: fastrand::u64(..), hurry: Notify::new(), reports: Mutex::default() }
    }

    pub fn reports(&self) -> BTreeMap<String, PeerReport> {
        self.reports.lock().clone()
    }

    pub fn update<T>(&self, peer: &str, change: impl FnOnce(&mut PeerReport) -> T) -> T {
        change(self.reports.lock().entry(peer.to_owned()).or_default())
    }

    pub fn has_lent_all(&self, peer: &str) -> bool {
        self.update(peer, |report| !report.failures.contains_key(GROUPS))
    }

    pub fn forget(&self, peer: &str) {
        self.reports.lock().remove(peer);
    }

    /// Notes whether something could be had of a peer. A failure is logged when it begins.
    pub fn note(&self, peer: &str, what: &'static str, failure: Option<String>) {
        let Some(cause) = failure else {
            return self.update(peer, |report| _ = report.failures.remove(what));
        };
        if self.update(peer, |report| report.failures.insert(what, cause.clone())).is_none() {
            tracing::warn!("cannot get the {what} of the peer {peer}: {cause}");
        }
    }
}

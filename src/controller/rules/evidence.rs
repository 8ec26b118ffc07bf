//! What the nodes hear of the brokers, as they tell it to the leader. A broker is alive if any of them hears it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{BrokerId, Findings, Rank};

/// How a node saw a broker go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Loss {
    Closed,
    Expired,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Heartbeat {
    #[serde(flatten)]
    pub rank: Rank,
    /// A master has acknowledged all messages before this offset, and a slave has been told so.
    pub confirm_offset: i64,
    pub address: String,
    pub timeout_millis: u64,
    pub age_millis: u64,
}

impl Heartbeat {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_millis)
    }

    pub fn age(&self) -> Duration {
        Duration::from_millis(self.age_millis)
    }

    /// Early enough that asking the brokers adds nothing to the time-out.
    pub fn is_overdue(&self) -> bool {
        self.age() > self.timeout() * 3 / 10
    }
}

impl Default for Heartbeat {
    fn default() -> Self {
        let timeout_millis = Self::DEFAULT_TIMEOUT.as_millis() as u64;
        Self {
            rank: Rank::default(),
            confirm_offset: -1,
            address: String::new(),
            timeout_millis,
            age_millis: 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sighting {
    Heard(Heartbeat),
    /// Within the last heartbeat time-out.
    Lost(Loss),
}

/// What one node knows. The maps are by broker name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Sightings {
    pub groups: BTreeMap<String, BTreeMap<BrokerId, Sighting>>,
    /// Of the replicas that it has lost, however long ago.
    pub last_heartbeats: BTreeMap<String, BTreeMap<BrokerId, Heartbeat>>,
    /// It has listened for a heartbeat time-out. A leader of release 0.1.1 waits for that.
    pub is_complete: bool,
}

#[derive(Debug, Default)]
pub struct Evidence {
    /// By the node's name.
    pub nodes: BTreeMap<String, Sightings>,
    pub is_from_majority: bool,
}

impl Evidence {
    pub fn findings(&self, name: &str) -> Findings {
        let mut findings = Findings::default();
        for (node, sightings) in &self.nodes {
            for (&id, heartbeat) in sightings.last_heartbeats.get(name).into_iter().flatten() {
                findings.entry(id).note(heartbeat, None);
            }
            for (&id, sighting) in sightings.groups.get(name).into_iter().flatten() {
                match sighting {
                    Sighting::Heard(heartbeat) => findings.entry(id).note(heartbeat, Some(node)),
                    Sighting::Lost(_) => findings.entry(id).was_just_lost = true,
                }
            }
        }
        findings
    }
}

//! What the nodes know together about brokers. A broker is alive if any of them hears it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Alive, BrokerId, Rank};

/// How a node saw a broker go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Loss {
    Closed,
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sighting {
    Heard(Rank),
    Lost(Loss),
}

/// What one node knows. The default is for one that knows nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sightings {
    /// By broker name.
    pub groups: BTreeMap<String, BTreeMap<BrokerId, Sighting>>,
    /// It has listened for a full heartbeat time-out, so a broker that it does not list is not talking to it.
    pub is_complete: bool,
}

/// The sightings of every node that is in touch with the leader, by its name.
#[derive(Debug, Default)]
pub struct Evidence(pub BTreeMap<String, Sightings>);

/// What is known of a broker that no node hears.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// Some node has not had the time to hear it.
    Unsure,
    /// No node saw it go. It may have been talking only to a node that is gone.
    Unexplained,
    Lost(Loss),
}

impl Evidence {
    pub fn alive(&self, name: &str) -> Alive {
        let mut alive = Alive::new();
        for (&id, sighting) in self.0.values().filter_map(|node| node.groups.get(name)).flatten() {
            if let Sighting::Heard(rank) = *sighting {
                alive.entry(id).and_modify(|best| *best = rank.max(*best)).or_insert(rank);
            }
        }
        alive
    }

    pub fn heard_by(&self, name: &str, id: BrokerId) -> Vec<String> {
        let hears = |node: &Sightings| matches!(node.of(name, id), Some(Sighting::Heard(_)));
        self.0.iter().filter(|(_, node)| hears(node)).map(|(node, _)| node.clone()).collect()
    }

    /// `None` if some node hears the broker.
    pub fn absence(&self, name: &str, id: BrokerId) -> Option<Absence> {
        let mut absence = Absence::Unexplained;
        for node in self.0.values() {
            match node.of(name, id) {
                Some(Sighting::Heard(_)) => return None,
                Some(Sighting::Lost(loss)) if absence != Absence::Unsure => absence = Absence::Lost(loss),
                None if !node.is_complete => absence = Absence::Unsure,
                _ => {}
            }
        }
        Some(absence)
    }
}

impl Sightings {
    fn of(&self, name: &str, id: BrokerId) -> Option<Sighting> {
        self.groups.get(name)?.get(&id).copied()
    }
}

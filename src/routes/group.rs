//! A broker group as readers see it.

use std::collections::{BTreeMap, BTreeSet};

use crate::util::quoted;
use crate::wire::body::{BrokerData, MASTER_ID};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub data: BrokerData,
    /// More than one only where two clusters use the same broker name.
    pub clusters: BTreeSet<String>,
    /// By broker address.
    pub filter_servers: BTreeMap<String, Vec<String>>,
    /// The addresses of the members that are silent. A route leaves them out if it can do without them.
    pub hidden: BTreeSet<String>,
}

impl Group {
    pub fn name(&self) -> &str {
        &self.data.broker_name
    }

    pub fn has_master(&self) -> bool {
        self.data.broker_addrs.contains_key(&MASTER_ID)
    }

    pub fn has_heard_master(&self) -> bool {
        self.data.broker_addrs.get(&MASTER_ID).is_some_and(|master| !self.hidden.contains(master))
    }

    pub fn is_wholly_hidden(&self) -> bool {
        self.hidden.len() == self.data.broker_addrs.len()
    }

    /// `data` is the group's own, or that with an acting master.
    pub fn without_hidden(&self, data: &BrokerData) -> BrokerData {
        let mut data = data.clone();
        data.broker_addrs.retain(|_, address| !self.hidden.contains(address));
        data
    }

    /// A warning, if two clusters use this broker name.
    pub fn name_clash(&self) -> Option<String> {
        (self.clusters.len() > 1).then(|| {
            let (name, clusters) = (self.name(), quoted(&self.clusters));
            format!("the clusters {clusters} share the broker name {name:?}, so their routes are mixed")
        })
    }

    /// The group with its lowest slave shown as the master, if it lacks one and allows that.
    pub fn with_acting_master(&self) -> Option<BrokerData> {
        if self.has_master() || !self.data.enable_acting_master {
            return None;
        }
        let mut data = self.data.clone();
        let (_, address) = data.broker_addrs.pop_first()?;
        data.broker_addrs.insert(MASTER_ID, address);
        Some(data)
    }

    /// `ZoneRouteRPCHook`: a group that shows no master stays in every zone's routes, for its slaves' messages.
    pub fn serves_zone(&self, zone: &str, acting: bool) -> bool {
        fn folded(text: &str) -> impl Iterator<Item = char> {
            text.chars().flat_map(char::to_lowercase)
        }
        let matches = |own: &str| {
            if own.is_ascii() && zone.is_ascii() {
                own.eq_ignore_ascii_case(zone)
            } else {
                folded(own).eq(folded(zone))
            }
        };
        self.data.zone_name.as_deref().is_some_and(matches) || !(acting || self.has_master())
    }
}

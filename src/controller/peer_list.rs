//! The nodes that the settings name, for either of upstream's back ends.
//!
//! The list says whom a new group starts with, and where each node is. Who is a member from then on is Raft's to say.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::config::{ControllerType, Settings};
use crate::net::host_and_port;

#[derive(Clone, Debug)]
pub struct PeerList {
    pub group: String,
    pub own_name: String,
    /// By name, which upstream calls the id. An address is as written, for brokers and peers to dial.
    pub addresses: BTreeMap<String, String>,
}

impl PeerList {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        let (group, nodes, own_name, own_key) = match settings.controller_type {
            ControllerType::DLedger => (
                settings.controller_group.as_ref().map_or("", |group| &group.0),
                dledger_nodes(settings)?,
                settings.controller_self_id.as_ref().map_or("", |id| &id.0),
                "controllerDLegerSelfId",
            ),
            ControllerType::JRaft => (
                &*settings.jraft_group.0,
                jraft_nodes(settings)?,
                &*settings.jraft_server_id.0,
                "jRaftServerId",
            ),
        };
        let mut addresses = BTreeMap::new();
        for (name, address) in nodes {
            let is_taken = addresses.values().any(|other| other == address);
            if addresses.insert(name.to_owned(), address.to_owned()).is_some() || is_taken {
                return Err(format!("the id {name:?} or the address {address:?} is listed twice"));
            }
        }
        if !addresses.contains_key(own_name) {
            return Err(format!("{own_key} is {own_name:?}, and must be one of {:?}", addresses.keys()));
        }
        Ok(Self { group: group.into(), own_name: own_name.into(), addresses })
    }

    pub fn names(&self) -> Vec<String> {
        self.addresses.keys().cloned().collect()
    }

    pub fn own_address(&self) -> &str {
        &self.addresses[&self.own_name]
    }

    pub fn own_port(&self) -> u16 {
        host_and_port(self.own_address()).map_or(0, |(_, port)| port)
    }

    /// An address that would lead a broker or a peer on another host to its own.
    pub fn misleading_address(&self, has_remote_callers: bool) -> Option<&str> {
        let mut addresses = self.addresses.values().map(String::as_str);
        let spans_hosts = has_remote_callers || !addresses.clone().all(is_loopback);
        addresses.find(|address| {
            ip(address).is_some_and(|ip| ip.is_unspecified()) || spans_hosts && is_loopback(address)
        })
    }
}

fn ip(address: &str) -> Option<IpAddr> {
    host_and_port(address)?.0.parse().ok()
}

fn is_loopback(address: &str) -> bool {
    address.starts_with("localhost:") || ip(address).is_some_and(|ip| ip.is_loopback())
}

fn dledger_nodes(settings: &Settings) -> Result<Vec<(&str, &str)>, String> {
    const EXPECTED: &str = "controllerDLegerPeers must list every node, as in n0-host0:9878;n1-host1:9878";
    let list = settings.controller_peers.as_ref().ok_or(EXPECTED)?;
    // A host name may have dashes too. In DLedger an id has none; here each has as many as this node's.
    let dashes = settings.controller_self_id.as_ref().map_or(0, |id| id.0.matches('-').count());
    let hint = if dashes > 0 { ". Every id must have as many hyphens as controllerDLegerSelfId" } else { "" };
    let nodes = entries(&list.0, ';').map(|entry| {
        let node = entry.match_indices('-').nth(dashes).map(|(at, _)| (&entry[..at], &entry[at + 1..]));
        node.filter(|(name, address)| is_node(name, address))
            .ok_or_else(|| format!("{EXPECTED}, but has {entry:?}{hint}"))
    });
    nodes.collect()
}

/// jRaft's own addresses serve only as names: peers talk on the port that brokers use.
fn jraft_nodes(settings: &Settings) -> Result<Vec<(&str, &str)>, String> {
    let (names, addresses) =
        (entries(&settings.jraft_peers.0, ','), entries(&settings.jraft_addresses.0, ','));
    if names.clone().count() != addresses.clone().count() {
        return Err("jRaftInitConf and jRaftControllerRPCAddr must list the same number of nodes".to_owned());
    }
    let read = |(name, address)| {
        (is_node(name, address).then_some((name, address)))
            .ok_or_else(|| format!("jRaftControllerRPCAddr has {address:?}, which is not host:port"))
    };
    names.zip(addresses).map(read).collect()
}

fn entries(list: &str, separator: char) -> impl Iterator<Item = &str> + Clone {
    list.split(separator).map(str::trim).filter(|entry| !entry.is_empty())
}

pub fn is_node(name: &str, address: &str) -> bool {
    !name.is_empty() && !name.contains(';') && host_and_port(address).is_some_and(|(_, port)| port != 0)
}

/// The settings of one node in a test.
#[cfg(any(test, feature = "internals"))]
pub fn test_config(peers: &str, own_name: &str, others: &[(&str, &str)]) -> crate::config::Config {
    let mut config = crate::config::Config::default();
    let identity = [("controllerDLegerPeers", peers), ("controllerDLegerSelfId", own_name)];
    identity.iter().chain(others).for_each(|(key, value)| config.set(key, value).unwrap());
    config
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dledger(peers: &str) -> Result<PeerList, String> {
        PeerList::new(test_config(peers, "n1", &[]).settings())
    }

    #[test]
    fn order_spaces_and_a_last_separator_do_not_matter() {
        for peers in ["n0-rmq-0.rmq:9878;n1-[::1]:9868", "n1-[::1]:9868 ; n0-rmq-0.rmq:9878; # two"] {
            let list = dledger(peers).unwrap();
            assert_eq!(Vec::from_iter(list.addresses.values()), ["rmq-0.rmq:9878", "[::1]:9868"]);
            assert_eq!((&*list.own_name, list.own_port()), ("n1", 9868));
        }
    }

    #[test]
    fn the_own_id_shows_where_ids_with_hyphens_end() {
        let read = |peers| PeerList::new(test_config(peers, "ctl-1", &[]).settings());
        let list = read("ctl-0-ctl-0.mq-ctl:9878;ctl-1-ctl-1.mq-ctl:9878").unwrap();
        assert_eq!(list.names(), ["ctl-0", "ctl-1"]);
        assert_eq!(list.own_address(), "ctl-1.mq-ctl:9878");
        assert!(read("n0-a:1;ctl-1-b:1").unwrap_err().contains("as many hyphens"));
    }

    #[test]
    fn jraft_ids_are_paired_with_the_addresses_for_brokers() {
        let config = test_config("", "", &[("controllerType", "jRaft"), ("jRaftServerId", "localhost:9881")]);
        let list = PeerList::new(config.settings()).unwrap();
        assert_eq!((&*list.group, list.own_address()), ("jRaft-Controller", "localhost:9771"));
        assert_eq!(list.addresses["localhost:9882"], "localhost:9772");
    }

    #[test]
    fn an_address_that_other_hosts_cannot_dial_is_found() {
        for (peers, has_remote_callers, misleading) in [
            ("n0-a:1;n1-0.0.0.0:1", false, Some("0.0.0.0:1")),
            ("n1-[::]:1", false, Some("[::]:1")),
            ("n0-10.0.0.1:1;n1-localhost:1", false, Some("localhost:1")),
            ("n0-127.0.0.1:1;n1-localhost:2", false, None),
            ("n1-127.0.0.1:1", true, Some("127.0.0.1:1")),
            ("n0-10.0.0.1:1;n1-b:1", true, None),
        ] {
            assert_eq!(dledger(peers).unwrap().misleading_address(has_remote_callers), misleading, "{peers}");
        }
    }

    #[test]
    fn a_bad_list_is_explained() {
        for (peers, explanation) in [
            ("", "must list every node"),
            ("a:9878", "but has \"a:9878\""),
            ("n1-a", "but has \"n1-a\""),
            ("n1-a:0", "but has \"n1-a:0\""),
            ("n0-a:1,n1-b:1", "but has"),
            ("n1-a:1;n1-b:1", "listed twice"),
            ("n0-a:1;n1-a:1", "listed twice"),
            ("n0-a:1", "controllerDLegerSelfId is \"n1\", and must be one of [\"n0\"]"),
        ] {
            let error = dledger(peers).unwrap_err();
            assert!(error.contains(explanation), "{peers}: {error}");
        }
    }
}

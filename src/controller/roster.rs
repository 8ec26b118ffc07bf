//! The nodes of a Controller group, from either back end's settings.

use std::ops::Range;
use std::path::PathBuf;

use crate::config::{ControllerType, Settings};
use crate::net::host_and_port;

/// A node's place in the store's list of members, which a new store sorts by id. So the order of a peer list
/// and its addresses may change.
pub type NodeNumber = u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: String,
    /// As written, for brokers and peers to dial.
    pub address: String,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug)]
pub struct Roster {
    pub group: String,
    pub own_number: NodeNumber,
    members: Vec<Member>,
    style: ControllerType,
}

impl Roster {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        let (group, mut members, own_id, own_key) = match settings.controller_type {
            ControllerType::DLedger => (
                settings.controller_group.as_ref().map_or("", |group| &group.0),
                dledger_members(settings)?,
                settings.controller_self_id.as_ref().map_or("", |id| &id.0),
                "controllerDLegerSelfId",
            ),
            ControllerType::JRaft => (
                &*settings.jraft_group.0,
                jraft_members(settings)?,
                &*settings.jraft_server_id.0,
                "jRaftServerId",
            ),
        };
        members.sort_by(|a, b| a.id.cmp(&b.id));
        for (index, member) in members.iter().enumerate() {
            if members[..index].iter().any(|other| other.id == member.id || other.address == member.address) {
                return Err(format!(
                    "the id {:?} or the address {:?} is listed twice",
                    member.id, member.address
                ));
            }
        }
        let own_number = members.iter().position(|member| member.id == own_id).ok_or_else(|| {
            let ids: Vec<_> = members.iter().map(|member| &member.id).collect();
            format!("{own_key} is {own_id:?}, and must be one of {ids:?}")
        })?;
        let style = settings.controller_type;
        Ok(Self { group: group.to_owned(), own_number: own_number as NodeNumber, members, style })
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn numbers(&self) -> Range<NodeNumber> {
        0..self.members.len() as NodeNumber
    }

    pub fn others(&self) -> impl Iterator<Item = NodeNumber> {
        self.numbers().filter(|&number| number != self.own_number)
    }

    /// Numbers the members in the order of `ids`, unless those are other members.
    pub fn renumber(&mut self, ids: &[String]) {
        let place = |member: &Member| ids.iter().position(|id| *id == member.id);
        if let Some(own) = place(self.own())
            && ids.len() == self.members.len()
            && self.members.iter().all(|member| place(member).is_some())
        {
            self.members.sort_by_key(place);
            self.own_number = own as NodeNumber;
        }
    }

    pub fn ids(&self) -> Vec<String> {
        self.members.iter().map(|member| member.id.clone()).collect()
    }

    pub fn member(&self, number: NodeNumber) -> &Member {
        &self.members[number as usize]
    }

    pub fn own(&self) -> &Member {
        self.member(self.own_number)
    }

    /// The `peers` field of a metadata reply.
    pub fn listing(&self) -> String {
        let entry = |Member { id, address, .. }: &Member| match self.style {
            ControllerType::DLedger => format!("{id}:{address};"),
            ControllerType::JRaft => format!("{address};"),
        };
        self.members.iter().map(entry).collect()
    }
}

pub fn store_path(settings: &Settings) -> PathBuf {
    let in_home = match settings.controller_type {
        ControllerType::DLedger => "DLedgerController",
        ControllerType::JRaft => "jRaftController",
    };
    settings
        .controller_store_path
        .clone()
        .unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(in_home))
}

fn dledger_members(settings: &Settings) -> Result<Vec<Member>, String> {
    const EXPECTED: &str = "controllerDLegerPeers must list every node, as in n0-host0:9878;n1-host1:9878";
    let list = settings.controller_peers.as_ref().ok_or(EXPECTED)?;
    let read = |entry: &str| {
        // As in DLedger, the id ends at the first dash, since a host name may have more.
        let member = entry.split_once('-').and_then(|(id, address)| member(id, address));
        member.ok_or_else(|| format!("{EXPECTED}, but has {entry:?}"))
    };
    entries(&list.0, ';').map(read).collect()
}

/// jRaft's own addresses serve only as ids: peers talk on the port that brokers use.
fn jraft_members(settings: &Settings) -> Result<Vec<Member>, String> {
    let (ids, addresses) = (entries(&settings.jraft_peers.0, ','), entries(&settings.jraft_addresses.0, ','));
    if ids.clone().count() != addresses.clone().count() {
        return Err("jRaftInitConf and jRaftControllerRPCAddr must list the same number of nodes".to_owned());
    }
    let read = |(id, address)| {
        member(id, address)
            .ok_or_else(|| format!("jRaftControllerRPCAddr has {address:?}, which is not host:port"))
    };
    ids.zip(addresses).map(read).collect()
}

fn entries(list: &str, separator: char) -> impl Iterator<Item = &str> + Clone {
    list.split(separator).map(str::trim).filter(|entry| !entry.is_empty())
}

fn member(id: &str, address: &str) -> Option<Member> {
    let (host, port) = host_and_port(address).filter(|&(_, port)| port != 0 && !id.is_empty())?;
    Some(Member { id: id.to_owned(), address: address.to_owned(), host: host.to_owned(), port })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    fn roster(settings: &[(&str, &str)]) -> Result<Roster, String> {
        let mut config = Config::default();
        settings.iter().for_each(|(key, value)| config.set(key, value).unwrap());
        Roster::new(config.settings())
    }

    fn dledger(peers: &str) -> Result<Roster, String> {
        roster(&[("controllerDLegerPeers", peers), ("controllerDLegerSelfId", "n1")])
    }

    #[test]
    fn order_spaces_and_a_last_separator_do_not_matter() {
        for peers in ["n0-rmq-0.rmq:9878;n1-[::1]:9868", "n1-[::1]:9868 ; n0-rmq-0.rmq:9878; # two"] {
            let roster = dledger(peers).unwrap();
            assert_eq!(roster.listing(), "n0:rmq-0.rmq:9878;n1:[::1]:9868;");
            assert_eq!((roster.own_number, &*roster.own().host, roster.own().port), (1, "::1", 9868));
        }
    }

    #[test]
    fn jraft_ids_are_paired_with_the_addresses_for_brokers() {
        let roster = roster(&[("controllerType", "jRaft"), ("jRaftServerId", "localhost:9881")]).unwrap();
        assert_eq!((&*roster.group, &*roster.own().address), ("jRaft-Controller", "localhost:9771"));
        assert_eq!(roster.listing(), "localhost:9770;localhost:9771;localhost:9772;");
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

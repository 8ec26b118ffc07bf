//! How nodes with empty stores become a group.
//!
//! A node cannot tell a first start from a lost disk, so it asks the others. Several may found at once: each names
//! the same nodes, so their majorities overlap, and Raft lets one of the first entries win.

use std::collections::BTreeMap;

use tokio::time::{sleep, timeout};
use tracing::info;

use super::raft::format::{Member, NodeNumber, random_id};
use super::raft::{Peers, Raft};
use crate::util::{listed, quoted};

/// Returns once this node has a log, its own or a leader's.
pub async fn run(raft: &Raft, peers: &Peers) {
    // Time for nodes that start together to answer, and for a group that has this one as a member to call it.
    sleep(peers.election_timeout).await;
    let mut news = peers.news.subscribe();
    while peers.members().nodes.is_empty() && !peers.store.has_history() {
        if let Ok(members) = founders(peers)
            && raft.initialize(members).await.is_ok()
        {
            return info!("this Controller founds its group, since no node that answers has a history");
        }
        let _ = timeout(peers.election_timeout / 4, news.changed()).await;
    }
}

/// The first voters, or why this node must wait. One that does not answer gets a store id that no store has, and
/// later joins as after a lost disk.
pub fn founders(peers: &Peers) -> Result<BTreeMap<NodeNumber, Member>, String> {
    if let Some(name) = peers.unlisted_caller() {
        return Err(format!("{name:?} of a running group calls it, and is missing from its peer list"));
    }
    let (list, contacts) = (&peers.list, peers.contacts());
    let (mut members, mut absent) = (BTreeMap::new(), Vec::new());
    for (name, address) in list.addresses.clone() {
        let contact = contacts.get(&name).cloned().unwrap_or_default();
        let store = match contact.report() {
            _ if name == list.own_name => peers.store.id(),
            Some(report) if report.has_history => return Err(format!("{name} has a history")),
            Some(report) if report.list != list.names() => {
                return Err(format!("{name} has the list {}", quoted(&report.list)));
            }
            Some(report) => report.store,
            None if contact.refuses => return Err(contact.error.unwrap_or_default()),
            None if contact.error.is_none() => return Err(format!("{name} has not answered yet")),
            None => {
                absent.push(name.clone());
                random_id()
            }
        };
        members.insert(store, Member { name, address, store });
    }
    if absent.len() * 2 >= list.addresses.len() {
        return Err(format!("there is no majority without {}", listed(absent)));
    }
    Ok(members)
}

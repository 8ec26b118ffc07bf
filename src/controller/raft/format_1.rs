//! Converting a store of format 1, which knew the members only by their places in the first peer list.
//!
//! Each node converts its own store, and all must arrive at the same members. So the ids come from the names.

use std::collections::BTreeMap;

use twox_hash::XxHash3_64;

use super::format::{Content, IDS, Member, Members, NodeNumber, Record, SnapshotHeader, encode};
use super::rows::{Change, Rows};
use super::store::{
    FORMAT, GROUP_ID, LATEST_FORMAT, OWNER, Owner, PURGED, SNAPSHOT_HEADER, STORE_ID, StoreError, VOTE,
};
use crate::controller::peer_list::PeerList;

pub fn convert(rows: &Rows, owner: &Owner, list: &PeerList) -> Result<Vec<Change>, StoreError> {
    // A store that no leader has written to may stand on a replaced disk.
    if !rows.values.contains_key(PURGED) && rows.log.keys().all(|&index| index == 0) {
        let emptying = [Change::put(VOTE, &()), Change::RemoveEntries(0..=0)];
        return Ok(super::store::empty(list).into_iter().chain(emptying).collect());
    }
    let nodes = founders(owner, list)?;
    let own = nodes.values().find(|member| member.name == owner.id);
    let own = own.ok_or_else(|| StoreError::Damaged(format!("its {OWNER} is no member")))?;
    let mut changes = vec![Change::put(FORMAT, &LATEST_FORMAT), Change::put(STORE_ID, &own.store)];
    let members = Members { voters: vec![nodes.keys().copied().collect()], nodes };
    changes.push(Change::put(GROUP_ID, &members.group_id()));
    if let Some(header) = rows.get::<SnapshotHeader>(SNAPSHOT_HEADER)? {
        changes
            .push(Change::put(SNAPSHOT_HEADER, &SnapshotHeader { nodes: members.nodes.clone(), ..header }));
    }
    if let Some(first) = rows.log.get(&0) {
        let record = Record { content: Content::Members(members), ..serde_json::from_slice(first)? };
        changes.push(Change::Append(0, encode(&record)));
    }
    Ok(changes)
}

fn founders(owner: &Owner, list: &PeerList) -> Result<BTreeMap<NodeNumber, Member>, StoreError> {
    let identify = |(number, name): (NodeNumber, &String)| {
        let address = list.addresses.get(name).ok_or_else(|| StoreError::UnlistedFounder(name.clone()))?;
        let hash = XxHash3_64::oneshot(&encode(&(&owner.group, &owner.members, name)));
        let store = IDS.start + hash % (IDS.end - IDS.start);
        Ok((number, Member { name: name.clone(), address: address.clone(), store }))
    };
    (0..).zip(&owner.members).map(identify).collect()
}

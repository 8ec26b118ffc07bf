//! Replicas joining a group, moving, and being forgotten.

use std::collections::BTreeSet;

use super::{BrokerId, Conditions, FIRST_ID, Rejection, Replica, ReplicaGroup};

pub(super) fn apply_id(
    name: &str,
    slot: &mut Option<ReplicaGroup>,
    cluster: &str,
    id: BrokerId,
    check_code: &str,
    conditions: &Conditions,
) -> Result<(), Rejection> {
    match slot.as_ref().map(|group| group.replicas.get(&id)) {
        None if id != FIRST_ID => return Err(Rejection::NotFirstId(id, name.into())),
        Some(Some(holder)) if holder.check_code.as_deref() == Some(check_code) => return Ok(()),
        Some(holder) if holder.is_some() || id < FIRST_ID => return Err(Rejection::IdTaken(id, name.into())),
        _ if conditions.is_full => return Err(Rejection::Full),
        _ => {}
    }
    let group =
        slot.get_or_insert_with(|| ReplicaGroup { cluster: cluster.into(), ..ReplicaGroup::default() });
    let address = check_code.split_once(';').map_or(check_code, |(address, _)| address);
    group.replicas.insert(id, Replica { address: address.into(), check_code: Some(check_code.into()) });
    group.next_id = group.next_id.max(id).saturating_add(1);
    Ok(())
}

impl ReplicaGroup {
    pub(super) fn register(&mut self, name: &str, id: BrokerId, address: &str) -> Result<(), Rejection> {
        let replica = self.replicas.get_mut(&id).ok_or_else(|| Rejection::UnknownId(id, name.into()))?;
        address.clone_into(&mut replica.address);
        Ok(())
    }
}

pub(super) fn clean(
    name: &str,
    slot: &mut Option<ReplicaGroup>,
    ids: &BTreeSet<BrokerId>,
    even_if_alive: bool,
    conditions: &Conditions,
) -> Result<(), Rejection> {
    let group = slot.as_mut().ok_or_else(|| Rejection::NothingToClean(name.into()))?;
    if !even_if_alive {
        if ids.is_empty() && group.master.is_some() {
            return Err(Rejection::GroupAlive(name.into()));
        }
        if let Some(&id) = ids.iter().find(|&&id| conditions.findings.of(id).is_heard()) {
            return Err(Rejection::ReplicaAlive(id, name.into()));
        }
    }
    group.replicas.retain(|id, _| !ids.contains(id));
    group.in_sync.retain(|id| !ids.contains(id));
    if group.master.is_some_and(|master| ids.contains(&master)) {
        group.vacate(conditions);
    }
    // While a replica remains, so do the epochs that it has seen.
    if ids.is_empty() || group.replicas.is_empty() {
        *slot = None;
    }
    Ok(())
}

//! Choosing a master, and changing the set that it may be chosen from (`ReplicasInfoManager`).

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{BrokerId, Conditions, Election, Group, Refusal};

impl Group {
    pub(super) fn elect(
        &mut self,
        name: &str,
        election: Election,
        conditions: &Conditions,
    ) -> Result<(), Refusal> {
        let winner = match election.broker {
            // Nothing has been written yet, and the broker's first heartbeat may still be on its way.
            Some(id) if self.master_epoch == 0 && self.replicas.contains_key(&id) => Some(id),
            Some(id) if self.master_epoch == 0 => return Err(Refusal::UnknownId(id, name.into())),
            _ => self.choose(self.in_sync.iter(), election, conditions).or_else(|| {
                self.choose(self.replicas.keys(), election, conditions).filter(|_| conditions.allow_unclean)
            }),
        };
        match winner {
            Some(id) if winner == self.master => Err(Refusal::MasterStillExists(id, name.into())),
            Some(id) => {
                self.master = winner;
                self.master_epoch += 1;
                self.in_sync = BTreeSet::from([id]);
                self.in_sync_epoch += 1;
                Ok(())
            }
            None if election.broker.is_some() => Err(Refusal::NoCandidate),
            None => {
                // Leaving epoch 0 with an empty set would rule out every later election.
                if self.master_epoch > 0 {
                    self.vacate();
                }
                Err(Refusal::MasterNotAvailable)
            }
        }
    }

    /// A higher epoch with no master makes each broker that sees it ask for an election.
    pub(super) fn vacate(&mut self) {
        self.master = None;
        self.master_epoch += 1;
    }

    /// As `DefaultElectPolicy`. Ties go to the lowest id.
    fn choose<'a>(
        &self,
        pool: impl Iterator<Item = &'a BrokerId>,
        election: Election,
        conditions: &Conditions,
    ) -> Option<BrokerId> {
        pool.filter(|&&id| !election.designated || election.broker == Some(id))
            .filter_map(|&id| Some((id, conditions.alive.get(&id)?)))
            .max_by_key(|&(id, rank)| (self.master == Some(id), rank, Reverse(id)))
            .map(|(id, _)| id)
    }

    pub(super) fn alter_in_sync(
        &mut self,
        caller: BrokerId,
        master_epoch: i32,
        members: &BTreeSet<BrokerId>,
        in_sync_epoch: i32,
        conditions: &Conditions,
    ) -> Result<(), Refusal> {
        if *members == self.in_sync {
            return Err(Refusal::SetUnchanged);
        }
        if self.master != Some(caller) {
            return Err(Refusal::NotMaster { master: self.master, caller });
        }
        if master_epoch != self.master_epoch {
            return Err(Refusal::StaleMasterEpoch { current: self.master_epoch, given: master_epoch });
        }
        if in_sync_epoch != self.in_sync_epoch {
            return Err(Refusal::StaleSetEpoch { current: self.in_sync_epoch, given: in_sync_epoch });
        }
        for id in members {
            if !self.replicas.contains_key(id) {
                return Err(Refusal::UnknownMember(*id));
            }
            if !conditions.alive.contains_key(id) {
                return Err(Refusal::DeadMember(*id));
            }
        }
        if !members.contains(&caller) {
            return Err(Refusal::SetLacksMaster(caller));
        }
        self.in_sync.clone_from(members);
        self.in_sync_epoch += 1;
        Ok(())
    }
}

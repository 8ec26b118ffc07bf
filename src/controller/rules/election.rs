//! Choosing a master, and changing the set that it may be chosen from (`ReplicasInfoManager`).

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Alive, BrokerId, Conditions, Election, Group, Refusal};

/// Brokers ignore a set whose epoch is not above their own, and do not report that one. So a state that is behind
/// them skips more epochs than it can have lost.
const SET_EPOCHS_SKIPPED: i32 = 1 << 16;

impl Group {
    pub(super) fn elect(
        &mut self,
        name: &str,
        election: Election,
        conditions: &Conditions,
    ) -> Result<(), Refusal> {
        let later_epoch = self.later_epoch(&conditions.alive);
        let keeps_master = self.master.is_some() && conditions.master_may_live && !election.designated;
        let winner = match election.broker {
            // Nothing has been written yet, and the broker's first heartbeat may still be on its way.
            Some(id) if self.master_epoch == 0 && self.replicas.contains_key(&id) => Some(id),
            Some(id) if self.master_epoch == 0 => return Err(Refusal::UnknownId(id, name.into())),
            _ if let Some(epoch) = later_epoch => {
                let winner = self.choose_while_behind(election, conditions).filter(|_| !keeps_master);
                Some(winner.ok_or(Refusal::Behind { held: self.master_epoch, reported: epoch })?)
            }
            _ if keeps_master => self.master,
            _ => self.choose(self.in_sync.iter(), election, conditions).or_else(|| {
                self.choose(self.replicas.keys(), election, conditions).filter(|_| conditions.allow_unclean)
            }),
        };
        match winner {
            Some(id) if winner == self.master && later_epoch.is_none() => {
                Err(Refusal::MasterStillExists(id, name.into()))
            }
            Some(id) => {
                self.master = winner;
                self.raise_epoch(&conditions.alive);
                self.in_sync = BTreeSet::from([id]);
                self.in_sync_epoch = self.in_sync_epoch.saturating_add(1);
                Ok(())
            }
            None if election.broker.is_some() => Err(Refusal::NoCandidate),
            None => {
                // Leaving epoch 0 with an empty set would rule out every later election.
                if self.master_epoch > 0 {
                    self.vacate(&conditions.alive);
                }
                Err(Refusal::MasterNotAvailable)
            }
        }
    }

    /// A higher epoch with no master makes each broker that sees it ask for an election.
    pub(super) fn vacate(&mut self, alive: &Alive) {
        self.master = None;
        self.raise_epoch(alive);
    }

    fn raise_epoch(&mut self, alive: &Alive) {
        if let Some(later) = self.later_epoch(alive) {
            self.master_epoch = later;
            self.in_sync_epoch = self.in_sync_epoch.saturating_add(SET_EPOCHS_SKIPPED);
        }
        self.master_epoch += 1;
    }

    /// The set may be out of date. So an admin may name any live replica, and otherwise a member of the set wins
    /// only if no live replica is ahead of it.
    fn choose_while_behind(&self, election: Election, conditions: &Conditions) -> Option<BrokerId> {
        let best = self.choose(self.replicas.keys(), election, conditions)?;
        if election.designated {
            return Some(best);
        }
        let progress = |id| conditions.alive.get(&id).map(|rank| (rank.epoch, rank.max_offset));
        self.choose(self.in_sync.iter(), election, conditions)
            .filter(|&member| progress(member) == progress(best))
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
        self.in_sync_epoch = self.in_sync_epoch.saturating_add(1);
        Ok(())
    }
}

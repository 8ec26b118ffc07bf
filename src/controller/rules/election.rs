//! Choosing a master, and changing the set that it may be chosen from (`ReplicasInfoManager`).

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{BrokerId, Conditions, Election, Findings, Rejection, ReplicaGroup, Unfit};

impl ReplicaGroup {
    pub(super) fn elect(
        &mut self,
        name: &str,
        election: Election,
        conditions: &Conditions,
    ) -> Result<(), Rejection> {
        let (findings, in_doubt) = (&conditions.findings, self.is_in_doubt(&conditions.findings));
        let is_first = self.master_epoch == 0 && !in_doubt;
        let winner = match election {
            // Nothing has been written yet, and the broker's first heartbeat may still be on its way.
            Election::Broker(id) | Election::Admin { id, .. } if is_first => Some(
                self.replicas.contains_key(&id).then_some(id).ok_or(Rejection::UnknownId(id, name.into()))?,
            ),
            Election::Admin { id, is_forced } => {
                self.check_fitness(id, is_forced || conditions.allow_unclean, findings)
                    .map_err(|why| Rejection::Unfit(id, why))?;
                Some(id)
            }
            _ if in_doubt => Some(
                self.choose_in_doubt(findings)
                    .filter(|_| !conditions.master_may_live)
                    .ok_or(Rejection::InDoubt)?,
            ),
            _ if self.master.is_some() && conditions.master_may_live => self.master,
            _ => (self
                .best(self.in_sync.iter().filter(|&&id| !self.has_left_the_set(id, conditions)), findings))
            .or_else(|| self.best(self.replicas.keys(), findings).filter(|_| conditions.allow_unclean)),
        };
        match (winner, election) {
            (Some(id), _) if winner == self.master && !in_doubt => {
                Err(Rejection::MasterStillExists(id, name.into()))
            }
            (Some(id), _) => {
                self.raise_epoch(conditions);
                (self.master, self.in_sync, self.in_doubt) = (winner, BTreeSet::from([id]), false);
                self.in_sync_epoch = self.in_sync_epoch.saturating_add(1);
                Ok(())
            }
            (None, Election::Controller) => {
                // Leaving epoch 0 with an empty set would rule out every later election.
                if !is_first {
                    // The heartbeats that show it would not outlast a restart of the nodes. Only a live member's
                    // offset is known to be its last.
                    let has_left = |id| findings.of(id).is_heard() && self.has_left_the_set(id, conditions);
                    self.in_sync = self.in_sync.iter().copied().filter(|&id| !has_left(id)).collect();
                    self.vacate(conditions);
                }
                Err(Rejection::MasterNotAvailable)
            }
            (None, _) => Err(Rejection::NoCandidate),
        }
    }

    /// A higher epoch with no master makes each broker that sees it ask for an election.
    pub(super) fn vacate(&mut self, conditions: &Conditions) {
        self.in_doubt = self.is_in_doubt(&conditions.findings);
        self.raise_epoch(conditions);
        self.master = None;
    }

    fn raise_epoch(&mut self, conditions: &Conditions) {
        if self.is_in_doubt(&conditions.findings) {
            self.skip_epochs(conditions);
        }
        self.master_epoch += 1;
    }

    /// The master may have dropped it while no leader could hear of that, or this state may have lost the change.
    /// In a set that is confirmed, a member is behind only where the brokers acknowledge without waiting for it.
    fn has_left_the_set(&self, id: BrokerId, conditions: &Conditions) -> bool {
        !conditions.set_is_confirmed && self.bytes_behind(id, &conditions.findings).is_some()
    }

    /// The last master lacks nothing, whatever an earlier one has confirmed.
    fn bytes_behind(&self, id: BrokerId, findings: &Findings) -> Option<i64> {
        findings.bytes_behind(id).filter(|_| self.master != Some(id) && self.in_sync != BTreeSet::from([id]))
    }

    fn check_fitness(&self, id: BrokerId, may_lose: bool, findings: &Findings) -> Result<(), Unfit> {
        if !self.replicas.contains_key(&id) {
            return Err(Unfit::NoReplica);
        }
        let own = findings.of(id).rank().filter(|_| findings.of(id).is_heard()).ok_or(Unfit::Unheard)?;
        if may_lose {
            Ok(())
        } else if self.is_in_doubt(findings) {
            self.replicas.keys().try_for_each(|&other| match findings.of(other).rank() {
                Some(rank) if rank.progress() > own.progress() => Err(Unfit::BehindReplica(own, other, rank)),
                Some(_) => Ok(()),
                None => Err(Unfit::MayBeBehind(other)),
            })
        } else if !self.in_sync.contains(&id) {
            Err(Unfit::NotInSync)
        } else {
            self.bytes_behind(id, findings).map_or(Ok(()), |bytes| Err(Unfit::Behind(bytes)))
        }
    }

    /// Of those that are alive, as `DefaultElectPolicy`. Ties go to the lowest id.
    pub(super) fn best<'a>(
        &self,
        pool: impl Iterator<Item = &'a BrokerId>,
        findings: &Findings,
    ) -> Option<BrokerId> {
        let alive = pool.copied().filter(|&id| findings.of(id).is_heard());
        alive.max_by_key(|&id| (self.master == Some(id), findings.of(id).rank(), Reverse(id)))
    }

    pub(super) fn alter_in_sync(
        &mut self,
        caller: BrokerId,
        master_epoch: i32,
        members: &BTreeSet<BrokerId>,
        in_sync_epoch: i32,
        conditions: &Conditions,
    ) -> Result<(), Rejection> {
        // A master with a later epoch of the set has made changes that this state has lost.
        if *members == self.in_sync && in_sync_epoch <= self.in_sync_epoch {
            return Err(Rejection::SetUnchanged);
        }
        if self.master != Some(caller) {
            return Err(Rejection::NotMaster { master: self.master, caller });
        }
        if master_epoch != self.master_epoch {
            return Err(Rejection::StaleMasterEpoch { current: self.master_epoch, given: master_epoch });
        }
        if in_sync_epoch < self.in_sync_epoch {
            return Err(Rejection::StaleSetEpoch { current: self.in_sync_epoch, given: in_sync_epoch });
        }
        for id in members {
            if !self.replicas.contains_key(id) {
                return Err(Rejection::UnknownMember(*id));
            }
            if !conditions.findings.of(*id).is_heard() {
                return Err(Rejection::DeadMember(*id));
            }
        }
        if !members.contains(&caller) {
            return Err(Rejection::SetLacksMaster(caller));
        }
        self.in_sync.clone_from(members);
        self.in_sync_epoch = in_sync_epoch.saturating_add(1);
        Ok(())
    }
}

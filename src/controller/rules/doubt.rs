//! The brokers hold the epochs and the data, so they are right wherever they and the state differ.

use std::collections::BTreeSet;

use super::{
    BrokerAnswer, BrokerId, BrokerRole, Conditions, FIRST_ID, Findings, MAX_EPOCH, Replica, ReplicaGroup,
};

/// A broker may have been told of epochs in which nothing was written, and would ignore them a second time.
const EPOCHS_SKIPPED: i32 = 10;
/// A master that runs has found the leader and polled it by then.
const POLL_SECONDS: i32 = 20;

/// Takes in the brokers that the state lacks, and then the word of the master.
pub(super) fn rebuild(slot: &mut Option<ReplicaGroup>, cluster: &str, conditions: &Conditions) {
    for (id, finding) in conditions.findings.iter().filter(|_| !conditions.is_full) {
        let is_known = slot.as_ref().is_some_and(|group| group.replicas.contains_key(&id));
        if let Some(heartbeat) = &finding.heartbeat
            && !is_known
            && finding.is_heard()
            && finding.answers()
        {
            take_in(slot, cluster, id, &heartbeat.address);
        }
    }
    if let Some(group) = slot {
        group.follow_master(conditions);
    }
}

/// A broker that has an id which the state lacks got it from a state that is lost.
pub(super) fn take_in(slot: &mut Option<ReplicaGroup>, cluster: &str, id: BrokerId, address: &str) {
    if (FIRST_ID..BrokerId::MAX).contains(&id) && slot.as_ref().is_none_or(|group| group.cluster == cluster) {
        let new = || ReplicaGroup { cluster: cluster.into(), in_doubt: true, ..ReplicaGroup::default() };
        let group = slot.get_or_insert_with(new);
        group.replicas.entry(id).or_insert_with(|| Replica { address: address.into(), check_code: None });
        group.next_id = group.next_id.max(id + 1);
    }
}

impl ReplicaGroup {
    pub fn is_in_doubt(&self, findings: &Findings) -> bool {
        let is_ahead =
            |(id, rank): (_, super::Rank)| rank.epoch > self.master_epoch && findings.of(id).is_heard();
        self.in_doubt || findings.ranks().any(is_ahead)
    }

    /// The master, unless the brokers show that it is another, or that it has lost its role.
    pub fn credible_master(&self, findings: &Findings) -> Option<BrokerId> {
        let is_contradicted = |master| {
            findings.highest_epoch() > Some(self.master_epoch)
                || matches!(findings.of(master).role(), Some(BrokerRole::Slave { .. } | BrokerRole::None))
        };
        self.master.filter(|&master| !(self.is_in_doubt(findings) && is_contradicted(master)))
    }

    /// The brokers bear out the master and the set: by the master's word, or else by all their heartbeats.
    pub fn is_confirmed(&self, findings: &Findings) -> bool {
        match self.acting_master(findings) {
            Some(acting) => {
                Some(acting) == self.master.map(|master| (master, self.master_epoch, self.in_sync.len()))
            }
            None => {
                self.master.is_some()
                    && findings.highest_epoch() <= Some(self.master_epoch)
                    && self.replicas.keys().all(|&id| findings.of(id).is_on_time())
                    && self.in_sync.iter().all(|&id| findings.bytes_behind(id).is_none())
            }
        }
    }

    /// The replica that says it is the master of the latest epoch, with that epoch and the size of its set.
    fn acting_master(&self, findings: &Findings) -> Option<(BrokerId, i32, usize)> {
        let is_open = self.master.is_none() || self.is_in_doubt(findings);
        let latest = findings.highest_epoch().filter(|_| is_open).unwrap_or(0).max(self.master_epoch);
        let claim = |id| match findings.of(id).answer {
            Some((BrokerAnswer::Report { epoch, role: BrokerRole::Master { in_sync }, .. }, _))
                if (latest..MAX_EPOCH).contains(&epoch) =>
            {
                Some((id, epoch, in_sync))
            }
            _ => None,
        };
        // One that is not heard may be dead, and its address another's.
        let others = self.replicas.keys().copied().filter(|&id| is_open && findings.of(id).is_heard());
        self.master.into_iter().chain(others).find_map(claim)
    }

    /// The master keeps its epoch, so a master that is not the latest after all displaces nobody. The set shrinks
    /// to it, since it does not tell who the members are. It admits them again by itself.
    fn follow_master(&mut self, conditions: &Conditions) {
        let findings = &conditions.findings;
        if self.is_confirmed(findings) {
            self.in_doubt = false;
        } else if let Some((master, epoch, _)) = self.acting_master(findings) {
            let alone = BTreeSet::from([master]);
            let is_told = (self.master, self.master_epoch, &self.in_sync) == (Some(master), epoch, &alone)
                && self.in_sync_epoch > conditions.set_epoch_floor - POLL_SECONDS;
            if !is_told {
                self.in_sync_epoch = self.in_sync_epoch.saturating_add(1).max(conditions.set_epoch_floor);
            }
            (self.master, self.master_epoch, self.in_sync, self.in_doubt) =
                (Some(master), epoch, alone, false);
        } else {
            // Stored, since the broker that shows it may die.
            self.in_doubt = self.is_in_doubt(findings);
        }
    }

    /// With no master running, who can take over without a loss.
    pub(super) fn choose_in_doubt(&self, findings: &Findings) -> Option<BrokerId> {
        if let Some(master) = self.credible_master(findings).map(|master| findings.of(master))
            && master.heartbeat.is_some()
            && !master.is_heard()
        {
            return self
                .best(self.in_sync.iter().filter(|&&id| findings.bytes_behind(id).is_none()), findings);
        }
        // The last master has everything. It may be among the others only if all are here and one has restarted.
        let role = |&id| findings.of(id).role().filter(|_| findings.of(id).is_heard());
        let roles = self.replicas.keys().map(role).collect::<Option<Vec<_>>>()?;
        let has_no_gap = self.replicas.keys().copied().eq(FIRST_ID..FIRST_ID + roles.len() as BrokerId);
        let has_all = self.master_epoch > 0 || roles.len() > 1 && has_no_gap;
        let furthest = findings.ranks().max_by_key(|&(_, rank)| rank).map(|(id, _)| id);
        furthest.filter(|id| has_all && roles.contains(&BrokerRole::None) && self.replicas.contains_key(id))
    }

    /// Goes past every epoch that a broker can hold, before the next one is issued.
    pub(super) fn skip_epochs(&mut self, conditions: &Conditions) {
        self.master_epoch =
            self.master_epoch.max(conditions.findings.highest_epoch().unwrap_or(0)) + EPOCHS_SKIPPED;
        self.in_sync_epoch = self.in_sync_epoch.max(conditions.set_epoch_floor);
    }
}

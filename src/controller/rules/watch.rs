//! The leader's watch over one group: whom to ask, when its master is dead, and what stands in the way of a fail-over.
//!
//! A missing heartbeat is only a suspicion. A 5.x master that is deposed while it runs goes on acknowledging alone,
//! and loses those messages. So it is dead only if its port refuses, or if it neither answers nor feeds a slave.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::findings::RELAY_TIME;
use super::{BrokerAnswer, BrokerId, BrokerRole, Conditions, Finding, Findings, Heartbeat, ReplicaGroup};

/// An election waits this long for the candidates' offsets. Where they cannot be asked, their heartbeats are in by then.
const OFFSET_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    Gone,
    Silent,
}

impl fmt::Display for Death {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Gone => "its process is gone",
            Self::Silent => "it neither serves as the master nor feeds a slave",
        })
    }
}

/// Why a group has no master, or would have none if that died.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trouble {
    InDoubt,
    NoMaster,
    MasterUnheard,
    SetOfOne,
    SuccessorUnheard,
    /// With the cause.
    MasterOutOfReach(String),
}

impl ReplicaGroup {
    /// As far as the state shows.
    pub fn trouble(&self) -> Option<Trouble> {
        match self.master {
            _ if self.in_doubt => Some(Trouble::InDoubt),
            None => Some(Trouble::NoMaster),
            Some(_) => (self.in_sync.len() == 1).then_some(Trouble::SetOfOne),
        }
    }
}

#[derive(Default)]
pub struct Watch {
    /// In this term.
    pub set_is_confirmed: bool,
    /// With the master's epoch in which it was found.
    trouble: Option<(Trouble, i32)>,
    /// Whether the master, with this epoch, answered at its address while it was heard.
    port: Option<(Port, i32)>,
    suspicion: Option<Suspicion>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Port {
    Open,
    /// By a firewall or a NAT, so a refusal says nothing about the master.
    Closed,
}

struct Suspicion {
    /// `None`: the group is in doubt, and any broker may be its master.
    master: Option<BrokerId>,
    epoch: i32,
    began: Instant,
    /// When it last answered or fed a slave.
    lived_at: Option<Instant>,
    /// Only a slave that is in sight shows that it is not fed.
    slaves_in_sight_since: Instant,
    /// Each slave's highest offset and latest time of feeding.
    feeding: BTreeMap<BrokerId, (i64, Option<i64>)>,
    death: Option<Death>,
}

impl Watch {
    /// `listening_since`: silence from before then may have been this node's own deafness.
    pub fn update(
        &mut self,
        group: &ReplicaGroup,
        conditions: &Conditions,
        listening_since: Instant,
        now: Instant,
    ) {
        let findings = &conditions.findings;
        self.set_is_confirmed |= group.is_confirmed(findings);
        let (master, epoch) = (group.credible_master(findings), group.master_epoch);
        self.note_port(group, findings);
        let may_refuse = self.port == Some((Port::Closed, epoch));
        let is_suspect =
            master.map_or(group.is_in_doubt(findings), |master| !findings.of(master).is_on_time());
        let held = self
            .suspicion
            .take()
            .filter(|held| (held.master, held.epoch) == (master, epoch) && held.began >= listening_since);
        self.suspicion = is_suspect.then(|| {
            let mut suspicion = held.unwrap_or_else(|| Suspicion::new(master, epoch, now));
            suspicion.note_signs_of_life(group, conditions, now);
            suspicion.death = suspicion.verdict(group, findings, may_refuse, now);
            suspicion
        });
        self.trouble = self.find_trouble(group, findings, now).map(|trouble| (trouble, epoch));
    }

    /// `None` while the master may be alive.
    pub fn death(&self, group: &ReplicaGroup, findings: &Findings) -> Option<Death> {
        let Suspicion { master, epoch, death, .. } = *self.suspicion.as_ref()?;
        let is_current = (master, epoch) == (group.credible_master(findings), group.master_epoch);
        death.filter(|_| is_current && master.is_none_or(|master| !findings.of(master).is_heard()))
    }

    /// What the state alone does not show.
    pub fn trouble(&self, group: &ReplicaGroup) -> Option<Trouble> {
        self.trouble.clone().filter(|(_, epoch)| *epoch == group.master_epoch).map(|(trouble, _)| trouble)
    }

    /// Every replica is to be asked, and an answer from before this moment is out of date.
    pub fn suspicious_since(&self) -> Option<Instant> {
        Some(self.suspicion.as_ref()?.began)
    }

    /// A broker that stops closes its port before its last heartbeat, so an answer counts for more than a refusal.
    fn note_port(&mut self, group: &ReplicaGroup, findings: &Findings) {
        let Some(master) = group.master.map(|id| findings.of(id)) else { return };
        let own = master.heartbeat.as_ref().filter(|beat| Some(&*beat.address) == group.master_address());
        let was_heard_since =
            |age: &Duration| master.is_heard() && own.is_some_and(|beat| beat.age() + RELAY_TIME < *age);
        let (open, closed) =
            (Some((Port::Open, group.master_epoch)), Some((Port::Closed, group.master_epoch)));
        match &master.answer {
            _ if master.answers() => self.port = open,
            Some((BrokerAnswer::Gone, age)) if was_heard_since(age) && self.port != open => {
                self.port = closed
            }
            _ => {}
        }
    }

    fn find_trouble(&self, group: &ReplicaGroup, findings: &Findings, now: Instant) -> Option<Trouble> {
        if group.is_in_doubt(findings) {
            return Some(Trouble::InDoubt);
        }
        let master = group.master?;
        if let Some(suspicion) = self.suspicion.as_ref().filter(|_| !findings.of(master).is_heard()) {
            let lives = suspicion.lived_at.is_some_and(|at| now < at + suspicion.patience(findings))
                && suspicion.death.is_none();
            return Some(if lives { Trouble::MasterUnheard } else { Trouble::NoMaster });
        }
        match &findings.of(master).answer {
            _ if group.in_sync.len() == 1 => None,
            _ if !group.in_sync.iter().any(|&id| id != master && findings.of(id).is_heard()) => {
                Some(Trouble::SuccessorUnheard)
            }
            Some((BrokerAnswer::Silent(cause), _)) => Some(Trouble::MasterOutOfReach(cause.clone())),
            Some((BrokerAnswer::Gone, _)) => {
                Some(Trouble::MasterOutOfReach("it does not listen at its address".into()))
            }
            _ => None,
        }
    }
}

impl Suspicion {
    fn new(master: Option<BrokerId>, epoch: i32, now: Instant) -> Self {
        Self {
            master,
            epoch,
            began: now,
            lived_at: None,
            slaves_in_sight_since: now,
            feeding: BTreeMap::new(),
            death: None,
        }
    }

    /// An answer that was asked for under this suspicion, and when.
    fn answer<'a>(&self, finding: &'a Finding, now: Instant) -> Option<(&'a BrokerAnswer, Instant)> {
        let (answer, age) = finding.answer.as_ref()?;
        Some((answer, now.checked_sub(*age).filter(|&asked_at| asked_at >= self.began)?))
    }

    fn note_signs_of_life(&mut self, group: &ReplicaGroup, conditions: &Conditions, now: Instant) {
        let findings = &conditions.findings;
        if let Some((answer, asked_at)) = self.master.and_then(|master| self.answer(findings.of(master), now))
            && let BrokerAnswer::Alive | BrokerAnswer::Report { role: BrokerRole::Master { .. }, .. } = answer
        {
            self.lived_at = self.lived_at.max(Some(asked_at));
        }
        let may_win = |id| group.in_sync.contains(&id) || conditions.allow_unclean || self.master.is_none();
        let slaves = Vec::from_iter(
            findings.iter().filter(|&(id, slave)| Some(id) != self.master && may_win(id) && slave.is_heard()),
        );
        if slaves.is_empty() || !slaves.iter().all(|(_, slave)| slave.is_in_sight()) {
            self.slaves_in_sight_since = now;
        }
        for (id, slave) in slaves {
            let offset = slave.rank().map_or(-1, |rank| rank.max_offset);
            let fed_at = if let Some(BrokerRole::Slave { fed_at }) = slave.role() { fed_at } else { None };
            let seen = self.feeding.entry(id).or_insert((offset, fed_at));
            if offset > seen.0 || fed_at.is_some() && fed_at != seen.1 {
                (*seen, self.lived_at) = ((offset.max(seen.0), fed_at.or(seen.1)), Some(now));
            }
        }
    }

    /// With the default time-out it is longer than the 5 s between an idle master's messages to its slaves.
    fn patience(&self, findings: &Findings) -> Duration {
        let heartbeat = self.master.and_then(|master| findings.of(master).heartbeat.as_ref());
        heartbeat.map_or(Heartbeat::DEFAULT_TIMEOUT, |beat| {
            beat.timeout().min(Heartbeat::DEFAULT_TIMEOUT) * 7 / 10
        })
    }

    fn verdict(
        &self,
        group: &ReplicaGroup,
        findings: &Findings,
        may_refuse: bool,
        now: Instant,
    ) -> Option<Death> {
        let has_told_its_offset = |&id: &BrokerId| match self.answer(findings.of(id), now) {
            _ if !findings.of(id).is_heard() => true,
            Some((BrokerAnswer::Report { .. }, _)) => true,
            answer => answer.is_some() && findings.bytes_behind(id).is_none(),
        };
        if now < self.began + OFFSET_TIME && !group.in_sync.iter().all(has_told_its_offset) {
            return None;
        }
        let silent_since = self.slaves_in_sight_since.max(self.lived_at.unwrap_or(self.began));
        match self.master.and_then(|master| self.answer(findings.of(master), now)) {
            Some((BrokerAnswer::Gone, _)) if !may_refuse => Some(Death::Gone),
            _ => (now >= silent_since + self.patience(findings)).then_some(Death::Silent),
        }
    }
}

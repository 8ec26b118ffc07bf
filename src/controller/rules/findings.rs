//! All that the leader knows of one group's brokers: their heartbeats at any node, and their answers when asked.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{BrokerId, Heartbeat, MAX_EPOCH, Rank};

/// A heartbeat that another node passes on is older than it says, by at most this.
pub const RELAY_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BrokerAnswer {
    Report {
        epoch: i32,
        max_offset: i64,
        role: BrokerRole,
    },
    /// It runs, and tells nothing more, as under access control.
    Alive,
    /// Nothing listens at its address, or a broker of another group does.
    Gone,
    Silent(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerRole {
    /// With the size of the set that it waits for before it acknowledges.
    Master { in_sync: usize },
    /// With the time of the last bytes from its master, by its own clock, while it is connected.
    Slave { fed_at: Option<i64> },
    /// It has started, and waits to be told.
    None,
}

#[derive(Clone, Debug, Default)]
pub struct Finding {
    pub heartbeat: Option<Heartbeat>,
    pub heard_by: Vec<String>,
    pub was_just_lost: bool,
    /// The latest, and how long ago it was asked for.
    pub answer: Option<(BrokerAnswer, Duration)>,
}

impl Finding {
    /// `hearer` is the node that still has a lease for this heartbeat.
    pub fn note(&mut self, heartbeat: &Heartbeat, hearer: Option<&String>) {
        let merit = |is_heard: bool, beat: &Heartbeat| (is_heard, is_heard && !beat.is_overdue(), beat.rank);
        if self
            .heartbeat
            .as_ref()
            .is_none_or(|held| merit(self.is_heard(), held) < merit(hearer.is_some(), heartbeat))
        {
            self.heartbeat = Some(heartbeat.clone());
        }
        self.heard_by.extend(hearer.cloned());
    }

    pub fn is_heard(&self) -> bool {
        !self.heard_by.is_empty()
    }

    pub fn is_on_time(&self) -> bool {
        self.is_heard() && self.heartbeat.as_ref().is_some_and(|heartbeat| !heartbeat.is_overdue())
    }

    /// If it were fed, that would show. A broker without a role sends a heartbeat only every 5 s.
    pub fn is_in_sight(&self) -> bool {
        let is_recent = |age| age < Heartbeat::DEFAULT_TIMEOUT * 3 / 10;
        self.is_on_time()
            || self.heartbeat.as_ref().is_some_and(|heartbeat| is_recent(heartbeat.age()))
            || matches!(self.answer, Some((BrokerAnswer::Report { .. }, age)) if is_recent(age))
    }

    pub fn answers(&self) -> bool {
        matches!(self.answer, Some((BrokerAnswer::Report { .. } | BrokerAnswer::Alive, _)))
    }

    pub fn role(&self) -> Option<BrokerRole> {
        if let Some((BrokerAnswer::Report { role, .. }, _)) = self.answer { Some(role) } else { None }
    }

    /// From its heartbeat, or from its answer if that is ahead and no older.
    pub fn rank(&self) -> Option<Rank> {
        let (rank, heartbeats_age) =
            self.heartbeat.as_ref().map(|heartbeat| (heartbeat.rank, heartbeat.age()))?;
        Some(match self.answer {
            Some((BrokerAnswer::Report { epoch, max_offset, .. }, age))
                if age < heartbeats_age + RELAY_TIME =>
            {
                rank.max(Rank { epoch, max_offset, ..rank })
            }
            _ => rank,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Findings(BTreeMap<BrokerId, Finding>);

impl Findings {
    pub fn of(&self, id: BrokerId) -> &Finding {
        static NOTHING: Finding =
            Finding { heartbeat: None, heard_by: Vec::new(), was_just_lost: false, answer: None };
        self.0.get(&id).unwrap_or(&NOTHING)
    }

    pub fn entry(&mut self, id: BrokerId) -> &mut Finding {
        self.0.entry(id).or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (BrokerId, &Finding)> {
        self.0.iter().map(|(&id, finding)| (id, finding))
    }

    /// Of the living and the dead. An epoch that no Controller can have issued counts for nothing.
    pub fn ranks(&self) -> impl Iterator<Item = (BrokerId, Rank)> {
        self.iter()
            .filter_map(|(id, finding)| Some((id, finding.rank().filter(|rank| rank.epoch < MAX_EPOCH)?)))
    }

    pub fn highest_epoch(&self) -> Option<i32> {
        self.ranks().map(|(_, rank)| rank.epoch).max()
    }

    /// How many bytes of acknowledged messages a replica lacks, as far as the others' heartbeats show. A deposed
    /// master may have acknowledged more, which is lost already, so only the highest epoch counts.
    pub fn bytes_behind(&self, id: BrokerId) -> Option<i64> {
        let (epoch, others) = (self.highest_epoch()?, self.iter().filter(|&(other, _)| other != id));
        let heartbeats = others.filter_map(|(_, finding)| finding.heartbeat.as_ref());
        let confirmed =
            heartbeats.filter(|beat| beat.rank.epoch == epoch).map(|beat| beat.confirm_offset).max()?;
        Some(confirmed.saturating_sub(self.of(id).rank()?.max_offset)).filter(|&bytes| bytes > 0)
    }
}

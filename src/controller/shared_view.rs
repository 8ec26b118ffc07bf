//! Who is alive and who is dead, by what all nodes hear. Absence of knowledge is not death.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::leadership::Leadership;
use super::raft::Peers;
use super::raft::message::Call;
use super::rules::{Absence, Evidence, Group, Heartbeat, Identity, Liveness, Loss, Refusal, Sightings};
use super::tasks;
use crate::util::throttled;

/// Leases that end within this time of each other share one pass over the table.
const EXPIRY_STEP: Duration = Duration::from_millis(20);
/// Keeps a call within the smallest frame, even with the longest names.
const GROUPS_PER_CALL: usize = 250;
/// A node that restarts over and over is never sure, and must not hold up a fail-over for good.
const DOUBT_TIME: Duration = Heartbeat::DEFAULT_TIMEOUT.saturating_mul(3);

pub struct SharedView {
    leadership: Arc<Leadership>,
    peers: Arc<Peers>,
    pub liveness: Mutex<Liveness>,
    /// On the leader, by broker name and epoch: the masters that no node hears, and since when.
    pub unheard: Mutex<BTreeMap<(String, i32), Instant>>,
    /// Wakes the leader when any node has lost a broker.
    pub broker_lost: Notify,
}

/// Why a master counts as dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    Seen(Loss),
    LongUnheard,
}

impl fmt::Display for Death {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Seen(Loss::Closed) => "its connection closed",
            Self::Seen(Loss::Expired) => "its heartbeats stopped",
            Self::LongUnheard => "no node has heard it for a heartbeat time-out",
        })
    }
}

/// The cluster of each broker name, which is how a node is asked about groups.
pub fn clusters<'a>(groups: impl IntoIterator<Item = (&'a String, &'a Group)>) -> BTreeMap<String, String> {
    groups.into_iter().map(|(name, group)| (name.clone(), group.cluster.clone())).collect()
}

impl SharedView {
    pub fn new(leadership: Arc<Leadership>) -> Self {
        let (unheard, broker_lost) = Default::default();
        let (peers, liveness) = (Arc::clone(&leadership.peers), Mutex::new(Liveness::new(Instant::now())));
        Self { leadership, peers, liveness, unheard, broker_lost }
    }

    pub fn hear(&self, beat: Heartbeat, connection: u64, limit: usize) -> Result<(), Refusal> {
        self.liveness.lock().hear(beat, connection, Instant::now(), limit)
    }

    pub fn disconnect(&self, connection: u64) {
        let lost = self.liveness.lock().disconnect(connection, Instant::now());
        self.report(&lost, Loss::Closed);
    }

    /// Never returns. It wakes when the first lease ends, where upstream would wait for its next scan.
    pub async fn expire_leases(&self) {
        loop {
            let is_connected = self.is_connected();
            let lost = self.liveness.lock().tick(Instant::now(), is_connected);
            self.report(&lost, Loss::Expired);
            let next_tick = Instant::now() + Liveness::TICK;
            let next_expiry = self.liveness.lock().next_deadline().map(|deadline| deadline + EXPIRY_STEP);
            sleep_until(next_expiry.map_or(next_tick, |expiry| expiry.min(next_tick))).await;
        }
    }

    /// A node that is cut off from its peers may well be cut off from the brokers too.
    fn is_connected(&self) -> bool {
        self.leadership.leader().is_some() || self.peers.reaches_a_majority()
    }

    fn report(&self, lost: &[Identity], loss: Loss) {
        for Identity { name, id, .. } in lost {
            throttled!(INFO, "the Controller lost broker {id} of {name:?}: {}", Death::Seen(loss));
        }
        if lost.is_empty() {
            return;
        }
        self.broker_lost.notify_one();
        if let Some(leader) = self.leadership.leader().filter(|leader| *leader != self.peers.list.own_name) {
            let peers = Arc::clone(&self.peers);
            // If this fails, the leader's next scan finds the same.
            tasks::spawn(async move { peers.call::<()>(&leader, None, &Call::BrokerLost).await });
        }
    }

    /// `clusters` gives the cluster of each broker name.
    pub fn own_sightings(&self, clusters: &BTreeMap<String, String>) -> Sightings {
        let sightings = self.liveness.lock().sightings(clusters, Instant::now());
        // A stopped node still vouches for those that it hears, and its doubts hold up nobody.
        Sightings {
            is_complete: sightings.is_complete || self.leadership.tasks.failure().is_some(),
            ..sightings
        }
    }

    pub fn own_evidence(&self, clusters: &BTreeMap<String, String>) -> Evidence {
        Evidence([(self.peers.list.own_name.clone(), self.own_sightings(clusters))].into())
    }

    /// Asks every node that is in touch. One that does not answer counts as unsure.
    pub async fn gather(&self, clusters: &BTreeMap<String, String>) -> Evidence {
        let asked = self.peers.in_touch(|_| true);
        let ask = |name: String| async move {
            let answer = timeout(self.peers.election_timeout, self.ask(&name, clusters)).await;
            (name, answer.ok().flatten().unwrap_or_default())
        };
        let answers = join_all(asked.into_iter().map(ask)).await;
        let mut evidence = self.own_evidence(clusters);
        evidence.0.extend(answers);
        evidence
    }

    async fn ask(&self, name: &str, clusters: &BTreeMap<String, String>) -> Option<Sightings> {
        let groups = Vec::from_iter(clusters.clone());
        let calls = groups.chunks(GROUPS_PER_CALL).map(async |chunk| {
            let call = Call::Sightings(chunk.iter().cloned().collect());
            self.peers.call::<Sightings>(name, None, &call).await.ok()
        });
        let mut all = Sightings { is_complete: true, ..Sightings::default() };
        for part in join_all(calls).await {
            let part = part?;
            all.groups.extend(part.groups);
            all.is_complete &= part.is_complete;
        }
        Some(all)
    }

    /// `None` unless the leader's last scan found that no node hears the group's present master.
    pub fn unheard_since(&self, name: &str, group: &Group) -> Option<Instant> {
        self.unheard.lock().get(&(name.to_owned(), group.master_epoch)).copied()
    }

    /// `None` while the master may be alive.
    pub fn death(&self, name: &str, group: &Group, evidence: &Evidence) -> Option<Death> {
        let patience = match evidence.absence(name, group.master?)? {
            Absence::Lost(loss) => return Some(Death::Seen(loss)),
            Absence::Unexplained => Heartbeat::DEFAULT_TIMEOUT,
            Absence::Unsure => DOUBT_TIME,
        };
        let since = self.unheard_since(name, group)?.max(self.liveness.lock().listening_since());
        (since.elapsed() >= patience).then_some(Death::LongUnheard)
    }
}

//! Hearing the brokers, and pooling what all nodes hear.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::leadership::Leadership;
use super::raft::message::Call;
use super::raft::{Peers, State};
use super::rules::{Evidence, Heartbeat, Identity, Liveness, Rejection, ReplicaGroup, Sightings};
use super::tasks;
use crate::util::throttled;

/// Leases that end within this time of each other share one pass over the table.
const EXPIRY_STEP: Duration = Duration::from_millis(20);
/// Keeps a call within the smallest frame, even with the longest names.
const GROUPS_PER_CALL: usize = 250;

/// The cluster of each broker name, which is how a node is asked about groups.
pub type Clusters = BTreeMap<String, String>;

pub fn clusters<'a>(groups: impl IntoIterator<Item = (&'a String, &'a ReplicaGroup)>) -> Clusters {
    groups.into_iter().map(|(name, group)| (name.clone(), group.cluster.clone())).collect()
}

pub struct SharedView {
    leadership: Arc<Leadership>,
    peers: Arc<Peers>,
    state: watch::Receiver<State>,
    pub liveness: Mutex<Liveness>,
    /// Wakes the leader's scan.
    pub news: Arc<Notify>,
}

impl SharedView {
    pub fn new(leadership: Arc<Leadership>, state: watch::Receiver<State>) -> Self {
        let (peers, liveness) = (Arc::clone(&leadership.peers), Mutex::new(Liveness::new(Instant::now())));
        Self { leadership, peers, state, liveness, news: Arc::default() }
    }

    pub fn hear(
        &self,
        broker: Identity,
        heartbeat: Heartbeat,
        connection: u64,
        limit: usize,
    ) -> Result<(), Rejection> {
        // To refuse a replica would make it seem dead.
        let limit = if broker.is_replica_in(&self.state.borrow().groups) { usize::MAX } else { limit };
        if self.liveness.lock().hear(broker, heartbeat, connection, Instant::now(), limit)? {
            self.news.notify_one();
        }
        Ok(())
    }

    pub fn disconnect(&self, connection: u64) {
        let lost = self.liveness.lock().disconnect(connection, Instant::now());
        self.report(&lost, "its connection closed");
    }

    /// Never returns. It wakes when the first lease ends, where upstream would wait for its next scan.
    pub async fn expire_leases(&self) {
        loop {
            let (lost, has_news) = self.liveness.lock().tick(Instant::now(), &self.state.borrow().groups);
            self.report(&lost, "its heartbeats stopped");
            if has_news {
                self.wake_leader();
            }
            let next_tick = Instant::now() + Liveness::TICK;
            let next_expiry = self.liveness.lock().next_deadline().map(|deadline| deadline + EXPIRY_STEP);
            sleep_until(next_expiry.map_or(next_tick, |expiry| expiry.min(next_tick))).await;
        }
    }

    fn report(&self, lost: &[Identity], cause: &str) {
        for Identity { name, id, .. } in lost {
            throttled!(INFO, "the Controller lost broker {id} of {name:?}: {cause}");
        }
        if !lost.is_empty() {
            self.wake_leader();
        }
    }

    fn wake_leader(&self) {
        self.news.notify_one();
        if let Some(leader) = self.leadership.leader().filter(|leader| *leader != self.peers.list.own_name) {
            let peers = Arc::clone(&self.peers);
            // If this fails, the leader's next scan finds the same.
            tasks::spawn(async move { peers.call::<()>(&leader, None, &Call::BrokerLost).await });
        }
    }

    pub fn own_sightings(&self, clusters: &Clusters) -> Sightings {
        self.liveness.lock().sightings(clusters, Instant::now())
    }

    pub fn own_evidence(&self, clusters: &Clusters) -> Evidence {
        let nodes = [(self.peers.list.own_name.clone(), self.own_sightings(clusters))].into();
        Evidence { nodes, is_from_majority: false }
    }

    /// Asks every node that is in touch about the `open` ones among the groups.
    pub async fn gather(&self, clusters: &Clusters, open: &Clusters) -> Evidence {
        let ask = |name: String| async move {
            let sightings = timeout(self.peers.election_timeout, self.ask(&name, open)).await.ok()??;
            Some((name, sightings))
        };
        let answers = join_all(self.peers.in_touch(|_| true).into_iter().map(ask)).await;
        let mut nodes = self.own_evidence(clusters).nodes;
        nodes.extend(answers.into_iter().flatten());
        let members = self.peers.members();
        let has_answered =
            |number: &&u64| members.nodes.get(number).is_some_and(|member| nodes.contains_key(&member.name));
        let is_from_majority =
            members.voters.iter().all(|set| set.iter().filter(has_answered).count() > set.len() / 2);
        Evidence { nodes, is_from_majority }
    }

    async fn ask(&self, name: &str, clusters: &Clusters) -> Option<Sightings> {
        let groups = Vec::from_iter(clusters.clone());
        let calls = groups.chunks(GROUPS_PER_CALL).map(async |chunk| {
            let call = Call::Sightings(chunk.iter().cloned().collect());
            self.peers.call::<Sightings>(name, None, &call).await.ok()
        });
        let mut all = Sightings::default();
        for part in join_all(calls).await {
            let part = part?;
            all.groups.extend(part.groups);
            all.last_heartbeats.extend(part.last_heartbeats);
        }
        Some(all)
    }

    /// Some groups in which a node hears a broker that its state lacks.
    pub fn strangers(&self) -> Clusters {
        let reports = self.peers.contacts().into_values().filter_map(|contact| contact.answer);
        reports.flat_map(|answer| answer.node.strangers).chain(self.own_strangers()).collect()
    }

    pub fn own_strangers(&self) -> Clusters {
        self.liveness.lock().strangers()
    }
}

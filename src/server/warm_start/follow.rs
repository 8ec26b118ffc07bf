//! Keeping the copied brokers in step with the peers until they register here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crossbeam_channel::Sender;
use futures_util::future::join_all;

use super::peer;
use crate::client::ServerDump;
use crate::routes::Registry;
use crate::wire::state::MemberState;

const INTERVAL: Duration = Duration::from_secs(1);

/// The name of its group, and its address.
type BrokerKey = (String, String);
/// Each broker's id and state.
type MemberStates = BTreeMap<BrokerKey, (i64, MemberState)>;

pub enum PeerNews {
    /// The broker's id has changed, as it does in a fail-over.
    NewId {
        broker: BrokerKey,
        id: i64,
        state_version: i64,
    },
    Dropped(BrokerKey),
}

impl PeerNews {
    pub fn apply(self, registry: &mut Registry) {
        match self {
            Self::NewId { broker: (name, address), id, state_version } => {
                registry.renumber_copied(&name, &address, id, state_version);
            }
            Self::Dropped((name, address)) => registry.drop_copied(&name, &address),
        }
    }
}

/// A broker is dropped once a peer has lost it, and no peer that answers has its registration.
pub async fn run(peers: &mut [ServerDump], news: &Sender<PeerNews>) {
    let mut lost = BTreeSet::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let mut registered = BTreeSet::new();
        for (mut before, now) in join_all(peers.iter_mut().map(ask_again)).await.into_iter().flatten() {
            for (broker, (id, MemberState { state_version, copy_age_millis, .. })) in now {
                if before.remove(&broker).is_none_or(|(old_id, _)| old_id != id) && copy_age_millis.is_none()
                {
                    let _ = news.send(PeerNews::NewId { broker: broker.clone(), id, state_version });
                }
                registered.extend(copy_age_millis.is_none().then_some(broker));
            }
            lost.extend(before.into_keys());
        }
        for broker in lost.extract_if(.., |broker| !registered.contains(broker)) {
            let _ = news.send(PeerNews::Dropped(broker));
        }
    }
}

/// The peer's brokers before and now. One that has restarted has lost nobody.
async fn ask_again(peer: &mut ServerDump) -> Option<(MemberStates, MemberStates)> {
    let before = brokers(peer);
    let has_not_restarted = peer.read_brokers().await.ok()?;
    Some((if has_not_restarted { before } else { MemberStates::new() }, brokers(peer)))
}

fn brokers(peer: &ServerDump) -> MemberStates {
    let mut brokers = MemberStates::new();
    for group in peer::state(peer).groups {
        for (id, address) in group.data.broker_addrs {
            let state = group.members.get(&id).copied().unwrap_or_default();
            brokers.insert((group.data.broker_name.clone(), address), (id, state));
        }
    }
    brokers
}

//! Keeping the copied brokers in step with the peers until they register here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;

use super::peer;
use crate::client::ServerDump;
use crate::server::name_server::NameServer;
use crate::wire::state::MemberState;

const INTERVAL: Duration = Duration::from_secs(1);

/// The name of its group, and its address.
type BrokerKey = (String, String);
/// Each broker's id and state.
type MemberStates = BTreeMap<BrokerKey, (i64, MemberState)>;

/// A broker is dropped once a peer has lost it, and no peer that answers has its registration.
pub async fn run(peers: &mut [ServerDump], server: &NameServer) {
    let mut lost = BTreeSet::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let mut registered = BTreeSet::new();
        for (mut before, now) in join_all(peers.iter_mut().map(ask_again)).await.into_iter().flatten() {
            for (broker, (id, MemberState { state_version, copy_age_millis, .. })) in now {
                // An id changes in a fail-over.
                let has_new_id = before.remove(&broker).is_none_or(|(old_id, _)| old_id != id);
                let is_registered = copy_age_millis.is_none();
                if has_new_id && is_registered {
                    let (name, address) = broker.clone();
                    server
                        .write(move |routes, _| routes.renumber_copied(&name, &address, id, state_version))
                        .await;
                }
                registered.extend(is_registered.then_some(broker));
            }
            lost.extend(before.into_keys());
        }
        for (name, address) in lost.extract_if(.., |broker| !registered.contains(broker)) {
            server.write(move |routes, _| routes.drop_copied(&name, &address)).await;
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

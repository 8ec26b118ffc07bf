//! One copy from what several peers say, since any of them may be stale or half filled.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::peer::PeerCopy;
use crate::config::Settings;
use crate::routes::{COPY_LIFETIME, CopiedMember, Group, RouteCopy};
use crate::wire::state::{Condition, GroupState, MemberState};

/// One peer's word on one member of a group.
struct PeerMemberReport<'a> {
    peer: usize,
    group: &'a GroupState,
    id: i64,
    state: MemberState,
}

/// A group has the members of all peers, and the topics of the peer that knows its lowest member best.
pub fn merge(peers: Vec<PeerCopy>, settings: &Settings, now: Duration) -> RouteCopy {
    let mut listings = BTreeMap::<&str, Vec<PeerMemberReport>>::new();
    for (peer, PeerCopy { state, .. }) in peers.iter().enumerate() {
        for group in
            state.groups.iter().filter(|group| group.data.broker_name.len() <= settings.max_name_length)
        {
            for &id in group.data.broker_addrs.keys() {
                let state = group.members.get(&id).copied().unwrap_or_default();
                listings.entry(&group.data.broker_name).or_default().push(PeerMemberReport {
                    peer,
                    group,
                    id,
                    state,
                });
            }
        }
    }
    let (mut groups, mut sources) = (Vec::new(), vec![BTreeSet::new(); peers.len()]);
    for (name, mut listings) in listings.into_iter().take(settings.max_brokers) {
        listings.sort_by_key(|PeerMemberReport { peer, state, .. }| {
            (
                Reverse(state.state_version),
                !peers[*peer].is_whole,
                state.copy_age_millis,
                Reverse(state.counter),
            )
        });
        let (group, source) = merge_members(&listings, now);
        groups.push(group);
        sources[source].insert(name.to_owned());
    }
    let routes = peers.into_iter().map(|peer| peer.routes).zip(sources);
    RouteCopy { groups, routes: routes.filter(|(_, names)| !names.is_empty()).collect() }
}

/// The best listing comes first. Also gives the peer whose listing of the lowest id was taken.
fn merge_members(listings: &[PeerMemberReport], now: Duration) -> (Group, usize) {
    let mut data = listings[0].group.data.clone();
    data.broker_addrs.clear();
    let mut merged =
        Group { data, clusters: [].into(), filter_servers: [].into(), hidden: [].into(), copied: [].into() };
    let mut source = (i64::MAX, listings[0].peer);
    for &PeerMemberReport { peer, group, id, state } in listings {
        let (address, members) = (&group.data.broker_addrs[&id], &mut merged.data.broker_addrs);
        if members.contains_key(&id) || members.values().any(|member| member == address) {
            continue;
        }
        members.insert(id, address.clone());
        let time_left =
            COPY_LIFETIME.saturating_sub(Duration::from_millis(state.copy_age_millis.unwrap_or(0)));
        merged
            .copied
            .insert(id, CopiedMember { state_version: state.state_version, expires: now + time_left });
        merged.hidden.extend((state.condition == Condition::Hidden).then(|| address.clone()));
        merged.clusters.extend(group.clusters.iter().cloned());
        merged
            .filter_servers
            .extend(group.filter_servers.get(address).map(|servers| (address.clone(), servers.clone())));
        source = source.min((id, peer));
    }
    (merged, source.1)
}

//! Making one store the only voter, when the others are gone for good.

use std::collections::BTreeMap;

use openraft::raft::AppendEntriesRequest;
use openraft::storage::{RaftLogStorage, StorageHelper};

use super::format::{
    Ballot, Content, LogId, Member, Members, NodeNumber, Position, Record, encode, random_id,
};
use super::machine::Machine;
use super::rows::Change;
use super::store::{GROUP_ID, VOTE};
use super::{Peers, Raft, State, Store};
use crate::controller::Failure;
use crate::controller::peer_list::PeerList;

/// No store has this number.
pub const NOBODY: NodeNumber = 1 << 53;

/// Offline. The store starts a group with a new id, so that the old stores cannot disturb it if they come back.
/// Gives the state with every entry applied, since any of them may have been acknowledged.
pub async fn recover(mut store: Store, list: &PeerList) -> Result<State, Failure> {
    if !store.has_history() {
        return Err("it has never belonged to a group".into());
    }
    let mut machine = Machine::restore(store.clone())?;
    let raft_state = StorageHelper::new(&mut store, &mut machine).get_initial_state().await?;
    let last = store.get_log_state().await?.last_log_id.ok_or("its log is empty")?;
    let term = raft_state.vote_ref().leader_id.term;
    let (ballot, record) = sole_voter(&store, &list.own_name, list.addresses.clone(), term, last);
    let mut state = machine.subscribe().borrow().clone();
    for json in store.rows().log.values() {
        // One that the snapshot covers was decided on an older revision, and is void.
        if let Content::Proposal(proposal) = serde_json::from_slice::<Record>(json)?.content {
            state.apply(proposal);
        }
    }
    // What only the lost stores had may have been acknowledged too.
    let at = Position { index: record.at.index + 1, ..record.at };
    let doubt = Record { at, content: Content::Proposal(state.clone().put_in_doubt()) };
    let changes = [
        Change::put(GROUP_ID, &random_id()),
        Change::put(VOTE, &ballot),
        Change::Append(record.at.index, encode(&record)),
        Change::Append(at.index, encode(&doubt)),
    ];
    store.write(|_| Ok(changes.into())).await?;
    Ok(state)
}

/// On a running node. It is safe only if no majority can form without this node, so that it has all that was committed.
pub async fn go_on_alone(raft: &Raft, peers: &Peers, expected: Option<LogId>) -> Result<(), Failure> {
    let addresses = peers.member_addresses();
    let (term, last, members_since) = raft
        .with_raft_state(|state| {
            (
                state.vote_ref().leader_id.term,
                state.log_ids.last().copied(),
                *state.membership_state.effective().log_id(),
            )
        })
        .await?;
    let last = last.filter(|_| members_since == expected).ok_or("the members have changed")?;
    let (ballot, record) = sole_voter(&peers.store, &peers.list.own_name, addresses, term, last);
    let request = AppendEntriesRequest {
        vote: ballot.into(),
        prev_log_id: Some(last),
        entries: vec![record.into()],
        leader_commit: None,
    };
    Ok(raft.append_entries(request).await.map(drop)?)
}

/// The entry, as from the leader of a new term. The other nodes become learners that wait for new stores.
fn sole_voter(
    store: &Store,
    own_name: &str,
    addresses: BTreeMap<String, String>,
    term: u64,
    last: LogId,
) -> (Ballot, Record) {
    let member = |(name, address)| {
        let (number, store) =
            if name == own_name { (store.number(), store.id()) } else { [random_id(); 2].into() };
        (number, Member { name, address, store })
    };
    let members =
        Members { voters: vec![[store.number()].into()], nodes: addresses.into_iter().map(member).collect() };
    let at = Position { term: term + 1, leader: NOBODY, index: last.index + 1 };
    (
        Ballot { term: at.term, candidate: NOBODY, won: true },
        Record { at, content: Content::Members(members) },
    )
}

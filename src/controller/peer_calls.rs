//! A node's answers to its peers, and its own regular probes of them.

use openraft::async_runtime::WatchReceiver;
use tokio::time::sleep;

use super::node::Node;
use super::raft::Envelope;
use super::raft::format::encode;
use super::raft::message::{Call, NodeReport, ProbeAnswer};
use super::{Failure, status};
use crate::wire::json;

/// Never returns.
pub async fn keep_probing(node: &Node) {
    loop {
        node.peers.probe_all();
        // A follower learns of a leader by these probes, and brokers learn it from the follower.
        let share = if node.leadership.leader().is_some() { 2 } else { 5 };
        sleep(node.peers.election_timeout / share).await;
    }
}

/// Gives the body of the reply. The sender is a node that this one knows.
pub async fn answer(node: &Node, envelope: &Envelope, body: &[u8]) -> Result<Vec<u8>, Failure> {
    Ok(match serde_json::from_slice(body).map_err(|error| json::describe(&error))? {
        Call::Probe => {
            // So a node that has just started is seen at once.
            if node.peers.with_contact(&envelope.from, |contact| contact.answer.is_none()) {
                node.peers.probe(envelope.from.clone());
            }
            encode(&report(node))
        }
        Call::Sightings(clusters) => encode(&node.view.own_sightings(&clusters)),
        Call::BrokerLost => encode(&node.view.news.notify_one()),
        Call::Troubles { after } => encode(&status::troubles::page(node, after)),
        call => match node.leadership.tasks.failure() {
            Some(cause) => return Err(format!("this Controller has stopped: {cause}").into()),
            None => node.inbox.answer(envelope, call).await?,
        },
    })
}

pub fn report(node: &Node) -> ProbeAnswer {
    let (store, leadership) = (&node.peers.store, &node.leadership);
    let (failure, members) = (leadership.tasks.failure(), node.peers.member_addresses());
    let report = NodeReport {
        store: store.id(),
        number: store.number(),
        group_id: store.group_id(),
        // A store that did not open may have one.
        has_history: store.has_history() || failure.is_some(),
        list: node.peers.list.names(),
        leads_in: leadership.is_leading().then(|| leadership.term()),
        holds_elections: node.holds_elections(),
        out_of_reach: members.keys().filter(|name| !node.peers.is_in_touch(name)).cloned().collect(),
        members,
        strangers: node.view.own_strangers(),
        knows_troubles: leadership.is_leading() && status::troubles::any_found(node),
        complaints: status::complaints(node),
        failure,
    };
    let last = leadership.raft.data_metrics().borrow_watched().last_log.map(Into::into);
    ProbeAnswer { last, node: report }
}

//! Copying the topics of the groups that the registry wants from a peer.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::{Failure, Peer};
use crate::client::LIST_TIME;
use crate::net::remoting::{Pages, Request};
use crate::routes::GroupOffer;
use crate::server::name_server::NameServer;
use crate::server::peer_state::PeerSummary;
use crate::server::pool;
use crate::wire::code::request;
use crate::wire::packed_routes::PackedRoutes;
use crate::wire::registration::RegistrationBody;

/// So many topics are unpacked at a time, which bounds the memory of a copy.
const BATCH_TOPICS: usize = 250_000;
/// Room for a packed batch, with the longest names that brokers allow.
const BATCH_BYTES: usize = BATCH_TOPICS * 256;
/// A copy that a limit refuses would otherwise be fetched every second.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);

/// Copies after each answer of the peer.
pub async fn follow(peer: &Peer, mut answers: watch::Receiver<PeerSummary>, server: &Arc<NameServer>) {
    while answers.changed().await.is_ok() {
        if !copy(peer, server).await {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}

/// Says whether it got all that was wanted.
pub async fn copy(peer: &Peer, server: &Arc<NameServer>) -> bool {
    let (mut failure, wanted) = (None, wanted_from(&peer.address, server).await);
    // Each fetch costs the peer a scan of all its topics, so it takes as many batches as there is room for.
    for batches in wanted.chunks((server.config.current().max_buffered_bytes / BATCH_BYTES).max(1)) {
        let pages: Arc<[_]> = match fetch(peer, &batches.concat(), server).await {
            Ok(pages) => pages.into(),
            Err(error) => {
                failure = Some(error);
                break;
            }
        };
        for batch in batches {
            let outcome = borrow(&peer.address, batch.clone(), Arc::clone(&pages), server).await;
            failure = failure.or(outcome.err());
        }
    }
    server.peers.note(&peer.address, "topics", failure.as_ref().map(ToString::to_string));
    failure.is_none()
}

/// Takes what is wanted from pages that have all of a source's groups.
pub async fn borrow_all(
    source: &str,
    pages: Arc<[PackedRoutes]>,
    server: &Arc<NameServer>,
) -> Result<(), Failure> {
    let mut outcome = Ok(());
    for batch in wanted_from(source, server).await {
        outcome = outcome.and(borrow(source, batch, Arc::clone(&pages), server).await);
    }
    outcome
}

/// In batches, and in name order.
async fn wanted_from(peer: &str, server: &NameServer) -> Vec<Vec<Arc<GroupOffer>>> {
    let (peer, mut batches, mut room) = (peer.to_owned(), Vec::<Vec<_>>::new(), 0);
    for group in server.write(move |registry, _| registry.wanted_from(&peer)).await {
        if group.topic_count > room {
            batches.push(Vec::new());
            room = BATCH_TOPICS;
        }
        room = room.saturating_sub(group.topic_count);
        batches.last_mut().expect("a wanted group has topics").push(group);
    }
    batches
}

async fn fetch(
    peer: &Peer,
    groups: &[Arc<GroupOffer>],
    server: &NameServer,
) -> Result<Vec<PackedRoutes>, Failure> {
    let names = serde_json::to_vec(&Vec::from_iter(groups.iter().map(|group| &group.name)))?;
    let (mut pages, mut read) = (Pages::of(Request::new(request::GET_ALL_ROUTES).body(names)), Vec::new());
    let mut room = server.config.current().max_buffered_bytes;
    while let Some(request) = pages.next_request() {
        let page = pages.take(peer.remoting.call(&peer.address, request, LIST_TIME).await?.success()?)?;
        room =
            room.checked_sub(page.body.len()).ok_or("one group's topics take more than maxBufferedBytes")?;
        read.push(pool::blocking(move || PackedRoutes::decode(&page.body)).await?);
    }
    Ok(read)
}

/// A group that is refused does not stop the others.
async fn borrow(
    peer: &str,
    groups: Vec<Arc<GroupOffer>>,
    pages: Arc<[PackedRoutes]>,
    server: &NameServer,
) -> Result<(), Failure> {
    let unpack = move || {
        let mut bodies =
            Vec::from_iter(groups.iter().map(|group| (&*group.name, RegistrationBody::default())));
        pages.iter().for_each(|page| page.unpack(&mut bodies));
        Vec::from_iter(groups.iter().cloned().zip(bodies.into_iter().map(|(_, body)| body)))
    };
    let mut outcome = Ok(());
    for (group, body) in pool::blocking(unpack).await {
        let peer = peer.to_owned();
        let borrowed = server.write_topics(move |registry, server| {
            let borrowed = registry.borrow_topics(&peer, &group, body, &server.config.current());
            borrowed.map_err(|refusal| format!("those of {:?} were refused: {refusal}", group.name).into())
        });
        outcome = outcome.and(borrowed.await);
    }
    outcome
}

//! Copying the routes of other name servers before the port opens.
//!
//! Servers that start together cannot wait for each other: one that is itself starting refuses the
//! connection at once, and so does this server's own address.

mod follow;
mod merge;
mod peer;

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use tracing::{info, warn};

use self::peer::PeerCopy;
use super::events::ServerEvent;
use super::name_server::NameServer;
use crate::client::ServerDump;
use crate::config::EngineKind;
use crate::net::remoting::Remoting;
use crate::net::{client_tls, parse_list};
use crate::routes::{COPY_LIFETIME, PermEdit, Registry};
use crate::wire::body::ORDER_TOPIC_NAMESPACE;

/// Gives a new registry the held drains, and what the peers have. Says whether any peer gave all routes.
pub fn fill(registry: &mut Registry, server: &Arc<NameServer>) -> Result<bool, Box<dyn Error>> {
    let (began, settings) = (Instant::now(), Arc::clone(&server.config.current()));
    let mut peers = read_peers(server)?;
    // A drain may have been set or lifted while this server was down.
    let drains = peers.iter().flat_map(|peer| &peer.state.drain_changes);
    if settings.hold_wiped_write_perm
        && let Err(error) = server.held_drains.adopt(drains, &settings)
    {
        warn!("the peers' held drains will not outlast a restart: {error}");
    }
    for name in server.held_drains.names() {
        info!("{name:?} is still drained, until addWritePerm");
        registry.drains().hold(&name);
    }
    adopt_losses(&peers, server);

    peers.retain(|peer| !peer.routes.placements.is_empty());
    if peers.is_empty() {
        if settings.warm_start_peers.is_some() {
            warn!("starting cold: none of warmStartPeers gave any routes");
        }
        return Ok(false);
    }
    let order_topics = peers.iter().rev().flat_map(|peer| peer.order_topics.clone()).collect();
    if let Err(error) = server.kv.adopt(ORDER_TOPIC_NAMESPACE, &order_topics) {
        warn!("cannot keep the peers' {ORDER_TOPIC_NAMESPACE}: {error}");
    }
    // So that the registration that undoes such a drain is a warning.
    for name in peers.iter().flat_map(|peer| peer.state.drains.keys()) {
        registry.drains().record(name, PermEdit::WipeWrite, 1);
    }
    let sources = peers.iter().map(|peer| peer.address.clone()).collect();
    let (is_whole, now) = (peers.iter().any(|peer| peer.is_whole), server.lifecycle.uptime());
    let copy = merge::merge(peers, &settings, now);
    let groups = copy.groups.len();
    registry.start_warm(copy, now);
    server.events.record(ServerEvent::CopyBegan { sources, millis: began.elapsed().as_millis(), groups });
    Ok(is_whole)
}

/// Asks all peers at once, for `warmStartTimeoutSeconds` at most. Its task then follows them while the copy lives.
fn read_peers(server: &Arc<NameServer>) -> Result<Vec<PeerCopy>, Box<dyn Error>> {
    let settings = Arc::clone(&server.config.current());
    let Some(list) = &settings.warm_start_peers else { return Ok(Vec::new()) };
    if settings.route_engine != EngineKind::Snapshot {
        return Err("warmStartPeers needs routeEngine=snapshot".into());
    }
    let addresses = parse_list(&list.0).map_err(|cause| format!("warmStartPeers: {cause}"))?;
    let remoting = Remoting::new(client_tls(&settings)?, None);
    let mut dumps = Vec::from_iter(addresses.iter().map(|address| ServerDump::new(&remoting, address)));
    let ((copied, copies), follower) = (crossbeam_channel::bounded(1), Arc::clone(server));
    server.spawn(async move {
        let _ = copied.send(join_all(dumps.iter_mut().map(|dump| peer::copy(dump, &settings))).await);
        let _ = tokio::time::timeout(COPY_LIFETIME, follow::run(&mut dumps, &follower)).await;
    });
    Ok(copies.recv()?)
}

/// So that a rollout does not end the problem of a group that is still down.
fn adopt_losses(peers: &[PeerCopy], server: &NameServer) {
    let states = || peers.iter().map(|peer| &peer.state);
    let present: BTreeSet<_> =
        states().flat_map(|state| &state.groups).map(|group| &group.data.broker_name).collect();
    for (name, loss) in states().flat_map(|state| &state.lost_groups) {
        if !present.contains(name) {
            server.history.keep_loss(name.clone(), loss.clone());
        }
    }
}

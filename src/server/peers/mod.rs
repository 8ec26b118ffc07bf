//! Keeping in step with `warmStartPeers`, and with the server's own last run.
//!
//! Each server only asks, so it trusts nobody whom it has not dialled. A warm start is the first round, before the
//! port opens. Servers that start together cannot wait for each other: one that is starting refuses the connection at
//! once, and so does this server's own address.

mod entries;
mod link;
mod route_file;
mod stock;
mod topics;

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tracing::warn;

use self::link::{Link, Reply};
#[cfg(feature = "internals")]
pub use self::route_file::parse as parse_route_file;
pub use self::route_file::{LastSave, RouteFile};
use super::events::ServerEvent;
use super::name_server::NameServer;
use super::peer_state::PeerSummary;
use crate::config::{EngineKind, Settings};
use crate::net::remoting::Remoting;
use crate::net::{client_tls, parse_list};

const INTERVAL: Duration = Duration::from_secs(1);
/// When a broker dies, its peers need about this long to notice that too.
const HURRIED_INTERVAL: Duration = Duration::from_millis(100);
/// Fewer are no problem: at the start this server's own port is closed, and a peer's restart is as brief.
const FAILURES_TOLERATED: u32 = 2;

type Failure = Box<dyn Error + Send + Sync>;

/// One of `warmStartPeers`.
#[derive(Clone)]
pub struct Peer {
    remoting: Remoting,
    address: String,
}

/// Checks the settings, and dials nobody yet.
pub fn listed(settings: &Settings) -> Result<Vec<Peer>, Box<dyn Error>> {
    let Some(list) = &settings.warm_start_peers else { return Ok(Vec::new()) };
    if settings.route_engine != EngineKind::Snapshot {
        return Err("warmStartPeers needs routeEngine=snapshot".into());
    }
    let addresses = parse_list(&list.0).map_err(|cause| format!("warmStartPeers: {cause}"))?;
    let tls = client_tls(settings)?;
    Ok(addresses
        .into_iter()
        .map(|address| Peer { remoting: Remoting::new(tls.clone(), None), address })
        .collect())
}

/// Follows the peers from now on, and returns after the first round. Says whether a ready peer gave all its routes.
pub async fn start(peers: Vec<Peer>, server: &Arc<NameServer>, file: Option<&RouteFile>) -> bool {
    let (began, has_peers) = (Instant::now(), !peers.is_empty());
    let (copied, mut copies) = mpsc::unbounded_channel();
    for peer in peers {
        server.spawn(follow(peer, Arc::clone(server), copied.clone()));
    }
    drop(copied);
    let (mut sources, mut is_whole) = (Vec::new(), false);
    while let Some((address, has_all)) = copies.recv().await {
        is_whole |= has_all && server.peers.has_lent_all(&address);
        sources.push(address);
    }
    if let Some(file) = file.filter(|_| !is_whole) {
        sources.extend(file.load(server).await);
    }
    match server.routes.view().groups().len() {
        0 if has_peers => warn!("starting cold: none of warmStartPeers gave any routes"),
        0 => {}
        groups => server.events.record(ServerEvent::WarmStart {
            sources,
            millis: began.elapsed().as_millis(),
            groups,
        }),
    }
    is_whole
}

/// If the peer answers in the first round, `copied` gets its address, and whether it gave all that a ready one has.
async fn follow(peer: Peer, server: Arc<NameServer>, copied: mpsc::UnboundedSender<(String, bool)>) {
    let limit = Duration::from_secs(server.config.current().warm_start_timeout_seconds);
    let (deadline, mut link) = (tokio::time::Instant::now() + limit, Link::new(peer.clone()));
    let (news, summaries) = watch::channel(PeerSummary::default());
    let first = timeout(limit, link.ask(&server)).await.unwrap_or_else(|late| Err(late.into()));
    let mut answered = None;
    match first {
        Ok(Reply::Offers(summary)) => answered = Some(summary),
        Ok(Reply::Stock) => _ = copied.send((peer.address.clone(), link.copy_stock(&server, deadline).await)),
        Ok(Reply::Itself) => return,
        // The list usually has this server's own address.
        Err(error) => tracing::info!("copied nothing from {}: {error}", peer.address),
    }
    // Copying may take long, so the asking goes on beside it.
    let copy = async {
        if let Some(summary) = answered {
            let compared = &mut entries::Compared::new();
            let all =
                join(entries::compare(&peer, &summary, compared, &server), topics::copy(&peer, &server));
            let has_topics =
                tokio::time::timeout_at(deadline, all).await.is_ok_and(|((), has_topics)| has_topics);
            let has_groups = !server.routes.view().groups().is_empty();
            let _ = copied.send((peer.address.clone(), has_topics && has_groups && !summary.is_filling));
        }
        drop(copied);
        join(entries::follow(&peer, summaries.clone(), &server), topics::follow(&peer, summaries, &server))
            .await
    };
    tokio::select! {
        () = keep_asking(link, news, &server) => server.peers.forget(&peer.address),
        _ = copy => {}
    }
}

/// Ends only if the peer turns out to be this server.
async fn keep_asking(mut link: Link, news: watch::Sender<PeerSummary>, server: &Arc<NameServer>) {
    let (address, mut failures) = (link.peer.address.clone(), 0);
    let follow_the_others = || {
        server.write(|registry, server| {
            registry.follow_peers(server.lifecycle.uptime(), &server.config.current())
        })
    };
    loop {
        if timeout(INTERVAL, server.peers.hurry.notified()).await.is_ok() {
            sleep(HURRIED_INTERVAL).await;
        }
        let mut round = std::pin::pin!(link.ask(server));
        let outcome = loop {
            match timeout(INTERVAL, &mut round).await {
                Ok(outcome) => break outcome,
                Err(_) => follow_the_others().await,
            }
        };
        let is_open = server.lifecycle.opened.get().is_some();
        failures = if outcome.is_err() && is_open { failures + 1 } else { 0 };
        server.peers.note(
            &address,
            "brokers",
            outcome.as_ref().err().filter(|_| failures > FAILURES_TOLERATED).map(ToString::to_string),
        );
        match outcome {
            Ok(Reply::Offers(summary)) => _ = news.send_replace(summary),
            Ok(Reply::Stock) => {}
            Ok(Reply::Itself) => return,
            Err(_) => follow_the_others().await,
        }
    }
}

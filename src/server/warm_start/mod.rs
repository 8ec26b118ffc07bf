//! Copying the routes of other name servers before the port opens.
//!
//! Servers that start together cannot wait for each other: one that is itself starting refuses the
//! connection at once, and so does this server's own address.

mod merge;

use std::cmp::Reverse;
use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tracing::{info, warn};

use super::journal::{ChangeKind, Journal, record_change};
use crate::client::ServerDump;
use crate::config::{EngineKind, Settings};
use crate::kv::KvStore;
use crate::net::client_tls;
use crate::net::parse_list;
use crate::net::remoting::Remoting;
use crate::routes::Registry;
use crate::wire::body::ORDER_TOPIC_NAMESPACE;

/// How much of its peers' routes a server had when its port opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WarmStartOutcome {
    Cold,
    /// No peer could be read to the end.
    Partial,
    Whole,
}

/// Asks all peers at once, for `warmStartTimeoutSeconds` at most. A peer's failure is only logged.
pub fn run(
    settings: &Settings,
    registry: &mut Registry,
    kv: &KvStore,
    journal: &Journal,
) -> Result<WarmStartOutcome, String> {
    let Some(list) = &settings.warm_start_peers else { return Ok(WarmStartOutcome::Cold) };
    if settings.route_engine != EngineKind::Snapshot {
        return Err("warmStartPeers needs routeEngine=snapshot".to_owned());
    }
    let peers = parse_list(&list.0).map_err(|cause| format!("warmStartPeers: {cause}"))?;
    let began = Instant::now();
    // On a thread of its own, since the caller's may be running a runtime already.
    let outcomes = thread::scope(|scope| scope.spawn(|| dump_all(&peers, settings)).join());
    let mut outcomes = outcomes.expect("a dump does not panic")?;
    outcomes.retain(|(dump, _)| !dump.routes.is_empty());
    outcomes.sort_by_key(|(dump, _)| Reverse(dump.routes.len()));
    let (dumps, are_whole): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    let Some(best) = dumps.first() else {
        warn!("starting cold: none of warmStartPeers gave any routes");
        return Ok(WarmStartOutcome::Cold);
    };

    registry.start_warm(merge::merge(&dumps, settings));
    let order_topics = dumps.iter().rev().flat_map(|dump| dump.order_topics.clone()).collect();
    if let Err(error) = kv.adopt(ORDER_TOPIC_NAMESPACE, order_topics) {
        warn!("cannot keep the peers' {ORDER_TOPIC_NAMESPACE}: {error}");
    }
    let sources: Vec<_> = dumps.iter().map(|dump| &dump.address).collect();
    let (topics, millis) = (best.routes.len(), began.elapsed().as_millis());
    record_change!(
        journal,
        INFO,
        ChangeKind::WarmStart,
        "copied {topics} routes from {sources:?} in {millis} ms"
    );
    Ok(if are_whole.contains(&true) { WarmStartOutcome::Whole } else { WarmStartOutcome::Partial })
}

/// Each dump comes with whether it was read to the end.
fn dump_all(peers: &[String], settings: &Settings) -> Result<Vec<(ServerDump, bool)>, String> {
    let remoting = Remoting::new(client_tls(settings).map_err(|error| error.to_string())?, None);
    let limit = Duration::from_secs(settings.warm_start_timeout_seconds);
    let dump_one = async |peer: &String| {
        let mut dump = ServerDump::new(&remoting, peer);
        let outcome = tokio::time::timeout(limit, read(&mut dump, settings)).await;
        let outcome = outcome.unwrap_or_else(|_| Err("warmStartTimeoutSeconds is over".into()));
        match (&outcome, dump.routes.len()) {
            (Ok(()), _) => {}
            // The list usually has this server's own address.
            (Err(error), 0) => info!("copied nothing from {peer}: {error}"),
            (Err(error), count) => warn!("copied only {count} routes from {peer}: {error}"),
        }
        (dump, outcome.is_ok())
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| error.to_string())?;
    let dumps = runtime.block_on(join_all(peers.iter().map(dump_one)));
    runtime.shutdown_background(); // A name look-up may still hang.
    Ok(dumps)
}

async fn read(dump: &mut ServerDump, settings: &Settings) -> Result<(), Box<dyn Error>> {
    dump.read_tables().await?;
    let mut topics = dump.list_topics().await?;
    if topics.len() > settings.max_topics || dump.clusters.broker_addr_table.len() > settings.max_brokers {
        return Err("it has more than maxTopics or maxBrokers allow".into());
    }
    topics.retain(|topic| topic.len() <= settings.max_name_length);
    Ok(dump.read_routes(topics, || ()).await?)
}

//! Copying the routes of other name servers before the port opens.
//!
//! A closed port is what keeps this from waiting in a circle: a server that is itself starting refuses the
//! connection at once, and so does this server's own address.

mod merge;

use std::cmp::Reverse;
use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tracing::{info, warn};

use super::journal::{ChangeKind, Journal, record_change};
use crate::client::Survey;
use crate::config::{EngineKind, Settings};
use crate::kv::KvStore;
use crate::net::client_tls;
use crate::net::parse_list;
use crate::net::remoting::Remoting;
use crate::routes::Registry;
use crate::wire::body::ORDER_TOPIC_NAMESPACE;

/// How much a server knew when its port opened.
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
    let outcomes = thread::scope(|scope| scope.spawn(|| survey_all(&peers, settings)).join());
    let mut outcomes = outcomes.expect("a survey does not panic")?;
    outcomes.retain(|(survey, _)| !survey.routes.is_empty());
    outcomes.sort_by_key(|(survey, _)| Reverse(survey.routes.len()));
    let (surveys, are_whole): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    let Some(best) = surveys.first() else {
        warn!("starting cold: none of warmStartPeers gave any routes");
        return Ok(WarmStartOutcome::Cold);
    };

    registry.start_warm(merge::merge(&surveys, settings));
    let order_topics = surveys.iter().rev().flat_map(|survey| survey.order_topics.clone()).collect();
    if let Err(error) = kv.adopt(ORDER_TOPIC_NAMESPACE, order_topics) {
        warn!("cannot keep the peers' {ORDER_TOPIC_NAMESPACE}: {error}");
    }
    let sources: Vec<_> = surveys.iter().map(|survey| &survey.address).collect();
    let (topics, millis) = (best.routes.len(), began.elapsed().as_millis());
    record_change!(
        journal,
        INFO,
        ChangeKind::WarmStart,
        "copied {topics} routes from {sources:?} in {millis} ms"
    );
    Ok(if are_whole.contains(&true) { WarmStartOutcome::Whole } else { WarmStartOutcome::Partial })
}

/// Each survey comes with whether it was read to the end.
fn survey_all(peers: &[String], settings: &Settings) -> Result<Vec<(Survey, bool)>, String> {
    let remoting = Remoting::new(client_tls(settings).map_err(|error| error.to_string())?, None);
    let limit = Duration::from_secs(settings.warm_start_timeout_seconds);
    let survey_one = async |peer: &String| {
        let mut survey = Survey::new(&remoting, peer);
        let outcome = tokio::time::timeout(limit, read(&mut survey, settings)).await;
        let outcome = outcome.unwrap_or_else(|_| Err("warmStartTimeoutSeconds is over".into()));
        match (&outcome, survey.routes.len()) {
            (Ok(()), _) => {}
            // The list usually has this server's own address.
            (Err(error), 0) => info!("copied nothing from {peer}: {error}"),
            (Err(error), count) => warn!("copied only {count} routes from {peer}: {error}"),
        }
        (survey, outcome.is_ok())
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| error.to_string())?;
    let surveys = runtime.block_on(join_all(peers.iter().map(survey_one)));
    runtime.shutdown_background(); // A name look-up may still hang.
    Ok(surveys)
}

async fn read(survey: &mut Survey, settings: &Settings) -> Result<(), Box<dyn Error>> {
    survey.read_tables().await?;
    let mut topics = survey.list_topics().await?;
    if topics.len() > settings.max_topics || survey.clusters.broker_addr_table.len() > settings.max_brokers {
        return Err("it has more than maxTopics or maxBrokers allow".into());
    }
    topics.retain(|topic| topic.len() <= settings.max_name_length);
    Ok(survey.read_routes(topics, || ()).await?)
}

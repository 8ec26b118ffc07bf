//! Reading one peer's routes.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use tracing::{info, warn};

use crate::client::{LIST_TIME, ServerDump};
use crate::config::Settings;
use crate::net::remoting::Request;
use crate::wire::code::{request, response};
use crate::wire::packed_routes::PackedRoutes;
use crate::wire::state::{GroupState, ServerState};

pub struct PeerCopy {
    pub address: String,
    pub state: ServerState,
    pub routes: PackedRoutes,
    pub order_topics: BTreeMap<String, String>,
    /// All its routes were read, and it was no longer waiting for its brokers to register.
    pub is_whole: bool,
}

/// A failure is only logged, and what was read by then is used.
pub async fn copy(dump: &mut ServerDump, settings: &Settings) -> PeerCopy {
    let limit = Duration::from_secs(settings.warm_start_timeout_seconds);
    let outcome = tokio::time::timeout(limit, read(dump, settings)).await;
    let outcome = outcome.unwrap_or_else(|_| Err("warmStartTimeoutSeconds is over".into()));
    match (&outcome, dump.routes.len()) {
        (Ok(_), _) => {}
        // The list usually has this server's own address.
        (Err(error), 0) => info!("copied nothing from {}: {error}", dump.address),
        (Err(error), count) => warn!("copied only in part from {} (routes: {count}): {error}", dump.address),
    }
    let state = state(dump);
    PeerCopy {
        address: dump.address.clone(),
        order_topics: std::mem::take(&mut dump.order_topics),
        is_whole: outcome.is_ok() && !state.is_filling,
        state,
        routes: outcome.ok().flatten().unwrap_or_else(|| pack(dump)),
    }
}

/// `None`: the routes are in the dump, since the peer is no Waypost of today or has too many for one reply.
async fn read(dump: &mut ServerDump, settings: &Settings) -> Result<Option<PackedRoutes>, Box<dyn Error>> {
    const TOO_MANY: &str = "it has more than maxTopics, maxTopicGroupPairs or maxBrokers allow";
    dump.read_tables().await?;
    if dump.clusters.broker_addr_table.len() > settings.max_brokers {
        return Err(TOO_MANY.into());
    }
    if dump.state.is_some()
        && let reply =
            dump.remoting.call(&dump.address, Request::new(request::GET_ALL_ROUTES), LIST_TIME).await?
        && reply.code == response::SUCCESS
    {
        let routes = PackedRoutes::decode(&reply.body)?;
        let (mut topics, mut pairs, mut longest) = (0, 0, 0);
        for (name, placements) in routes.topics() {
            (topics, pairs, longest) = (topics + 1, pairs + placements.len(), name.len().max(longest));
        }
        if topics > settings.max_topics || pairs > settings.max_topic_group_pairs {
            return Err(TOO_MANY.into());
        } else if longest <= settings.max_name_length {
            return Ok(Some(routes));
        }
    }
    let mut topics = dump.list_topics().await?;
    if topics.len() > settings.max_topics {
        return Err(TOO_MANY.into());
    }
    topics.retain(|topic| topic.len() <= settings.max_name_length);
    dump.read_routes(topics, || ()).await?;
    Ok(None)
}

/// From Java and release 0.1.0, it has only what the stock protocol tells.
pub fn state(dump: &ServerDump) -> ServerState {
    if let Some(state) = &dump.state {
        return state.clone();
    }
    let filter_servers: HashMap<_, _> =
        dump.routes.values().flat_map(|route| &route.filter_server_table).collect();
    let groups = dump.clusters.broker_addr_table.iter().map(|(name, data)| {
        let own = data
            .broker_addrs
            .values()
            .filter_map(|address| Some((address.clone(), filter_servers.get(address)?.to_vec())));
        let mut data = data.clone();
        data.broker_name.clone_from(name);
        GroupState {
            filter_servers: own.collect(),
            clusters: dump.clusters.clusters_of(name).cloned().collect(),
            members: [].into(),
            data,
        }
    });
    ServerState { groups: groups.collect(), ..ServerState::default() }
}

fn pack(dump: &mut ServerDump) -> PackedRoutes {
    let (routes, mut packed, mut indexes) =
        (std::mem::take(&mut dump.routes), PackedRoutes::default(), HashMap::new());
    for (topic, route) in &routes {
        // Topics with equal routes share one.
        let own = indexes.entry(Arc::as_ptr(route)).or_insert_with(|| {
            Vec::from_iter(
                route.queue_datas.iter().map(|data| packed.add_placement(&data.broker_name, data.into())),
            )
        });
        packed.push(topic, own);
        if !route.topic_queue_mapping_by_broker.is_empty() {
            packed.mappings.insert(topic.clone(), route.topic_queue_mapping_by_broker.clone());
        }
    }
    packed
}

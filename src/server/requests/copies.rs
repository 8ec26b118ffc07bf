//! What peers and the commands copy: brokers, topics, KV entries and drains.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

use super::handler::Call;
use crate::config::EngineKind;
use crate::net::remoting::MAX_REPLY_BYTES;
use crate::net::reply::{Body, Outcome, Reply};
use crate::routes::Group;
use crate::server::name_server::NameServer;
use crate::server::peer_state::{
    DIGEST_FIELD, OfferChanges, PeerSummary, RUN_FIELD, TABLE_FIELD, Table, shaping_settings,
};
use crate::server::pool::Work;
use crate::wire::body::DataVersion;
use crate::wire::state::{GroupState, MemberState, ServerState};
use crate::wire::{json, page};

/// Room for a reply's header, and for the error in a page's estimate of its length.
const SPARE_BYTES: usize = 1 << 20;
const GROUPS_PER_PAGE: usize = 1024;

/// Without a body it gives only the digest.
pub async fn offers(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    if server.config.current().route_engine != EngineKind::Snapshot {
        return Err(Reply::unsupported(call.request.header.code));
    }
    let (_turn, body) = (server.pool.turn(Work::AskWriter).await, call.request.body.clone());
    let offers =
        server.write(|registry, server| registry.offers(server.lifecycle.uptime(), &server.config.current()));
    let mut groups = offers.await;
    let answer = move |server: &NameServer| {
        let (summary, digests) =
            (summary(server), BTreeSet::from_iter(groups.iter().map(|group| group.digest)));
        let digest = digests.iter().fold(XxHash3_64::oneshot(&to_json(&summary)), |sum, digest| sum ^ digest);
        let reply = Reply::success()
            .fields([(RUN_FIELD, server.peers.run.to_string()), (DIGEST_FIELD, digest.to_string())]);
        let Some(known) = parse::<BTreeSet<u64>>(&body)? else { return Ok(reply) };
        groups.retain(|group| !known.contains(&group.digest));
        let has_more = groups.len() > GROUPS_PER_PAGE;
        groups.truncate(GROUPS_PER_PAGE);
        let changes = OfferChanges { summary, new: groups, outdated: &known - &digests, has_more };
        Ok(reply.body(Body::Own(to_json(&changes))))
    };
    server.blocking(Work::Query, answer).await
}

fn summary(server: &NameServer) -> PeerSummary {
    let settings = server.config.current();
    let digest = |table: Table| Some((table.name().to_owned(), server.ledger(table)?.digest()));
    PeerSummary {
        is_filling: server.lifecycle.is_filling(&settings),
        settings: shaping_settings(&settings),
        lost_groups: server.history.losses(),
        digests: Table::ALL.into_iter().filter_map(digest).collect(),
    }
}

/// The body may name the groups that are wanted. Unless a page is asked for, all have to fit in one reply.
pub async fn routes(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    if !server.config.current().enable_all_topic_list {
        return Err(Reply::error("enableAllTopicList is false"));
    }
    let (from, body) = (call.request.fields().number(page::FROM_FIELD)?, call.request.body.clone());
    let pack = move |server: &NameServer| {
        let names = parse::<BTreeSet<String>>(&body)?;
        let is_wanted = |name: &str| names.as_ref().is_none_or(|names| names.contains(name));
        let bytes = if from.is_some() { page::BYTES } else { MAX_REPLY_BYTES - SPARE_BYTES };
        match server.routes.view().pack(from.unwrap_or(0), bytes, is_wanted) {
            (_, Some(_)) if from.is_none() => Err(Reply::error("the routes are too many for one reply")),
            (routes, next) => Ok(Reply::page(next).body(Body::Own(routes.encode()))),
        }
    };
    server.blocking(Work::List, pack).await
}

pub async fn entries(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let (name, from) =
        (call.request.name(TABLE_FIELD)?, call.request.fields().require_number(page::FROM_FIELD)?);
    let table = Table::ALL.into_iter().find(|table| table.name() == name);
    let read = move |server: &NameServer| {
        let ledger = table.and_then(|table| server.ledger(table));
        let (entries, next) =
            ledger.ok_or_else(|| Reply::error("this server keeps no such table"))?.page(from);
        Ok(Reply::page(next).body(Body::Own(to_json(&entries))))
    };
    server.blocking(Work::List, read).await
}

pub async fn state(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let mut drain_changes = server.held_drains.changes();
    if !call.is_from_admin(server) {
        drain_changes.values_mut().for_each(|change| change.by = None);
    }
    let encode = |server: &NameServer| {
        let state = ServerState {
            started_unix_millis: server.lifecycle.started_unix_millis,
            is_filling: server.lifecycle.is_filling(&server.config.current()),
            groups: server.routes.view().groups().iter().map(|group| describe(group, server)).collect(),
            lost_groups: server.history.losses(),
            drains: server.drains.list(),
            drain_changes,
        };
        to_json(&state)
    };
    Ok(Reply::success().body(Body::Own(server.blocking(Work::List, encode).await)))
}

fn describe(group: &Group, server: &NameServer) -> GroupState {
    let member = |(&id, address): (&i64, &String)| Some((id, member_state(group, address, server)?));
    GroupState {
        members: group.data.broker_addrs.iter().filter_map(member).collect(),
        data: group.data.clone(),
        clusters: group.clusters.clone(),
        filter_servers: group.filter_servers.clone(),
    }
}

fn member_state(group: &Group, address: &str, server: &NameServer) -> Option<MemberState> {
    let lease = server.leases.of_member(group, address).filter(|lease| lease.broker_name == group.name())?;
    let (DataVersion { state_version, counter, .. }, now) = (lease.data_version, server.lifecycle.uptime());
    let copy_age_millis = lease.is_lent().then(|| lease.silence(now).as_millis() as u64);
    Some(MemberState { state_version, counter, copy_age_millis, condition: server.condition(group, address) })
}

/// `None` for an empty body.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<Option<T>, Reply> {
    let unreadable = |error| Reply::error(format_args!("the body is not a list: {}", json::describe(&error)));
    (!body.is_empty()).then(|| serde_json::from_slice(body).map_err(unreadable)).transpose()
}

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("keys are strings and numbers")
}

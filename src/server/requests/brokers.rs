//! What brokers send: registrations, heartbeats and goodbyes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::handler::Call;
use crate::net::IncomingRequest;
use crate::net::reply::{Outcome, Reply};
use crate::routes::{Accepted, Broker, Close, Refusal};
use crate::server::budget::inflation_limit;
use crate::server::mailbox::ConnectionHandle;
use crate::server::metrics::RefusalReason;
use crate::server::name_server::NameServer;
use crate::server::pool::{self, Turn, Work};
use crate::server::shared_bodies::BodyKey;
use crate::util::throttled;
use crate::wire::body::{DataVersion, KvList, ORDER_TOPIC_NAMESPACE};
use crate::wire::lookup_fields::ZONE_NAME;
use crate::wire::registration::{BodyDigest, BodyError, RegistrationBody, checksum, is_compressed};
use crate::wire::{FieldError, Fields, JsonForm, json};

/// A worker parses a data version itself, so it has to be small.
const MAX_DATA_VERSION_BYTES: usize = 4096;

/// A body that inflates beyond this has some 100,000 topics. Such are parsed one at a time, and no other waits for them.
const MAX_USUAL_INFLATED_BYTES: usize = 4 << 20;

/// A body up to this size is read sooner than another thread is woken.
const SMALL_BODY_BYTES: usize = 16 << 10;

pub async fn register(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let broker = Arc::new(parse_broker(call.request.fields())?);
    // The broker is alive even if its body is refused, and may send no other heartbeat.
    server.leases.renew(&broker.cluster, &broker.address, server.lifecycle.uptime());
    let digest = check_body(server, &call.request).await?;

    // A body that is the same as this broker's last needs no parsing, unless its topics were edited since.
    let lease = server.leases.get(&broker.cluster, &broker.address);
    if lease.is_some_and(|lease| lease.digest == Some(digest)) {
        let (sender, connection) = (Arc::clone(&broker), Arc::clone(&call.connection));
        let repeated = server.write(move |registry, server| {
            registry.repeat(&sender, digest, connection.origin(&server.lifecycle), &server.config.current())
        });
        if let Some(accepted) = repeated.await {
            throttled!(DEBUG, "{:?} repeated its registration", broker.address);
            return Ok(accept(server, call, &broker, accepted).await);
        }
    }

    let (body, turn) = parse_body(server, call).await?;
    let (sender, connection) = (Arc::clone(&broker), Arc::clone(&call.connection));
    let registered = server.write_topics(move |registry, server| {
        // A parsed body can be far larger than the frame that was charged, so the next is parsed only now.
        drop(turn);
        let origin = connection.origin(&server.lifecycle);
        registry.register(&sender, body, Some(digest), origin, &server.config.current())
    });
    match registered.await {
        Ok(accepted) => Ok(accept(server, call, &broker, accepted).await),
        // This is no problem: it happens after every restart, and the broker's next registration is a full one.
        Err(refusal @ Refusal::SingleTopic) => {
            let Broker { name, address, .. } = &*broker;
            throttled!(
                WARN,
                "refused {address:?} of {name:?}: it sent one topic, and has not registered in full yet"
            );
            Ok(Reply::error(refusal).fields([]))
        }
        Err(refusal) => Err(count_refusal(server, &refusal).fields([])),
    }
}

pub async fn unregister(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let (request, connection) = (&call.request, Arc::clone(&call.connection));
    request.fields().require_number::<i64>("brokerId")?;
    let (cluster, name) = (request.name("clusterName")?.to_owned(), request.name("brokerName")?.to_owned());
    let address = request.name("brokerAddr")?.to_owned();
    let unregistered = server.write(move |registry, server| {
        registry.unregister_from(connection.origin(&server.lifecycle), &cluster, &name, &address);
    });
    unregistered.await;
    Ok(Reply::success())
}

/// Runs after the last write of a connection that has sent a registration.
pub async fn disconnect(server: &NameServer, connection: &ConnectionHandle, close: Close) {
    let id = connection.id;
    server.write(move |registry, _| registry.disconnect(id, close)).await;
}

pub fn heartbeat(server: &NameServer, request: &IncomingRequest) -> Outcome {
    renew_lease(server, request)?;
    Ok(Reply::success())
}

pub fn query_data_version(server: &NameServer, request: &IncomingRequest) -> Outcome {
    let unreadable = |cause: &str| Reply::error(format_args!("the body is not a DataVersion: {cause}"));
    let claimed = match request.body.len() {
        0 => None,
        1..=MAX_DATA_VERSION_BYTES => {
            Some(json::parse(&request.body).map_err(|error| unreadable(&json::describe(&error)))?)
        }
        _ => return Err(unreadable("it is too long")),
    };
    let held = renew_lease(server, request)?;
    // Only a registration ties a lease to a connection, and with `forceRegister=false` only a change leads to one.
    let lease = server.leases.get(request.name("clusterName")?, request.name("brokerAddr")?);
    let changed =
        held.is_none() || held != claimed || lease.is_some_and(|lease| !lease.contact().is_connected());
    let reply = Reply::success().fields([("changed", changed.to_string())]);
    Ok(match held {
        Some(version) => reply.json(&version),
        None => reply,
    })
}

fn renew_lease(server: &NameServer, request: &IncomingRequest) -> Result<Option<DataVersion>, FieldError> {
    let (cluster, address) = (request.name("clusterName")?, request.name("brokerAddr")?);
    Ok(server.leases.renew(cluster, address, server.lifecycle.uptime()))
}

fn parse_broker(fields: &Fields) -> Result<Broker, FieldError> {
    Ok(Broker {
        cluster: fields.require("clusterName")?.to_string(),
        name: fields.require("brokerName")?.to_string(),
        id: fields.require_number("brokerId")?,
        address: fields.require("brokerAddr")?.to_string(),
        ha_address: fields.get("haServerAddr").map(ToString::to_string),
        zone: fields.get(ZONE_NAME).map(ToString::to_string),
        enable_acting_master: fields.switch("enableActingMaster"),
        heartbeat_timeout: fields.number("heartbeatTimeoutMillis")?.map(Duration::from_millis),
    })
}

/// Holds the body against what the header says of it, and gives its digest.
async fn check_body(server: &Arc<NameServer>, request: &IncomingRequest<'_>) -> Result<BodyDigest, Reply> {
    let (body, version) = (request.body.clone(), request.header.version);
    let expected = request.fields().number::<i32>("bodyCrc32")?.filter(|&sum| sum != 0);
    if request.fields().switch("compressed") == Some(true) && !body.is_empty() && !is_compressed(&body) {
        return Err(undecodable(BodyError::NotCompressed));
    }
    let check = move |_: &NameServer| match expected {
        Some(expected) if checksum(&body) != expected => Err(Reply::error("crc32 not match").fields([])),
        _ => Ok(BodyDigest::of(&body, version)),
    };
    if request.body.len() <= SMALL_BODY_BYTES {
        check(server)
    } else {
        server.blocking(Work::Hash, check).await
    }
}

/// Also gives the turn in which it was parsed.
async fn parse_body(server: &NameServer, call: &mut Call) -> Result<(RegistrationBody, Turn), Reply> {
    let (body, version) = (std::mem::take(&mut call.request.body), call.request.header.version);
    let parse = async |body: Bytes, work, limit| {
        let turn = server.pool.turn(work).await;
        let is_small = body.len() <= SMALL_BODY_BYTES && !is_compressed(&body);
        let decode = move || RegistrationBody::decode(&body, version, limit);
        Ok((if is_small { decode() } else { pool::blocking(decode).await }?, turn))
    };
    let limit = inflation_limit(&server.config.current());
    match parse(body.clone(), Work::Parse, limit.min(MAX_USUAL_INFLATED_BYTES)).await {
        Err(BodyError::InflatesTooFar(_)) => {
            call.reservation.release_permit();
            parse(body, Work::Inflate, limit).await.map_err(undecodable)
        }
        parsed => parsed.map_err(undecodable),
    }
}

async fn accept(server: &Arc<NameServer>, call: &Call, broker: &Broker, accepted: Accepted) -> Reply {
    let lease = server.leases.get(&broker.cluster, &broker.address);
    call.connection.set_keep_alive(lease.is_some_and(|lease| lease.contact().has_keep_alive));
    server.history.note_acceptance(call.request.fields(), call.request.peer);
    let fields = [("haServerAddr", accepted.master_ha_address), ("masterAddr", accepted.master_address)];
    let reply = Reply::success().fields(fields.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let (version, order_topics) = server.kv.versioned(ORDER_TOPIC_NAMESPACE);
    match order_topics.filter(|_| server.config.current().return_order_topic_config_to_broker) {
        Some(table) => {
            let encode = move |_: &_| JsonForm::Legacy.encode(&KvList { table: &*table });
            reply.body(server.shared_body(Work::Parse, BodyKey::OrderTopics, version, encode).await)
        }
        None => reply,
    }
}

fn undecodable(error: BodyError) -> Reply {
    Reply::error(format_args!("Failed to decode RegisterBrokerBody: {error}"))
}

/// Gives the reply to a refusal of the route table, and counts it if a limit caused it.
pub(super) fn count_refusal(server: &NameServer, refusal: &Refusal) -> Reply {
    match refusal {
        Refusal::TooManyTopics
        | Refusal::TooManyPairs
        | Refusal::TooManyQueueConfigs
        | Refusal::TooManyQueueConfigsInGroup
        | Refusal::TooManyMappings => server.metrics.refuse(RefusalReason::TopicLimit),
        Refusal::TooManyBrokers => server.metrics.refuse(RefusalReason::BrokerLimit),
        Refusal::SingleTopic | Refusal::NameTooLong(_) => {}
    }
    Reply::error(refusal)
}

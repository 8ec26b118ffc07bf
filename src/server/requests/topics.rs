//! Registering, deleting and listing topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::brokers::count_refusal;
use super::handler::Call;
use crate::net::reply::{Outcome, Reply};
use crate::routes::{TopicFilter, View};
use crate::server::events::ServerEvent;
use crate::server::lookup::client_address;
use crate::server::name_server::NameServer;
use crate::server::pool::Work;
use crate::server::shared_bodies::BodyKey;
use crate::util::throttled;
use crate::wire::body::{QueueData, Route, TopicList};
use crate::wire::{JsonForm, json, page};

pub async fn register(server: &Arc<NameServer>, Call { request, .. }: &mut Call) -> Outcome {
    let (topic, body, by) = (request.name("topic")?.to_owned(), request.body.clone(), request.peer);
    let entries = server.blocking(Work::Parse, move |_| parse_queue_data(&body)).await?;
    let registered = server.write(move |registry, server| {
        registry.register_topic(&topic, &entries, &server.config.current()).map_err(|refusal| {
            throttled!(WARN, "refused the topic {topic:?} from {by}: {refusal}");
            count_refusal(server, &refusal)
        })?;
        server.events.record(ServerEvent::TopicRegistered { by, topic });
        Ok(Reply::success())
    });
    registered.await
}

fn parse_queue_data(body: &[u8]) -> Result<Vec<QueueData>, Reply> {
    if body.is_empty() {
        return Ok(Vec::new());
    }
    let unreadable =
        |error| Reply::error(format_args!("the body is not a route: {}", json::describe(&error)));
    Ok(json::parse::<Route>(body).map_err(unreadable)?.queue_datas)
}

pub async fn delete(server: &Arc<NameServer>, Call { request, .. }: &mut Call) -> Outcome {
    let (topic, by) = (request.name("topic")?.to_owned(), request.peer);
    let has_cluster = request.fields().get("clusterName").is_some_and(|cluster| !cluster.is_empty());
    let cluster = has_cluster.then(|| request.name("clusterName")).transpose()?.map(str::to_owned);
    let deleted = server.write(move |registry, server| {
        registry.delete_topic(&topic, cluster.as_deref());
        server.events.record(ServerEvent::TopicDeleted { by, topic, cluster });
    });
    deleted.await;
    Ok(Reply::success())
}

pub async fn all(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let from = call.request.fields().number::<usize>(page::FROM_FIELD)?;
    let Some(from) = from.filter(|_| server.config.current().enable_all_topic_list) else {
        return list(server, TopicFilter::All).await;
    };
    let read = move |server: &NameServer| {
        let (routes, mut topic_list, mut bytes) = (server.routes.view(), Vec::new(), 0);
        let mut shards = from..routes.shard_count();
        while bytes < page::BYTES
            && let Some(shard) = shards.next()
        {
            routes.for_each_topic_in(shard, &TopicFilter::All, |topic| {
                bytes += topic.len();
                topic_list.push(topic.to_owned());
            });
        }
        Reply::page(shards.next()).json(&TopicList { broker_addr: None, topic_list })
    };
    Ok(server.blocking(Work::List, read).await)
}

pub async fn of_cluster(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    list(server, TopicFilter::InCluster(call.request.name("cluster")?.to_owned())).await
}

pub async fn of_units(server: &Arc<NameServer>, _: &mut Call) -> Outcome {
    list(server, TopicFilter::Unit).await
}

pub async fn with_unit_sub(server: &Arc<NameServer>, _: &mut Call) -> Outcome {
    list(server, TopicFilter::WithUnitSubscription).await
}

pub async fn with_unit_sub_only(server: &Arc<NameServer>, _: &mut Call) -> Outcome {
    list(server, TopicFilter::WithUnitSubscriptionOnly).await
}

async fn list(server: &Arc<NameServer>, filter: TopicFilter) -> Outcome {
    let is_enabled = match filter {
        TopicFilter::All => server.config.current().enable_all_topic_list,
        _ => server.config.current().enable_topic_list,
    };
    if !is_enabled {
        return Err(Reply::error("disable"));
    }
    let (key, version) = (BodyKey::Topics(filter.clone()), server.routes.view().generation());
    let encode = move |server: &NameServer| encode_list(&server.routes.view(), &filter);
    Ok(Reply::success().body(server.shared_body(Work::List, key, version, encode).await))
}

fn encode_list(routes: &View, filter: &TopicFilter) -> Vec<u8> {
    let mut body = br#"{"topicList":["#.to_vec();
    routes.for_each_topic(filter, |topic| {
        JsonForm::Legacy.write(topic, &mut body);
        body.push(b',');
    });
    body.pop_if(|byte| *byte == b',');
    body.extend_from_slice(b"]}");
    body
}

/// Each cluster and each group has a topic of its own name. The caller asks the given broker for the rest.
pub async fn of_system(server: &Arc<NameServer>, Call { request, .. }: &mut Call) -> Outcome {
    let client = client_address(request.header.to_lookup().fields.as_client, &request.peer);
    let list = move |server: &NameServer| {
        let (groups, map) = (server.routes.view().groups(), server.routes.view().address_map());
        let names = groups.iter().flat_map(|group| group.clusters.iter().chain([&group.data.broker_name]));
        let broker_addr = groups.first().and_then(|group| group.data.broker_addrs.values().next());
        let broker_addr =
            broker_addr.map(|address| map.address(map.network_of(client), address).into_owned());
        Reply::success().json(&TopicList { broker_addr, topic_list: names.collect::<BTreeSet<_>>() })
    };
    Ok(server.blocking(Work::List, list).await)
}

//! Registering, deleting and listing topics.

use std::collections::BTreeSet;

use super::brokers::count_refusal;
use crate::config::Settings;
use crate::net::IncomingRequest;
use crate::net::reply::{Body, Outcome, Reply};
use crate::routes::TopicFilter;
use crate::server::journal::ChangeKind::{TopicDeleted, TopicRegistered};
use crate::server::journal::record_change;
use crate::server::lookup::client_address;
use crate::server::tasks::context::{QueryContext, WriterContext};
use crate::server::tasks::job::JobStep;
use crate::util::throttled;
use crate::wire::body::{QueueData, Route, TopicList};
use crate::wire::json;
use crate::wire::state::PastEvent;

const MAX_LOSSES_TOLD: usize = 8;

/// A decoder parses the body, and the writer applies it.
pub fn register(request: &IncomingRequest, _: &Settings) -> Result<JobStep, Reply> {
    let (topic, body, peer) = (request.name("topic")?.to_owned(), request.body.clone(), request.peer);
    Ok(JobStep::Decode(Box::new(move |_| {
        let entries = parse_queue_data(&body)?;
        Ok(JobStep::Write(Box::new(move |writer| {
            let outcome = writer.registry.register_topic(&topic, &entries, &writer.config.current());
            outcome.map_err(|refusal| {
                throttled!(WARN, "refused the topic {topic:?} from {peer}: {refusal}");
                count_refusal(writer, &refusal)
            })?;
            record_change!(writer.journal, INFO, TopicRegistered, "{peer} registered the topic {topic:?}");
            Ok(JobStep::Reply(Reply::success()))
        })))
    })))
}

fn parse_queue_data(body: &[u8]) -> Result<Vec<QueueData>, Reply> {
    if body.is_empty() {
        return Ok(Vec::new());
    }
    let unreadable =
        |error| Reply::error(format_args!("the body is not a route: {}", json::describe(&error)));
    Ok(json::parse::<Route>(body).map_err(unreadable)?.queue_datas)
}

pub fn delete(writer: &mut WriterContext, request: &IncomingRequest) -> Outcome {
    let (topic, peer) = (request.name("topic")?, request.peer);
    let has_cluster = request.fields().get("clusterName").is_some_and(|cluster| !cluster.is_empty());
    let cluster = has_cluster.then(|| request.name("clusterName")).transpose()?;
    writer.registry.delete_topic(topic, cluster);
    let scope = cluster.map(|cluster| format!(" from cluster {cluster:?}")).unwrap_or_default();
    record_change!(writer.journal, INFO, TopicDeleted, "{peer} deleted the topic {topic:?}{scope}");
    Ok(Reply::success())
}

/// What became of a topic that has no route.
pub fn explain(writer: &mut WriterContext, request: &IncomingRequest) -> Outcome {
    let topic = request.name("topic")?;
    let losses = writer.registry.last_groups(topic).into_iter().filter_map(|name| {
        let loss = writer.problems.loss_of(&name)?;
        Some(PastEvent {
            unix_millis: loss.unix_millis,
            message: format!("{name:?} served it, until {loss}"),
        })
    });
    let deletion = writer.journal.latest(TopicDeleted, &format!("deleted the topic {topic:?}"));
    Ok(Reply::success().json(&Vec::from_iter(losses.take(MAX_LOSSES_TOLD).chain(deletion))))
}

pub fn all(context: &mut QueryContext, _: &IncomingRequest) -> Outcome {
    list(context, TopicFilter::All)
}

pub fn of_cluster(context: &mut QueryContext, request: &IncomingRequest) -> Outcome {
    list(context, TopicFilter::InCluster(request.name("cluster")?.to_owned()))
}

pub fn of_units(context: &mut QueryContext, _: &IncomingRequest) -> Outcome {
    list(context, TopicFilter::Unit)
}

pub fn with_unit_sub(context: &mut QueryContext, _: &IncomingRequest) -> Outcome {
    list(context, TopicFilter::WithUnitSubscription)
}

pub fn with_unit_sub_only(context: &mut QueryContext, _: &IncomingRequest) -> Outcome {
    list(context, TopicFilter::WithUnitSubscriptionOnly)
}

fn list(context: &mut QueryContext, filter: TopicFilter) -> Outcome {
    let settings = context.config.current();
    let enabled =
        if filter == TopicFilter::All { settings.enable_all_topic_list } else { settings.enable_topic_list };
    if !enabled {
        return Err(Reply::error("disable"));
    }
    let body = context.topic_lists.get_or_encode(&context.routes.view(), filter, &context.budget);
    Ok(Reply::success().body(Body::Shared(body)))
}

/// Each cluster and each group has a topic of its own name. The caller asks the given broker for the rest.
pub fn of_system(context: &mut QueryContext, request: &IncomingRequest) -> Outcome {
    let (groups, map) = (context.routes.view().groups(), context.routes.view().address_map());
    let network = map.network_of(client_address(request.header.to_lookup().fields.as_client, &request.peer));
    let names = groups.iter().flat_map(|group| group.clusters.iter().chain([&group.data.broker_name]));
    let broker_addr = groups.first().and_then(|group| group.data.broker_addrs.values().next());
    let broker_addr = broker_addr.map(|address| map.address(network, address).into_owned());
    Ok(Reply::success().json(&TopicList { broker_addr, topic_list: names.collect::<BTreeSet<_>>() }))
}

//! What the commands ask: who is connected, what is wrong, and what became of a topic.

use std::sync::Arc;

use super::handler::Call;
use crate::net::reply::{Outcome, Reply};
use crate::server::events::ServerEvent;
use crate::server::name_server::NameServer;
use crate::server::pool::Work;
use crate::server::{client_report, problems};
use crate::wire::state::{HIDDEN_GROUPS_FIELD, PastEvent};

const MAX_LOSSES_TOLD: usize = 8;

pub async fn clients(server: &Arc<NameServer>, _: &mut Call) -> Outcome {
    let report = server.blocking(Work::List, client_report::collect).await;
    Ok(Reply::success().json(&report.map_err(Reply::error)?))
}

pub async fn problems(server: &Arc<NameServer>, _: &mut Call) -> Outcome {
    Ok(server.blocking(Work::List, |server| Reply::success().json(&problems::problems(server))).await)
}

/// What became of a topic's groups that its route does not have.
pub async fn explain_topic(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let topic = call.request.name("topic")?;
    let (_turn, asked) = (server.pool.turn(Work::AskWriter).await, topic.to_owned());
    let groups = server.write(move |registry, _| registry.last_groups(&asked)).await;
    let losses = groups.into_iter().filter_map(|name| {
        let loss = server.history.loss_of(&name)?;
        Some(PastEvent {
            unix_millis: loss.unix_millis,
            message: format!("{name:?} served it, until {loss}"),
        })
    });
    let deletion = server
        .events
        .latest(|event| matches!(event, ServerEvent::TopicDeleted { topic: deleted, .. } if deleted == topic))
        .map(|(unix_millis, event)| PastEvent {
            unix_millis,
            message: event.message(call.is_from_admin(server)),
        });
    let (routes, mut hidden) = (server.routes.view(), Vec::new());
    routes.for_each_group_of(topic, |name| {
        if hidden.len() < MAX_LOSSES_TOLD && routes.group(name).is_some_and(|group| !group.hidden.is_empty())
        {
            hidden.push(name.to_owned());
        }
    });
    let reply = Reply::success().fields([(HIDDEN_GROUPS_FIELD, hidden.join("\n"))]);
    Ok(reply.json(&Vec::from_iter(losses.take(MAX_LOSSES_TOLD).chain(deletion))))
}

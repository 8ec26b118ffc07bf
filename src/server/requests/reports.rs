//! What the commands ask: who is connected, what is wrong, and what became of a topic.

use std::sync::Arc;

use super::handler::Call;
use crate::net::reply::{Outcome, Reply};
use crate::server::name_server::NameServer;
use crate::server::pool::Work;
use crate::server::{client_report, diagnosis, problems};
use crate::wire::state::HIDDEN_GROUPS_FIELD;

pub async fn clients(server: &Arc<NameServer>, _: &mut Call) -> Outcome {
    let report = server.blocking(Work::List, client_report::collect).await;
    Ok(Reply::success().json(&report.map_err(Reply::error)?))
}

pub async fn problems(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let is_for_admin = call.is_from_admin(server);
    let reply = move |server: &NameServer| {
        let mut problems = problems::problems(server);
        problems.iter_mut().filter(|_| !is_for_admin).for_each(problems::conceal_client);
        Reply::success().json(&problems)
    };
    Ok(server.blocking(Work::List, reply).await)
}

/// What became of a topic's groups that its route does not have.
pub async fn explain_topic(server: &Arc<NameServer>, call: &mut Call) -> Outcome {
    let topic = call.request.name("topic")?;
    let past = diagnosis::past(server, topic, call.is_from_admin(server)).await;
    let hidden = diagnosis::hidden_groups(server, topic).join("\n");
    Ok(Reply::success().fields([(HIDDEN_GROUPS_FIELD, hidden)]).json(&past))
}

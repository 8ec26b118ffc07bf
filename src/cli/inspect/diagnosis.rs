//! Why a producer would fail on a topic, as far as the servers know.

use crate::cli::servers::{Outcome, ServerLink, Servers};
use crate::cli::table::{count, local_time, sentence};
use crate::net::remoting::Request;
use crate::server::diagnosis::{Diagnosis, Note, master};
use crate::util::listed;
use crate::wire::body::{QueueData, Route};
use crate::wire::code::request;
use crate::wire::state::{HIDDEN_GROUPS_FIELD, PastEvent};

/// Lines for standard error. `route` is what one server answered. Those that cannot be asked are left out.
pub async fn diagnose(topic: &str, route: Option<&Route>, servers: &Servers) -> Outcome<Vec<String>> {
    let disagreement = disagreement(topic, servers).await?;
    let explain = async |server: &ServerLink| {
        let mut reply = server.call(Request::new(request::EXPLAIN_TOPIC).field("topic", topic)).await?;
        let hidden = reply.fields.remove(HIDDEN_GROUPS_FIELD).unwrap_or_default();
        Ok((hidden, reply.if_supported::<Vec<PastEvent>>()?.unwrap_or_default()))
    };
    let (hidden, past): (Vec<_>, Vec<_>) = servers.results(explain).await?.into_iter().unzip();
    let hidden = Vec::from_iter(hidden.iter().flat_map(|names| names.lines()).map(str::to_owned));
    let past = Vec::from_iter(past.into_iter().flatten());
    let problems = Vec::from_iter(servers.results(ServerLink::problems).await?.into_iter().flatten());
    let diagnosis = match route {
        Some(route) => Diagnosis::of_route(route, &hidden, problems),
        None if disagreement.is_some() || !past.is_empty() => Diagnosis::of_past(past),
        None => {
            Diagnosis::of_stranger(topic, &servers.any().await?.topics().await.unwrap_or_default(), problems)
        }
    };
    let line = |Note { unix_millis, message }| match unix_millis {
        Some(time) => format!("at {}, {message}", local_time(time)),
        None => message,
    };
    let lines = disagreement.into_iter().chain(diagnosis.notes.into_iter().map(line));
    Ok(lines.map(|line| sentence(&line)).collect())
}

async fn disagreement(topic: &str, servers: &Servers) -> Outcome<Option<String>> {
    let view = async |server: &ServerLink| {
        let Some(route) = server.route(topic).await? else { return Ok("has no route".to_owned()) };
        let groups = route.queue_datas.iter().map(|data| {
            let QueueData { broker_name: name, write_queue_nums: queues, perm, .. } = data;
            let master = master(&route, name).map_or("none", String::as_str);
            format!("{name:?} (master {master}, {}, perm {perm})", count(*queues, "queue"))
        });
        Ok(format!("has it on {}", listed(groups)))
    };
    let views: Vec<_> =
        servers.each(view).await?.into_iter().filter_map(|one| Some((one.server, one.result?))).collect();
    Ok(views.windows(2).any(|pair| pair[0].1 != pair[1].1).then(|| {
        let views = Vec::from_iter(views.iter().map(|(server, view)| format!("{server} {view}")));
        format!("the servers disagree: {}", views.join("; "))
    }))
}

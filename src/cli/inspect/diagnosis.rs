//! Why a producer would fail on a topic, as far as the servers know.

use std::collections::{BTreeMap, BTreeSet};

use crate::cli::servers::{Outcome, ServerLink, Servers};
use crate::cli::table::{count, local_time, sentence};
use crate::net::remoting::Request;
use crate::util::nearest;
use crate::wire::body::{MASTER_ID, QueueData, Route, perm};
use crate::wire::code::request;
use crate::wire::state::{HIDDEN_GROUPS_FIELD, PastEvent, Problem};

const NEAR_NAMES_SHOWN: usize = 3;
const PROBLEMS_SHOWN: usize = 5;

/// The kinds of problem in which a group is missing from the routes.
const ABSENCES: [&str; 3] = ["broker_refused", "group_lost", "group_stopped"];

/// Lines for standard error. `route` is what one server answered. Those that cannot be asked are left out.
pub async fn diagnose(topic: &str, route: Option<&Route>, servers: &Servers) -> Outcome<Vec<String>> {
    let groups = async |server: &ServerLink| {
        let route = server.route(topic).await?.unwrap_or_default();
        Ok(Vec::from_iter(route.queue_datas.iter().map(|data| {
            let QueueData { broker_name: name, write_queue_nums: queues, perm, .. } = data;
            let master = master(&route, name).map_or("none", String::as_str);
            format!("{name} (master {master}, {}, perm {perm})", count(*queues, "queue"))
        })))
    };
    let views: Vec<_> =
        servers.each(groups).await?.into_iter().filter_map(|one| Some((one.server, one.result?))).collect();
    let mut lines = Vec::new();
    if views.windows(2).any(|pair| pair[0].1 != pair[1].1) {
        let views =
            Vec::from_iter(views.iter().map(|(server, groups)| format!("{server} has it on {groups:?}")));
        lines.push(format!("the servers disagree: {}", views.join(", ")));
    }
    if let Some(route) = route {
        lines.extend(why_not_writable(route));
        let hidden = async |server: &ServerLink| {
            Ok(server.call(explain(topic)).await?.fields.remove(HIDDEN_GROUPS_FIELD).unwrap_or_default())
        };
        let hidden = servers.results(hidden).await?.join("\n");
        let names =
            Vec::from_iter(route.queue_datas.iter().map(|data| &*data.broker_name).chain(hidden.lines()));
        let is_its_own =
            |problem: &Problem| !problem.subject.is_empty() && names.contains(&&*problem.subject);
        lines.extend(problems(servers, is_its_own).await?);
        return Ok(lines);
    }

    let past = async |server: &ServerLink| {
        Ok(server.call(explain(topic)).await?.if_supported::<Vec<PastEvent>>()?.unwrap_or_default())
    };
    let mut told = BTreeSet::new();
    for event in servers.results(past).await?.into_iter().flatten() {
        if told.insert(event.message.clone()) {
            lines.push(format!("at {}, {}", local_time(event.unix_millis), event.message));
        }
    }
    if lines.is_empty() {
        let names = servers.any().await?.topics().await.unwrap_or_default();
        lines.push(match &*nearest(topic, names.iter().map(String::as_str)) {
            [] => "no server remembers it: check its name, or create it with mqadmin updateTopic".to_owned(),
            near => format!("did you mean one of {:?}?", &near[..near.len().min(NEAR_NAMES_SHOWN)]),
        });
        // A server that has started since knows of a lost group, but not of its topics.
        let absences = problems(servers, |problem| ABSENCES.contains(&&*problem.kind)).await?;
        lines.extend(absences.map(|line| format!("it may be on a group that is missing: {line}")));
    }
    Ok(lines)
}

fn explain(topic: &str) -> Request {
    Request::new(request::EXPLAIN_TOPIC).field("topic", topic)
}

/// The first few, each once however many servers have it.
async fn problems(
    servers: &Servers,
    matters: impl Fn(&Problem) -> bool,
) -> Outcome<impl Iterator<Item = String>> {
    let all = servers.results(ServerLink::problems).await?.into_iter().flatten().filter(matters);
    let distinct = BTreeMap::from_iter(all.map(|problem| ((problem.kind, problem.subject), problem.message)));
    Ok(distinct.into_values().take(PROBLEMS_SHOWN).map(|message| sentence(&message)))
}

fn why_not_writable(route: &Route) -> Option<String> {
    let obstacles = route.queue_datas.iter().map(|data| {
        let obstacle = match () {
            () if master(route, &data.broker_name).is_none() => "has no master",
            () if data.perm & perm::WRITE == 0 => "is drained or read-only",
            () if data.write_queue_nums <= 0 => "has no write queues",
            () => return None,
        };
        Some(format!("{:?} {obstacle}", data.broker_name))
    });
    Some(format!("no queue is writable: {}", obstacles.collect::<Option<Vec<_>>>()?.join(", ")))
}

fn master<'a>(route: &'a Route, name: &str) -> Option<&'a String> {
    route.broker_datas.iter().find(|group| group.broker_name == name)?.broker_addrs.get(&MASTER_ID)
}

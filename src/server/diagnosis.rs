//! Why a producer would fail on a topic. The status page gathers the facts on this server, and `waypost route` from all.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::events::ServerEvent;
use super::name_server::NameServer;
use super::pool::Work;
use super::problems::{BROKER_REFUSED, GROUP_LOST, GROUP_STOPPED};
use crate::util::{listed, nearest, quoted};
use crate::wire::body::{MASTER_ID, Route, perm};
use crate::wire::state::{PastEvent, Problem};

const NEAR_NAMES_SHOWN: usize = 3;
const PROBLEMS_SHOWN: usize = 5;
const MAX_GROUPS_TOLD: usize = 8;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    can_send: bool,
    pub notes: Vec<Note>,
    near_names: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    /// When it happened, if it is an event.
    pub unix_millis: Option<u64>,
    pub message: String,
}

impl From<String> for Note {
    fn from(message: String) -> Self {
        Self { unix_millis: None, message }
    }
}

impl Diagnosis {
    pub fn of_route(route: &Route, hidden_groups: &[String], problems: Vec<Problem>) -> Self {
        let names =
            BTreeSet::from_iter(route.queue_datas.iter().map(|data| &data.broker_name).chain(hidden_groups));
        let obstacle = why_not_writable(route);
        let is_news =
            |problem: &Problem| !obstacle.as_ref().is_some_and(|said| said.contains(&problem.message));
        let own = first_few(problems, |one| {
            !one.subject.is_empty() && names.contains(&one.subject) && is_news(one)
        });
        let can_send = obstacle.is_none();
        Self { can_send, notes: obstacle.into_iter().chain(own).map(Note::from).collect(), ..Self::default() }
    }

    /// Of a topic that had a route once. Several servers may tell the same.
    pub fn of_past(mut past: Vec<PastEvent>) -> Self {
        let mut told = BTreeSet::new();
        past.retain(|event| told.insert(event.message.clone()));
        let note = |PastEvent { unix_millis, message }| Note { unix_millis: Some(unix_millis), message };
        Self { notes: past.into_iter().map(note).collect(), ..Self::default() }
    }

    /// Of a topic that nobody remembers. `names` are the topics that it may have been mistaken for.
    pub fn of_stranger(topic: &str, names: &[String], problems: Vec<Problem>) -> Self {
        let near = nearest(topic, names.iter().map(String::as_str));
        let near_names = Vec::from_iter(near.into_iter().take(NEAR_NAMES_SHOWN).map(str::to_owned));
        let guess = match &*near_names {
            [] => "no such topic is known: check its name, or create it with mqadmin updateTopic".to_owned(),
            [only] => format!("did you mean {only:?}?"),
            several => format!("did you mean one of {}?", quoted(several)),
        };
        // A server that has started since knows of a lost group, but not of its topics.
        let absences = [BROKER_REFUSED.name, GROUP_LOST.name, GROUP_STOPPED.name];
        let absences = first_few(problems, |problem| absences.contains(&&*problem.kind))
            .into_iter()
            .map(|line| format!("it may be on a group that is missing: {line}"));
        Self {
            can_send: false,
            notes: [guess].into_iter().chain(absences).map(Note::from).collect(),
            near_names,
        }
    }
}

/// Each once, however many servers have it.
fn first_few(problems: Vec<Problem>, matters: impl Fn(&Problem) -> bool) -> Vec<String> {
    let keyed = problems.into_iter().filter(matters).map(|one| ((one.kind, one.subject), one.message));
    BTreeMap::from_iter(keyed).into_values().take(PROBLEMS_SHOWN).collect()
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
    let mut obstacles = obstacles.collect::<Option<Vec<_>>>()?;
    if let more @ 2.. = obstacles.len().saturating_sub(MAX_GROUPS_TOLD) {
        obstacles.truncate(MAX_GROUPS_TOLD);
        obstacles.push(format!("{more} more groups take no messages"));
    }
    Some(format!("nobody can send to it: {}", listed(obstacles)))
}

pub fn master<'a>(route: &'a Route, name: &str) -> Option<&'a String> {
    route.broker_datas.iter().find(|group| group.broker_name == name)?.broker_addrs.get(&MASTER_ID)
}

/// What became of the topic, and of those of its groups that are gone.
pub async fn past(server: &NameServer, topic: &str, is_for_admin: bool) -> Vec<PastEvent> {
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
        .map(|(unix_millis, event)| PastEvent { unix_millis, message: event.message(is_for_admin) });
    losses.take(MAX_GROUPS_TOLD).chain(deletion).collect()
}

/// The first few of the topic's groups that have a hidden broker, and so may be missing from its route.
pub fn hidden_groups(server: &NameServer, topic: &str) -> Vec<String> {
    let (routes, mut hidden) = (server.routes.view(), Vec::new());
    routes.for_each_group_of(topic, |name| {
        if hidden.len() < MAX_GROUPS_TOLD && routes.group(name).is_some_and(|group| !group.hidden.is_empty())
        {
            hidden.push(name.to_owned());
        }
    });
    hidden
}

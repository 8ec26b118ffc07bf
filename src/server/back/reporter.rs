//! Builds the replies that grow with the tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use crossbeam_channel::Receiver;

use super::housekeeping::defer_to_workers;
use crate::routes::{TopicFilter, View};
use crate::server::budget::{Charge, Held};
use crate::server::job::Job;
use crate::server::reply::{Body, Reply};
use crate::server::request::Report;
use crate::server::shared::Shared;
use crate::wire::JsonForm;
use crate::wire::body::{KvList, MemberGroup, MemberGroupReply, TopicList};
use crate::wire::code::response;

pub fn run(shared: &Shared, reports: &Receiver<Job<Report>>) {
    defer_to_workers();
    let mut reporter = Reporter { shared, lists: Vec::new() };
    while let Some(Job { task, ticket }) = shared.halt.or_next(reports) {
        ticket.complete(reporter.answer(task));
    }
}

struct Reporter<'a> {
    shared: &'a Shared,
    /// Topic lists that someone is still being sent. Clients that ask and never read share one copy.
    lists: Vec<SentList>,
}

struct SentList {
    generation: u64,
    filter: TopicFilter,
    body: Weak<(Charge, Vec<u8>)>,
}

impl Reporter<'_> {
    fn answer(&mut self, report: Report) -> Result<Reply, Reply> {
        let Shared { routes, kv, config, .. } = self.shared;
        let not_found =
            |what| Reply::new(response::QUERY_NOT_FOUND, format_args!("No config item, Namespace: {what}"));
        Ok(match report {
            Report::Clusters => Reply::success().json(&routes.view().cluster_info()),
            Report::MemberGroup { cluster, name } => member_group(&routes.view(), &cluster, &name),
            Report::Topics(filter) => Reply::success().body(Body::Shared(self.topic_list(filter))),
            Report::SystemTopics => system_topics(&routes.view()),
            Report::KvValue { namespace, key } => match kv.table().get(&namespace, &key) {
                Some(value) => Reply::success().fields([("value", value.to_owned())]),
                None => return Err(not_found(format!("{namespace} Key: {key}")).fields([])),
            },
            Report::KvNamespace(namespace) => match kv.table().namespace(&namespace) {
                Some(table) => Reply::success().json(&KvList { table }),
                None => return Err(not_found(namespace)),
            },
            Report::Settings => Reply::success().body(Body::Own(config.to_properties().into_bytes())),
        })
    }

    fn topic_list(&mut self, filter: TopicFilter) -> Held {
        let routes = self.shared.routes.view();
        let generation = routes.generation();
        self.lists.retain(|list| list.generation == generation && list.body.strong_count() > 0);
        if let Some(body) =
            self.lists.iter().filter(|list| list.filter == filter).find_map(|list| list.body.upgrade())
        {
            return Held(body);
        }
        let mut body = br#"{"topicList":["#.to_vec();
        routes.for_each_topic(&filter, |topic| {
            JsonForm::Legacy.write(topic, &mut body);
            body.push(b',');
        });
        body.pop_if(|byte| *byte == b',');
        body.extend_from_slice(b"]}");
        let body = self.shared.buffered_bytes.hold(body);
        self.lists.push(SentList { generation, filter, body: Arc::downgrade(&body.0) });
        body
    }
}

fn member_group(routes: &View, cluster: &str, broker_name: &str) -> Reply {
    let (group, nobody) = (routes.group(broker_name), BTreeMap::new());
    let broker_addrs = group.as_ref().map_or(&nobody, |group| &group.data.broker_addrs);
    // Upstream forgets to clear this placeholder.
    Reply::new(response::SUCCESS, "not set any response code")
        .json(&MemberGroupReply { broker_member_group: MemberGroup { broker_addrs, broker_name, cluster } })
}

/// Each cluster and each group has a topic of its own name. The caller asks the given broker for the rest.
fn system_topics(routes: &View) -> Reply {
    let groups = routes.groups();
    let names = groups.iter().flat_map(|group| group.clusters.iter().chain([&group.data.broker_name]));
    let broker_addr = groups.first().and_then(|group| group.data.broker_addrs.values().next().cloned());
    Reply::success().json(&TopicList { broker_addr, topic_list: names.collect::<BTreeSet<_>>() })
}

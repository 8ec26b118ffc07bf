//! The things that servers are compared on, and what one server says of each.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::client::ServerDump;
use crate::util::quoted;
use crate::wire::body::{BrokerData, Route};
use crate::wire::state::Drain;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Broker,
    Drain,
    Topic,
    OrderTopic,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub kind: Kind,
    pub name: String,
}

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value {
    Broker {
        #[serde(flatten)]
        data: BrokerData,
        clusters: Vec<String>,
    },
    /// It has no addresses, so one missing slave is one difference and not one for each of its topics.
    Topic(Arc<Route>),
    OrderTopic(String),
    Drain(Drain),
}

impl Subject {
    /// Sorted.
    pub fn all_disputed(dumps: &[ServerDump]) -> Vec<Self> {
        let named = dumps.iter().flat_map(|dump| {
            let brokers = dump.clusters.broker_addr_table.keys().map(|name| (Kind::Broker, name));
            let topics = dump.routes.keys().map(|name| (Kind::Topic, name));
            let drains =
                dump.state.iter().flat_map(|state| state.drains.keys()).map(|name| (Kind::Drain, name));
            let order_topics = dump.order_topics.keys().map(|name| (Kind::OrderTopic, name));
            brokers.chain(drains).chain(topics).chain(order_topics)
        });
        let subjects = named.map(|(kind, name)| Self { kind, name: name.clone() });
        let mut disputed: Vec<_> = subjects.filter(|subject| subject.is_disputed(dumps)).collect();
        disputed.sort_unstable();
        disputed.dedup();
        disputed
    }

    pub fn is_disputed(&self, dumps: &[ServerDump]) -> bool {
        // A Java server does not tell its drains. They show in its topics.
        let mut values = dumps
            .iter()
            .filter(|dump| self.kind != Kind::Drain || dump.state.is_some())
            .map(|dump| self.value_in(dump));
        let first = values.next();
        values.any(|value| Some(value) != first)
    }

    pub fn value_in(&self, dump: &ServerDump) -> Option<Value> {
        Some(match self.kind {
            Kind::Broker => Value::Broker {
                data: dump.clusters.broker_addr_table.get(&self.name)?.clone(),
                clusters: dump.clusters.clusters_of(&self.name).cloned().collect(),
            },
            Kind::Drain => Value::Drain(*dump.state.as_ref()?.drains.get(&self.name)?),
            Kind::Topic => Value::Topic(Arc::clone(dump.routes.get(&self.name)?)),
            Kind::OrderTopic => Value::OrderTopic(dump.order_topics.get(&self.name)?.clone()),
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Broker => "broker",
            Self::Drain => "drain",
            Self::Topic => "topic",
            Self::OrderTopic => "order topic",
        })
    }
}

/// One line, in which every name is quoted.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = Vec::new();
        match self {
            Self::Broker { data, clusters } => {
                parts.push(format!("cluster {:?}", data.cluster));
                parts.extend(
                    (*clusters != [&*data.cluster]).then(|| format!("listed in {}", quoted(clusters))),
                );
                parts.extend(data.zone_name.iter().map(|zone| format!("zone {zone:?}")));
                parts.extend(data.enable_acting_master.then(|| "acting master enabled".to_owned()));
                parts.extend(data.broker_addrs.iter().map(|(id, address)| format!("id {id} at {address:?}")));
            }
            Self::Topic(route) => {
                for data in &route.queue_datas {
                    let (name, perm) = (&data.broker_name, data.perm);
                    let (read, write) = (data.read_queue_nums, data.write_queue_nums);
                    let flag = (data.topic_sys_flag != 0).then(|| format!(" flag={}", data.topic_sys_flag));
                    let flag = flag.unwrap_or_default();
                    parts.push(format!("{name:?} read={read} write={write} perm={perm}{flag}"));
                }
                let (filters, mappings) = (&route.filter_server_table, &route.topic_queue_mapping_by_broker);
                parts.extend(route.order_topic_conf.iter().map(|conf| format!("ordered {conf:?}")));
                parts.extend(filters.iter().map(|entry| format!("filter servers {entry:?}")));
                parts.extend(mappings.values().map(|mapping| format!("{mapping:?}")));
            }
            Self::Drain(drain) => parts.push(format!("{drain:?}").to_lowercase()),
            Self::OrderTopic(conf) => parts.push(format!("{conf:?}")),
        }
        out.write_str(&parts.join(", "))
    }
}

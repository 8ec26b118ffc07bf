//! One copy from what several peers say, since any of them may itself be half filled.

use std::collections::BTreeMap;

use crate::client::ServerDump;
use crate::config::Settings;
use crate::routes::{Group, RouteCopy};
use crate::wire::body::BrokerData;
use crate::wire::registration::TopicTable;

/// Where peers contradict each other, the earlier one counts.
pub fn merge(dumps: &[ServerDump], settings: &Settings) -> RouteCopy {
    let mut groups = merge_groups(dumps, settings);
    let mut mappings = BTreeMap::<_, BTreeMap<_, _>>::new();
    // A peer that has heard only from a group's slave may have made its topics read-only, so it is used last.
    for from_lowest_member in [true, false] {
        for (position, dump) in dumps.iter().enumerate() {
            let mut heard: BTreeMap<_, _> = groups
                .iter_mut()
                .filter(|(name, (group, _))| {
                    let known = dump.clusters.broker_addr_table.get(**name).and_then(lowest_id);
                    (known == lowest_id(&group.data)) == from_lowest_member
                })
                .map(|(name, entry)| (*name, entry))
                .collect();
            if heard.is_empty() {
                continue;
            }
            for (topic, route) in &dump.routes {
                if dumps[..position].iter().any(|earlier| earlier.routes.get(topic) == Some(route)) {
                    continue;
                }
                for entry in &route.queue_datas {
                    let Some((group, topics)) = heard.get_mut(&*entry.broker_name) else { continue };
                    topics.push(topic, entry.into());
                    for (address, servers) in &route.filter_server_table {
                        if group.data.broker_addrs.values().any(|member| member == address) {
                            group.filter_servers.entry(address.clone()).or_insert_with(|| servers.clone());
                        }
                    }
                    if let Some(mapping) = route.topic_queue_mapping_by_broker.get(&entry.broker_name) {
                        let by_broker = mappings.entry(topic.clone()).or_default();
                        by_broker.entry(entry.broker_name.clone()).or_insert_with(|| mapping.clone());
                    }
                }
            }
        }
    }
    RouteCopy { groups: groups.into_values().take(settings.max_brokers).collect(), mappings }
}

fn merge_groups<'a>(dumps: &'a [ServerDump], settings: &Settings) -> BTreeMap<&'a str, (Group, TopicTable)> {
    let mut groups = BTreeMap::new();
    for ServerDump { clusters, .. } in dumps {
        for (name, data) in &clusters.broker_addr_table {
            if data.broker_addrs.is_empty() || name.len() > settings.max_name_length {
                continue;
            }
            let (group, _) = groups.entry(name.as_str()).or_insert_with(|| {
                let data = BrokerData { broker_name: name.clone(), ..data.clone() };
                let group = Group { data, clusters: [].into(), filter_servers: [].into() };
                (group, TopicTable::default())
            });
            group.clusters.extend(clusters.clusters_of(name).cloned());
            for (&id, address) in &data.broker_addrs {
                if !group.data.broker_addrs.values().any(|member| member == address) {
                    group.data.broker_addrs.entry(id).or_insert_with(|| address.clone());
                }
            }
        }
    }
    groups
}

fn lowest_id(data: &BrokerData) -> Option<i64> {
    data.broker_addrs.keys().next().copied()
}

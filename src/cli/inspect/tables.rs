//! Answers as tables for a terminal.

use super::Clusters;
use crate::cli::servers::Answer;
use crate::cli::table::{NOTHING, cell, count, local_time, sentence, table};
use crate::util::listed;
use crate::wire::body::{BrokerData, MASTER_ID, Route, perm};
use crate::wire::clients::{ClientReport, MissingTopic, Unauthorized};
use crate::wire::state::{Drain, DrainChange, Problem};

pub(super) fn problems(Answer { server, result, error }: &Answer<Vec<Problem>>) -> String {
    let Some(problems) = result else {
        return format!("{server}: {}\n", error.as_deref().unwrap_or_default());
    };
    if problems.is_empty() {
        return format!("{server}: no problems\n");
    }
    let mut text = format!("{server}: {}\n", count(problems.len(), "problem"));
    for alike in problems.chunk_by(|one, next| one.advice == next.advice) {
        alike.iter().for_each(|one| text += &format!("  {}: {}\n", cell(&one.kind), sentence(&one.message)));
        let Problem { kind, advice, .. } = &alike[0];
        text += &format!("    {} See docs/runbooks.md#{}\n", sentence(advice), cell(kind));
    }
    text
}

pub(super) fn route(route: &Route) -> String {
    let rows = route.queue_datas.iter().map(|data| {
        let group = route.broker_datas.iter().find(|group| group.broker_name == data.broker_name);
        let [cluster, name, zone, master, slaves] = match group {
            Some(group) => group_cells(&group.cluster, group),
            None => ["", &data.broker_name, "", "", ""].map(cell),
        };
        let letter = |bit, letter| if data.perm & bit == 0 { NOTHING } else { letter };
        let access = [letter(perm::READ, "r"), letter(perm::WRITE, "w")].concat();
        let (read, write) = (data.read_queue_nums.to_string(), data.write_queue_nums.to_string());
        [cluster, name, zone, access, read, write, master, slaves]
    });
    let mut text = table(["CLUSTER", "BROKER", "ZONE", "PERM", "READ", "WRITE", "MASTER", "SLAVES"], rows);
    if let Some(conf) = &route.order_topic_conf {
        text += &format!("ordered: {}\n", cell(conf));
    }
    for mapping in route.topic_queue_mapping_by_broker.values() {
        let (name, ids, epoch) = (cell(&mapping.bname), listed(mapping.curr_id_map.keys()), mapping.epoch);
        text += &format!("static: {name} has the logical queues {ids} in epoch {epoch}\n");
    }
    text
}

pub(super) fn clusters(all: &Clusters) -> String {
    let groups = &all.info.broker_addr_table;
    let listed = all.info.cluster_addr_table.iter().flat_map(|(cluster, names)| {
        names.iter().filter_map(|name| Some((name, group_cells(cluster, groups.get(name)?))))
    });
    let absent = all.drains.keys().filter(|&name| !groups.contains_key(name));
    let rows = listed.chain(absent.map(|name| (name, ["", name, "", "", ""].map(cell))));
    let rows = rows.map(|(name, [cluster, shown, zone, master, slaves])| {
        [cluster, shown, zone, master, slaves, state(name, all)]
    });
    table(["CLUSTER", "BROKER", "ZONE", "MASTER", "SLAVES", "STATE"], rows)
}

fn state(name: &str, all: &Clusters) -> String {
    let fault = match all.info.broker_addr_table.get(name) {
        Some(group) => (!group.broker_addrs.contains_key(&MASTER_ID)).then_some("no master"),
        None => Some("not registered"),
    };
    let drain = all.drains.get(name).map(|drain| match (drain, all.drain_changes.get(name)) {
        (Drain::Held, Some(DrainChange { by: Some(by), unix_millis: Some(time), .. })) => {
            format!("drained, held since {} by {by}", local_time(*time))
        }
        (Drain::Held, _) => "drained, held".to_owned(),
        (Drain::Wiped, _) => "drained".to_owned(),
    });
    let conditions = all.conditions.get(name).into_iter().flatten().map(|(&id, condition)| match id {
        MASTER_ID => format!("master {}", condition.name()),
        _ => format!("slave {id} {}", condition.name()),
    });
    cell(&Vec::from_iter(fault.map(str::to_owned).into_iter().chain(conditions).chain(drain)).join("; "))
}

pub(super) fn topics(topics: &[String]) -> String {
    topics.iter().map(|topic| cell(topic) + "\n").collect()
}

pub(super) fn clients(Answer { server, result, error }: &Answer<ClientReport>) -> String {
    let Some(report) = result else { return format!("{server}: {}\n", error.as_deref().unwrap_or_default()) };
    let rows = report.addresses.iter().map(|one| {
        let software = one
            .software
            .iter()
            .map(|software| format!("{} {}", software.language, software.version).trim_end().to_owned());
        let rate = format!("{:.2}{}", one.lookups_per_second, if one.slowed { " (slowed)" } else { "" });
        let software = cell(&Vec::from_iter(software).join(", "));
        let (connections, tls) = (one.connections.to_string(), one.tls_connections.to_string());
        [one.address.to_string(), connections, tls, one.watches.to_string(), rate, software]
    });
    let (shown, all) = (report.addresses.len(), count(report.address_count, "address"));
    let mut text = format!("{server}: {shown} of {all}\n");
    text += &table(["ADDRESS", "CONNECTIONS", "TLS", "WATCHES", "LOOK-UPS/S", "SOFTWARE"], rows);
    if !report.missing_topics.is_empty() {
        let row = |one: &MissingTopic| {
            let caller = one.main_caller.unwrap_or(one.last_caller);
            [cell(&one.topic), one.count.to_string(), caller.to_string()]
        };
        text += "\n";
        text += &table(["ASKED FOR IN VAIN", "TIMES", "MOSTLY BY"], report.missing_topics.iter().map(row));
    }
    if !report.unauthorized.is_empty() {
        let row = |one: &Unauthorized| {
            [one.address.to_string(), one.code.to_string(), one.count.to_string(), sentence(&one.cause)]
        };
        text += "\n";
        text +=
            &table(["WITHOUT CREDENTIALS", "REQUEST", "TIMES", "CAUSE"], report.unauthorized.iter().map(row));
    }
    text
}

fn group_cells(cluster: &str, group: &BrokerData) -> [String; 5] {
    let master = group.broker_addrs.get(&MASTER_ID).map_or("", String::as_str);
    let slaves = group.broker_addrs.iter().filter(|&(&id, _)| id != MASTER_ID);
    let slaves = Vec::from_iter(slaves.map(|(id, address)| format!("{id}={address}"))).join(",");
    [cluster, &group.broker_name, group.zone_name.as_deref().unwrap_or_default(), master, &slaves].map(cell)
}

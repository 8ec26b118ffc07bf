//! Who asks for what, put together from the workers when someone wants to know.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use hashbrown::HashMap;

use super::client_activity::{ClientActivity, MissedLookups, RATE_WINDOW, WorkerClientReport};
use super::mailbox::WorkerMessage;
use super::name_server::NameServer;
use crate::wire::clients::{AddressReport, ClientReport, MissingTopic, SoftwareReport};
use crate::wire::software::Software;

const WORKER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ADDRESSES: usize = 1000;
const MAX_SOFTWARE_OF_ADDRESS: usize = 8;
const MAX_TOPICS: usize = 50;

#[derive(Default)]
struct AddressSum {
    connections: usize,
    tls_connections: usize,
    watches: usize,
    software: ArrayVec<Software, MAX_SOFTWARE_OF_ADDRESS>,
    recent_lookups: f64,
    slowed: bool,
}

impl AddressSum {
    fn add(&mut self, activity: ClientActivity) {
        self.recent_lookups += activity.recent_lookups;
        if let Some(new) = activity.software.filter(|software| !self.software.contains(software)) {
            let _ = self.software.try_push(new);
        }
    }
}

/// Blocks until the workers have answered.
pub fn collect(server: &NameServer) -> Result<ClientReport, String> {
    let workers = ask_workers(server)?;
    let mut sums = HashMap::<IpAddr, AddressSum>::new();
    for connection in workers.iter().flat_map(|worker| &worker.open) {
        let sum = sums.entry(connection.address).or_default();
        sum.add(connection.activity);
        sum.connections += 1;
        sum.tls_connections += usize::from(connection.is_tls);
        sum.watches += connection.watches;
        sum.slowed |= connection.is_slowed;
    }
    for &(address, activity) in workers.iter().flat_map(|worker| &worker.closed) {
        sums.entry(address).or_default().add(activity);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by_key(|(address, sum)| {
        (Reverse(sum.recent_lookups as u64 + sum.connections as u64), *address)
    });
    Ok(ClientReport {
        address_count: sums.len(),
        addresses: sums.into_iter().take(MAX_ADDRESSES).map(describe).collect(),
        missing_topics: missing_topics(server, workers.iter().flat_map(|worker| &worker.misses)),
        unauthorized: server.authorizer.unauthorized(),
    })
}

/// By language and minor release, of which there are only so many.
pub fn connections_by_software(server: &NameServer) -> BTreeMap<(&'static str, String), usize> {
    let (mut exact, mut counts) = (HashMap::<Software, usize>::new(), BTreeMap::new());
    for connection in ask_workers(server).iter().flatten().flat_map(|worker| &worker.open) {
        connection.activity.software.inspect(|&software| *exact.entry(software).or_default() += 1);
    }
    for (software, count) in exact {
        let release = software.release();
        let minor = release.rsplit_once('.').map_or(&*release, |(minor, _)| minor);
        *counts.entry((software.language(), minor.to_owned())).or_default() += count;
    }
    counts
}

fn ask_workers(server: &NameServer) -> Result<Vec<WorkerClientReport>, String> {
    let ((sender, answers), deadline) = (crossbeam_channel::unbounded(), Instant::now() + WORKER_TIMEOUT);
    server.workers.iter().for_each(|mailbox| mailbox.send(WorkerMessage::ReportClients(sender.clone())));
    server
        .workers
        .iter()
        .map(|_| answers.recv_deadline(deadline).or(Err("a worker is stuck".into())))
        .collect()
}

fn missing_topics<'a>(
    server: &NameServer,
    misses: impl Iterator<Item = &'a MissedLookups>,
) -> Vec<MissingTopic> {
    let mut sums = BTreeMap::<&str, MissedLookups>::new();
    for miss in misses {
        let add = |sum: &mut MissedLookups| {
            let latest = std::cmp::max_by_key(*sum, *miss, |miss| miss.at);
            *sum =
                MissedLookups { count: sum.count + miss.count, weight: sum.weight + miss.weight, ..latest };
        };
        sums.entry(&miss.topic).and_modify(add).or_insert(*miss);
    }
    let routes = server.routes.view();
    let mut misses: Vec<_> = sums.into_values().filter(|miss| !routes.has_route(&miss.topic)).collect();
    misses.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let describe = |MissedLookups { topic, count, caller, .. }| MissingTopic {
        topic: topic.to_string(),
        count,
        last_caller: caller,
    };
    misses.into_iter().take(MAX_TOPICS).map(describe).collect()
}

fn describe((address, mut sum): (IpAddr, AddressSum)) -> AddressReport {
    sum.software.sort_unstable();
    let software =
        |one: &Software| SoftwareReport { language: one.language().to_owned(), version: one.release() };
    AddressReport {
        address,
        connections: sum.connections,
        tls_connections: sum.tls_connections,
        watches: sum.watches,
        software: sum.software.iter().map(software).collect(),
        lookups_per_second: (sum.recent_lookups / RATE_WINDOW.as_secs_f64() * 100.0).round() / 100.0,
        slowed: sum.slowed,
    }
}

//! Who asks for what, put together from the workers when someone wants to know.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;
use hashbrown::HashMap;

use super::client_activity::{
    ClientActivity, Excesses, FLOOD_WINDOW, Flood, MissedLookups, RATE_WINDOW, WorkerClientReport,
};
use super::mailbox::WorkerMessage;
use super::name_server::NameServer;
use crate::wire::body::TEMPLATE_TOPIC;
use crate::wire::clients::{AddressReport, ClientReport, MissingTopic, SoftwareReport};
use crate::wire::software::Software;

const WORKER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ADDRESSES: usize = 1000;
const MAX_SOFTWARE_OF_ADDRESS: usize = 8;
const MAX_TOPICS: usize = 50;
const MAX_EXCESSES: usize = 50;
/// A client polls a topic twice a minute. A Java producer asks at each send to a topic that has no route.
const FLOOD_PER_SECOND: usize = 20;
/// Anyone may ask for the problems, and must not keep the workers busy by it. It outlasts a refresh of the page.
const EXCESSES_KEPT: Duration = Duration::from_secs(3);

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

/// It may block until the workers have answered.
pub fn excesses(server: &NameServer) -> Excesses {
    if server.excesses.lock().as_ref().is_none_or(|(at, _)| at.elapsed() > EXCESSES_KEPT) {
        drop(ask_workers(server));
    }
    server.excesses.lock().clone().map(|(_, excesses)| excesses).unwrap_or_default()
}

/// Also notes the excesses, for the list of problems.
fn ask_workers(server: &NameServer) -> Result<Vec<WorkerClientReport>, String> {
    let ((sender, answers), deadline) = (crossbeam_channel::unbounded(), Instant::now() + WORKER_TIMEOUT);
    server.workers.iter().for_each(|mailbox| mailbox.send(WorkerMessage::ReportClients(sender.clone())));
    let answer = |_| answers.recv_deadline(deadline).or(Err("a worker is stuck".to_owned()));
    let workers: Result<Vec<_>, _> = server.workers.iter().map(answer).collect();
    let excesses = find_excesses(server, workers.as_deref().unwrap_or_default());
    *server.excesses.lock() = Some((Instant::now(), excesses));
    workers
}

fn find_excesses(server: &NameServer, workers: &[WorkerClientReport]) -> Excesses {
    let open = || workers.iter().flat_map(|worker| &worker.open);
    let mut rates = HashMap::<(IpAddr, &str), f32>::new();
    for miss in workers.iter().flat_map(|worker| &worker.misses) {
        for caller in miss.callers.iter().flatten() {
            *rates.entry((caller.address, &miss.topic)).or_default() +=
                caller.recent / FLOOD_WINDOW.as_secs_f32();
        }
    }
    let flood = |((address, topic), rate): ((IpAddr, &str), f32)| {
        // Producers ask for the template along with a missing topic, and nobody should be told to create it.
        let is_missing = || topic != TEMPLATE_TOPIC && !server.routes.view().has_route(topic);
        (rate as usize >= FLOOD_PER_SECOND && is_missing()).then(|| Flood {
            address,
            topic: topic.to_owned(),
            per_second: rate as usize,
        })
    };
    let mut floods = Vec::from_iter(rates.into_iter().filter_map(flood));
    floods.sort_unstable_by_key(|flood| (Reverse(flood.per_second), flood.address));
    floods.truncate(MAX_EXCESSES);
    // The polls of thousands of clients behind one NAT are no flood.
    floods.retain(|flood| flood.per_second >= open().filter(|one| one.address == flood.address).count());
    let slowed = BTreeSet::from_iter(open().filter(|one| one.is_slowed).map(|one| one.address));
    Excesses { floods, slowed: slowed.into_iter().take(MAX_EXCESSES).collect() }
}

fn missing_topics<'a>(
    server: &NameServer,
    misses: impl Iterator<Item = &'a MissedLookups>,
) -> Vec<MissingTopic> {
    let mut sums = BTreeMap::<&str, MissedLookups>::new();
    let mut counts = HashMap::<&str, BTreeMap<IpAddr, u64>>::new();
    for miss in misses {
        for caller in miss.callers.iter().flatten() {
            *counts.entry(&miss.topic).or_default().entry(caller.address).or_default() += caller.count;
        }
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
    let describe = |MissedLookups { topic, count, last_caller, .. }| {
        let callers = counts.get(topic.as_str()).into_iter().flatten();
        let main_caller = callers.max_by_key(|&(_, count)| count).map(|(&address, _)| address);
        MissingTopic { topic: topic.to_string(), count, last_caller, main_caller }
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

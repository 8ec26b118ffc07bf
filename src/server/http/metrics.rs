//! Every metric. Their names and labels are promised; a test holds them against `docs/operations.md`.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::Ordering::Relaxed;

use super::exposition::PrometheusText;
use crate::routes::Cause;
use crate::server::metrics::{Metrics, RESULTS};
use crate::server::name_server::NameServer;
use crate::server::pool::Work;
use crate::server::problems::{GROUP_LOST, GROUP_WITHOUT_MASTER, KINDS, NAME_CLASH, problems};
use crate::server::requests::REQUESTS;
use crate::server::{client_report, health};
use crate::wire::body::MASTER_ID;
use crate::wire::code::request::{GET_ROUTEINFO_BY_TOPIC, REGISTER_BROKER};
use crate::wire::state::{Condition, Drain, Problem};

pub fn render(server: &NameServer, topic_count: usize) -> String {
    let (mut out, has_routes) = (PrometheusText::default(), !server.config.current().controller_only);
    process(server, &mut out);
    if has_routes {
        requests(&server.metrics, &mut out);
        load(server, &mut out);
    }
    // After `load`, whose question to the workers then serves both.
    let problems = problems(server);
    problem_counts(&problems, &mut out);
    if has_routes {
        routes(server, topic_count, &problems, &mut out);
    }
    #[cfg(feature = "controller")]
    if let Some(monitor) = &server.controller {
        controller(&monitor.status(), &mut out);
    }
    out.0
}

fn process(server: &NameServer, out: &mut PrometheusText) {
    out.gauge("build_info", "The release, as a label.").sample(&[("version", &env!("CARGO_PKG_VERSION"))], 1);
    out.gauge("uptime_seconds", "Time since the port opened.").value(server.lifecycle.time_open().as_secs());
    out.gauge("healthy", "1 while /healthz passes.").value(u8::from(health::liveness(server).is_ok()));
    out.gauge("ready", "1 while /readyz passes.").value(u8::from(health::readiness(server).is_ok()));
    if let Some(bytes) = resident_bytes() {
        out.gauge("resident_memory_bytes", "Resident memory of the process.").value(bytes);
    }
}

fn problem_counts(problems: &[Problem], out: &mut PrometheusText) {
    let mut counts = BTreeMap::from_iter(KINDS.iter().map(|kind| (kind.name, 0)));
    problems.iter().for_each(|problem| *counts.entry(&problem.kind).or_default() += 1);
    out.gauge("problems", "What `waypost status` and the status page list.").by("kind", counts);
}

fn requests(metrics: &Metrics, out: &mut PrometheusText) {
    let workers = || metrics.workers.iter();
    let codes: Vec<_> =
        REQUESTS.rows.iter().map(|row| row.code.to_string()).chain(["other".to_owned()]).collect();

    let mut requests = out.counter("requests_total", "Requests, by request code and result.");
    for (row, code) in codes.iter().enumerate() {
        // A rate misses the first increase of a new series, so those that alerts use are there from the start.
        let is_vital = [GET_ROUTEINFO_BY_TOPIC, REGISTER_BROKER]
            .map(|code| REQUESTS.position(code))
            .contains(&Some(row));
        for (column, result) in RESULTS.iter().enumerate() {
            let count: u64 = workers().map(|worker| worker.requests[row].results[column].get()).sum();
            if count > 0 || is_vital {
                requests.sample(&[("code", code), ("result", result)], count);
            }
        }
    }
    out.histogram(
        "lookup_duration_seconds",
        "From a worker's waking to its last reply to a look-up; sampled.",
    )
    .durations(&[], workers().map(|worker| &worker.lookup_rounds));
    let mut queued = out
        .histogram("queued_request_duration_seconds", "From reading a request that is queued to its reply.");
    for (row, code) in codes.iter().enumerate() {
        let parts = workers().map(|worker| &worker.requests[row].queued);
        if parts.clone().any(|part| part.total_nanos.get() > 0) {
            queued.durations(&[("code", code)], parts);
        }
    }
    out.counter("refusals_total", "Requests and connections turned away.").by("reason", metrics.refusals());
}

fn load(server: &NameServer, out: &mut PrometheusText) {
    out.gauge("connections", "Open connections.").value(server.seats.taken.used());
    let mut by_software = out.gauge("client_connections", "Open connections that have sent a request.");
    for ((language, version), count) in client_report::connections_by_software(server) {
        by_software.sample(&[("language", &language), ("version", &version)], count);
    }
    out.counter("unauthorized_requests_total", "Requests that lacked credentials, whether refused or not.")
        .value(server.authorizer.unauthorized_count.load(Relaxed));
    out.gauge("connections_limit", "maxConnections, or what the limit on open files allows.")
        .value(server.seats.limit(&server.config.current()));
    out.counter("connections_accepted_total", "Connections accepted.")
        .value(server.metrics.accepted_connections.get());
    out.gauge("route_watches", "Parked route watches.").value(server.budget.watch_count.used());
    let depths = [
        ("decoder", server.pool.waiting(&[Work::Hash, Work::Parse, Work::Inflate])),
        ("keeper", server.pool.waiting(&[Work::Disk])),
        ("reporter", server.pool.waiting(&[Work::Query, Work::List, Work::AskWriter])),
        ("writer", server.writes.len() + server.registrations.len()),
    ];
    out.gauge("queue_depth", "Requests that wait for a thread.").by("queue", depths);
    out.gauge("buffered_bytes", "Bytes held for peers, against maxBufferedBytes.")
        .by("use", server.budget.uses());
}

fn routes(server: &NameServer, topic_count: usize, problems: &[Problem], out: &mut PrometheusText) {
    let (groups, writer) = (server.routes.view().groups(), &server.metrics.writer);
    let ids = || groups.iter().flat_map(|group| group.data.broker_addrs.keys());
    let masters = ids().filter(|&&id| id == MASTER_ID).count();
    out.gauge("topics", "Topics that have a route.").value(topic_count);
    out.gauge("broker_groups", "Broker names.").value(groups.len());
    out.gauge("brokers", "Registered brokers.")
        .by("role", [("master", masters), ("slave", ids().count() - masters)]);
    let mut conditions = Condition::ALL.map(|condition| (condition.name(), 0));
    for group in &groups {
        for address in group.data.broker_addrs.values() {
            conditions[server.condition(group, address) as usize].1 += 1;
        }
    }
    out.gauge("broker_conditions", "Brokers, by what the server hears of them.").by("condition", conditions);
    out.gauge("broker_name_clashes", "Broker names with two clusters, or with an id or address in dispute.")
        .value(NAME_CLASH.count_in(problems));
    out.gauge("broker_groups_without_master", "Groups that have only slaves.")
        .value(GROUP_WITHOUT_MASTER.count_in(problems));
    out.gauge(
        "broker_groups_lost",
        "Groups whose last broker went without a goodbye in the last day, and is not back.",
    )
    .value(GROUP_LOST.count_in(problems));

    let drains = server.drains.list();
    let drained = |state| drains.values().filter(|&&drain| drain == state).count();
    out.gauge("drained_broker_groups", "Groups whose write permission is wiped.")
        .by("drain", [("held", drained(Drain::Held)), ("wiped", drained(Drain::Wiped))]);

    // Few enough bits for a float.
    let digest = crc32fast::hash(&serde_json::to_vec(&drains).expect("keys are strings"));
    out.gauge("drains_digest", "Equal on servers that have the same drains.").value(digest);

    let causes = [
        ("disconnected", Cause::Disconnected),
        ("dropped_by_peer", Cause::DroppedByPeer),
        ("never_registered", Cause::NeverRegistered),
        ("expired", Cause::Expired),
        ("unregistered", Cause::Unregistered),
    ];
    out.counter("broker_departures_total", "Brokers that left their group.")
        .by("cause", causes.map(|(label, cause)| (label, writer.departures[cause as usize].get())));
    out.histogram("publish_duration_seconds", "From taking up a change of routes until look-ups show it.")
        .durations(&[], [&writer.publications].into_iter());
}

/// `docs/controller.md` lists these.
#[cfg(feature = "controller")]
fn controller(status: &crate::controller::Status, out: &mut PrometheusText) {
    let (leader, elections) = (status.leader.as_ref(), &status.elections);
    out.gauge("controller_is_leader", "1 while this node leads.").value(u8::from(leader == Some(&status.id)));
    out.gauge("controller_has_leader", "1 while this node knows a leader.").value(u8::from(leader.is_some()));
    out.gauge("controller_stopped", "1 after a fault of its store, or a panic.")
        .value(u8::from(status.stopped));
    out.gauge("controller_term", "Raft's term.").value(status.term);
    out.counter("controller_elections_total", "Elections of a broker group's master that this node decided.")
        .by(
            "result",
            [("elected", elections.elected), ("kept", elections.kept), ("failed", elections.failed)],
        );
    let unreachable = status.nodes.iter().filter(|node| !node.reachable).count();
    for (name, help, value) in [
        ("controller_peers_unreachable", "Members that this node cannot reach.", unreachable),
        ("controller_elections_held", "1 while electMasterMaxRetryCount is 0.", status.elections_held.into()),
        (
            "controller_groups_without_master",
            "Broker groups with no live master.",
            status.groups_without_master.len(),
        ),
        (
            "controller_groups_with_set_of_one",
            "Broker groups whose master alone is in sync.",
            status.groups_with_set_of_one.len(),
        ),
        (
            "controller_groups_behind_brokers",
            "Broker groups that report a later epoch than the Controller has.",
            status.groups_behind_brokers.len(),
        ),
        ("controller_warnings", "The Controller's warnings in /api/v1/status.", status.warnings.len()),
    ] {
        out.gauge(name, help).value(value);
    }
}

/// Only Linux tells.
fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

//! The one list of what is wrong. The status page, the API, the metrics and the commands all read it.
//!
//! To add a problem, give it a [`Kind`], a line in [`problems`], a row in `docs/operations.md`,
//! and an anchor in `docs/runbooks.md`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::broker_history::LostReplica;
use super::client_activity::{Excesses, Flood};
use super::events::abridged;
use super::name_server::NameServer;
use super::peer_state::{PeerReport, shaping_settings};
use super::{client_report, health};
use crate::config::Settings;
use crate::routes::Lease;
use crate::wire::body::MASTER_ID;
use crate::wire::state::{Condition, Problem};

/// Tools match a kind's name, so it never changes.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    advice: &'static str,
}

/// Defines each kind, and `KINDS`, from rows of `CONSTANT = name, advice;`.
macro_rules! kinds {
    ($($constant:ident = $name:literal, $advice:literal;)+) => {
        $(pub const $constant: Kind = Kind { name: $name, advice: $advice };)+
        pub const KINDS: &[Kind] = &[$($constant),+];
    };
}

kinds! {
    UNHEALTHY = "unhealthy", "Restart this server.";
    NOT_READY = "not_ready", "Wait before you restart another server or send clients here.";
    NO_BROKERS = "no_brokers", "Check that the brokers run, and that their namesrvAddr lists this server.";
    CONNECTIONS_FULL = "connections_full", "Raise that limit, or find who holds them with `waypost clients`.";
    BROKER_REFUSED = "broker_refused", "Change the setting that is named, or the broker. It tries again by itself.";
    NAME_CLASH = "name_clash", "Give each broker its own brokerName and brokerId, or stop the stray one.";
    GROUP_LOST = "group_lost", "Start its brokers again, or check their network.";
    GROUP_STOPPED = "group_stopped", "Start its brokers again. If it is retired, this ends after an hour.";
    GROUP_WITHOUT_MASTER = "group_without_master", "Start its master again: the group takes no messages.";
    REPLICA_LOST = "replica_lost", "Start that broker again, or another in its place. If it is retired, this ends after a day.";
    BROKER_SILENT = "broker_silent", "Check that broker's host and process. If all are silent, check this server's network.";
    BROKER_DISCONNECTED = "broker_disconnected", "Wait for its next registration. If this lasts, check its namesrvAddr and its network.";
    BROKER_UNREACHABLE = "broker_unreachable", "Check its brokerIP1 and listenPort, and let this server through its firewall.";
    WRONG_ADDRESS = "wrong_address", "Set each broker's brokerIP1 to an address of its own that clients can reach.";
    BROKER_MISSING = "broker_missing", "List every name server by its own address in that broker's namesrvAddr, and check its network.";
    PEER_UNREACHABLE = "peer_unreachable", "Start that server, or check the network and the setting that is named. If it is retired, take it out of warmStartPeers.";
    SETTINGS_DIFFER = "settings_differ", "Give every server the same value.";
    KV_DIFFERS = "kv_differs", "Set or delete that key once more, on any of the servers.";
    BAD_ORDER_CONFIG = "bad_order_config", "Set it again with `waypost kv put`, as 'broker-a:4;broker-b:4', or delete it.";
    HEARTBEAT_LATE = "heartbeat_late", "Check that broker and its network, before its lease ends.";
    CLIENT_FLOODING = "client_flooding", "Correct the topic's name in that host's program, or create the topic.";
    CLIENT_SLOWED = "client_slowed", "Find what that host asks for with `waypost clients`. If it needs that rate, raise the limit.";
}

impl Kind {
    fn problem(self, subject: &str, message: String) -> Problem {
        let (kind, advice) = (self.name.to_owned(), self.advice.to_owned());
        Problem { kind, subject: subject.to_owned(), message: abridged(message), advice }
    }

    pub fn count_in(self, problems: &[Problem]) -> usize {
        problems.iter().filter(|problem| problem.kind == self.name).count()
    }
}

/// Those of one kind stand together. The subject is a broker name, a peer, a client, or empty for the server itself.
pub fn problems(server: &NameServer) -> Vec<Problem> {
    let mut problems = Vec::from_iter(match health::liveness(server) {
        Err(cause) => Some(UNHEALTHY.problem("", cause)),
        Ok(()) => health::readiness(server).err().map(|cause| NOT_READY.problem("", cause)),
    });
    if !server.config.current().controller_only {
        add_those_of_name_server(server, &mut problems);
    }
    #[cfg(feature = "controller")]
    for (name, message) in server.authorizer.refused_by_controller.list() {
        let place = problems.iter().rposition(|problem| problem.kind == BROKER_REFUSED.name);
        problems.insert(place.unwrap_or(problems.len()), BROKER_REFUSED.problem(&name, message));
    }
    #[cfg(feature = "controller")]
    problems.extend(server.controller.iter().flat_map(|monitor| monitor.status().problems));
    problems
}

fn add_those_of_name_server(server: &NameServer, problems: &mut Vec<Problem>) {
    let (settings, groups, losses) =
        (server.config.current(), server.routes.view().groups(), server.history.losses());
    if problems.is_empty() && groups.is_empty() && losses.is_empty() {
        problems.push(NO_BROKERS.problem("", "no broker is registered".to_owned()));
    }
    if server.seats.is_full(&settings) {
        let message = format!("{}, so no further client can connect", server.seats.why_full(&settings));
        problems.push(CONNECTIONS_FULL.problem("", message));
    }
    for refused in server.history.refusals() {
        problems.push(BROKER_REFUSED.problem(&refused.name, refused.to_string()));
    }
    problems.extend(server.kv.table().bad_order_configs().map(|fault| BAD_ORDER_CONFIG.problem("", fault)));
    for (name, clash) in server.history.clashes(&server.routes.view(), &server.leases) {
        problems.push(NAME_CLASH.problem(&name, clash));
    }
    for (kind, is_fault) in [(GROUP_LOST, true), (GROUP_STOPPED, false)] {
        for (name, loss) in losses.iter().filter(|(_, loss)| loss.is_fault == is_fault) {
            problems.push(kind.problem(name, format!("{name:?} has been down since {loss}")));
        }
    }
    for name in groups.iter().filter(|group| !group.has_master()).map(|group| group.name()) {
        problems.push(GROUP_WITHOUT_MASTER.problem(name, format!("{name:?} has no master")));
    }
    for group in &groups {
        // A master that nobody has replaced is the problem above.
        for lost in server
            .history
            .lost_replicas(group)
            .iter()
            .filter(|lost| lost.id != MASTER_ID || group.has_master())
        {
            let (name, LostReplica { address, cause, .. }) = (group.name(), lost);
            problems.push(
                REPLICA_LOST.problem(name, format!("{name:?} has lost its broker {address:?}: {cause}")),
            );
        }
    }
    let (first, shared) = (problems.len(), server.history.shared_addresses());
    let peers = server.peers.reports();
    problems.extend(peers.iter().flat_map(|(peer, report)| problems_with_peer(peer, report, &settings)));
    for group in &groups {
        for address in group.data.broker_addrs.values() {
            let Some(lease) = server.leases.of_member(group, address) else { continue };
            let faults = match lease.lent_since {
                Some(since) => faults_of_loan(address, &lease, since, &peers, server),
                None => faults_of_broker(address, &lease, shared.get(address), server),
            };
            for (kind, fault) in faults {
                problems
                    .push(kind.problem(group.name(), format!("{address:?} of {:?} {fault}", group.name())));
            }
        }
    }
    problems[first..].sort_by(|one, other| one.kind.cmp(&other.kind));
    problems.extend(problems_with_clients(client_report::excesses(server), &settings));
}

fn problems_with_clients(Excesses { floods, slowed }: Excesses, settings: &Settings) -> Vec<Problem> {
    let floods = floods.into_iter().map(|Flood { address, topic, per_second }| {
        let fault =
            format!("asks about {per_second} times a second for the topic {topic:?}, which has no route");
        (CLIENT_FLOODING, address, fault)
    });
    let slowed = slowed.into_iter().filter_map(|address| {
        let limit = settings.max_lookups_per_second_per_address?;
        Some((
            CLIENT_SLOWED,
            address,
            format!("is being slowed to {limit} look-ups a second (maxLookupsPerSecondPerAddress)"),
        ))
    });
    let problem = |(kind, address, fault): (Kind, IpAddr, String)| {
        kind.problem(&address.to_string(), format!("{address} {fault}"))
    };
    floods.chain(slowed).map(problem).collect()
}

/// Only an admin is told who the clients are.
pub fn conceal_client(problem: &mut Problem) {
    if [CLIENT_FLOODING.name, CLIENT_SLOWED.name].contains(&&*problem.kind) {
        problem.message = problem.message.replacen(&std::mem::take(&mut problem.subject), "a client", 1);
    }
}

fn problems_with_peer(peer: &str, report: &PeerReport, settings: &Settings) -> Vec<Problem> {
    let failures = report.failures.iter();
    let failures = failures.map(|(what, cause)| {
        (PEER_UNREACHABLE, format!("cannot get the {what} of the peer {peer}: {cause}"))
    });
    let differences = shaping_settings(settings).into_iter().filter_map(|(key, own)| {
        let theirs = report.settings.get(&key).filter(|theirs| **theirs != own)?;
        Some((SETTINGS_DIFFER, format!("{key} is {own:?} here, and {theirs:?} at the peer {peer}")))
    });
    let disputes = report.disputed.iter().map(|(namespace, key)| {
        (KV_DIFFERS, format!("the key {key:?} of namespace {namespace:?} has another value at the peer {peer}, and neither has a time"))
    });
    failures.chain(differences).chain(disputes).map(|(kind, message)| kind.problem(peer, message)).collect()
}

/// A lent broker has `waitSecondsForService` to register.
fn faults_of_loan(
    address: &str,
    lease: &Lease,
    since: Duration,
    peers: &BTreeMap<String, PeerReport>,
    server: &NameServer,
) -> Vec<(Kind, String)> {
    let is_overdue = server.lifecycle.uptime()
        >= since + Duration::from_secs(server.config.current().wait_seconds_for_service);
    let missing = is_overdue.then(|| {
        let has_it = |report: &PeerReport| {
            report
                .word
                .iter()
                .filter_map(|word| word.member(&lease.broker_name, address))
                .any(|member| member.is_registered)
        };
        match peers.iter().find(|(_, report)| has_it(report)) {
            Some((peer, _)) => format!("is registered with the peer {peer}, but not with this server"),
            None => "has not registered with this server, and no peer is known to have it".to_owned(),
        }
    });
    let hidden = lease.contact().is_hidden.then(|| (BROKER_SILENT, "is silent, and is hidden".to_owned()));
    let missing = missing.map(|fault| (BROKER_MISSING, fault));
    [missing, hidden, foreign_loopback(address, lease, server)].into_iter().flatten().collect()
}

fn foreign_loopback(address: &str, lease: &Lease, server: &NameServer) -> Option<(Kind, String)> {
    let sender = lease.sender.filter(|&sender| server.prober.is_foreign_loopback(address, sender))?;
    Some((WRONG_ADDRESS, format!("is a loopback address, but was registered from {}", sender.host)))
}

/// `senders` are the hosts that take turns in registering its address, if there are such.
fn faults_of_broker(
    address: &str,
    lease: &Lease,
    senders: Option<&[IpAddr; 2]>,
    server: &NameServer,
) -> Vec<(Kind, String)> {
    let (settings, now) = (server.config.current(), server.lifecycle.uptime());
    let unheard = settings.silence_limit().map_or(0, |limit| lease.unheard_for(now, limit).as_secs());
    let mut faults = Vec::from_iter(match lease.condition(now, &settings) {
        Condition::Healthy | Condition::Lent => None,
        Condition::Disconnected => Some((BROKER_DISCONNECTED, "has no connection to this server".to_owned())),
        Condition::Silent => {
            Some((BROKER_SILENT, format!("has not answered for {unheard} s, but stays in the routes")))
        }
        Condition::Hidden => {
            Some((BROKER_SILENT, format!("has not answered for {unheard} s, and is hidden")))
        }
    });
    match (senders, lease.sender) {
        (Some([one, other]), _) => {
            faults.push((WRONG_ADDRESS, format!("is registered by both {one} and {other}")))
        }
        _ if let Some(fault) = foreign_loopback(address, lease, server) => faults.push(fault),
        (_, Some(sender)) if lease.contact().is_unreachable() => {
            let fault = format!("registers from {}, but nothing answers at that address", sender.host);
            faults.push((BROKER_UNREACHABLE, fault));
        }
        _ => {}
    }
    if lease.silence(now) > lease.timeout / 2 {
        let (silence, timeout) = (lease.silence(now).as_secs(), lease.timeout.as_secs());
        faults.push((HEARTBEAT_LATE, format!("has been silent for {silence} of its {timeout} s")));
    }
    faults
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_kind() {
        for kind in super::KINDS {
            let row = format!("\n| [`{0}`](runbooks.md#{0}) |", kind.name);
            assert!(
                include_str!("../../docs/operations.md").contains(&row),
                "docs/operations.md lacks {row}"
            );
        }
    }
}

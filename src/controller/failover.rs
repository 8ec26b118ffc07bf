//! The leader's scan: gather what all nodes hear, ask the brokers what that leaves open, and decide for all groups at once.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::announce;
use super::inquiries::Question;
use super::node::Node;
use super::rules::{BrokerAnswer, BrokerId, Command, Election, Evidence, Findings, ReplicaGroup, Watch};
use super::shared_view::{self, Clusters};
use crate::util::throttled;

/// While something about a group is open.
const RECHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A replica that has been unheard for this long is asked only at the regular scans.
const LONG_GONE: Duration = Duration::from_secs(60);

/// Never returns.
pub async fn run(node: &Node) {
    let mut is_restless = false;
    loop {
        let pause = if is_restless { scan_interval(node).min(RECHECK_INTERVAL) } else { scan_interval(node) };
        let is_new_term = tokio::select! {
            biased;
            () = node.leadership.became_ready.notified() => true,
            () = node.view.news.notified() => false,
            () = sleep(pause) => false,
        };
        if is_new_term || !node.leadership.is_leading() {
            node.watches.lock().clear();
            node.inquiries.retain(|_, _| false);
        }
        if node.leadership.is_leading() {
            is_restless = scan(node).await;
        } else {
            is_restless &= node.leadership.leader().is_none();
        }
    }
}

fn scan_interval(node: &Node) -> Duration {
    Duration::from_millis(node.config.current().scan_inactive_master_interval)
}

/// Tells whether anything is left open.
async fn scan(node: &Node) -> bool {
    let mut clusters = node.view.strangers();
    clusters.extend(shared_view::clusters(&node.state.borrow().groups));
    let evidence = node.evidence(&clusters).await;
    let (commands, is_restless) = examine(node, &clusters, &evidence);
    if commands.is_empty() {
        return is_restless;
    }
    match node.execute_all(&commands, &evidence, "the Controller").await {
        Ok(()) => node.view.news.notify_one(),
        Err(cause) => throttled!(
            WARN,
            "the changes to {} broker groups are left to the next scan: {cause}",
            commands.len()
        ),
    }
    true
}

/// Gives the commands that would change something, and whether a broker is to be asked again soon.
fn examine(node: &Node, clusters: &Clusters, evidence: &Evidence) -> (Vec<(String, Command)>, bool) {
    let (state, now, interval) = (node.state.borrow(), Instant::now(), scan_interval(node));
    let listening_since = node.view.liveness.lock().listening_since(now);
    let (mut commands, mut is_restless, mut known) = (Vec::new(), false, BTreeMap::new());
    for (name, cluster) in clusters {
        let group = state.groups.get(name);
        let conditions = node.conditions(name, group, evidence, now);
        let findings = &conditions.findings;
        let mut watches = node.watches.lock();
        let watch = watches.entry(name.clone()).or_default();
        if let Some(group) = group {
            watch.update(group, &conditions, listening_since, now);
        }
        for question in questions(group, findings, watch, interval, now) {
            is_restless |= question.max_age < RECHECK_INTERVAL;
            if node.inquiries.ask(name, group, &question)
                && let Some(group) = group
            {
                announce::correct_role(node, group, question.id, findings);
            }
        }
        let is_dead = group.is_some_and(|group| watch.death(group, findings).is_some());
        drop(watches);
        let ids = findings.iter().filter(|(_, finding)| finding.is_heard()).map(|(id, _)| id);
        known.insert(
            &**name,
            Vec::from_iter(ids.chain(group.into_iter().flat_map(|group| group.replicas.keys().copied()))),
        );

        let election = (is_dead && !node.holds_elections()).then_some(Command::Elect(Election::Controller));
        let changes = |command: &Command| node.decide(name, group, command, evidence).group.as_ref() != group;
        let command =
            [Command::Rebuild { cluster: cluster.clone() }].into_iter().chain(election).find(changes);
        commands.extend(command.map(|command| (name.clone(), command)));
    }
    node.watches.lock().retain(|name, _| state.groups.contains_key(name));
    node.inquiries.retain(|name, id| known.get(name).is_some_and(|ids| ids.contains(&id)));
    (commands, is_restless)
}

fn questions<'a>(
    group: Option<&'a ReplicaGroup>,
    findings: &'a Findings,
    watch: &Watch,
    interval: Duration,
    now: Instant,
) -> Vec<Question<'a>> {
    // With nobody to elect, there is nothing to find out.
    if !findings.iter().any(|(_, finding)| finding.is_heard() || finding.was_just_lost) {
        return Vec::new();
    }
    let heard = findings.iter().filter(|(_, finding)| finding.is_heard());
    let mut addresses: BTreeMap<BrokerId, &str> =
        heard.filter_map(|(id, finding)| Some((id, &*finding.heartbeat.as_ref()?.address))).collect();
    addresses.extend(
        group.into_iter().flat_map(|group| &group.replicas).map(|(&id, replica)| (id, &*replica.address)),
    );
    let question = |(id, address)| {
        let (finding, group) = (findings.of(id), group.filter(|group| group.replicas.contains_key(&id)));
        let suspected_for = watch.suspicious_since().map(|since| now - since);
        let is_awaited =
            suspected_for.is_some_and(|time| finding.answer.as_ref().is_none_or(|&(_, age)| age > time));
        let has_the_epoch =
            |group: &ReplicaGroup| finding.rank().is_some_and(|rank| rank.epoch == group.master_epoch);
        let is_gone = matches!(finding.answer, Some((BrokerAnswer::Gone, _)))
            || finding.heartbeat.as_ref().is_none_or(|heartbeat| heartbeat.age() > LONG_GONE);
        // Less than the time between two scans, or every second one would find the last answer young enough.
        let max_age = match group {
            _ if is_awaited => Duration::ZERO,
            _ if suspected_for.is_some() => RECHECK_INTERVAL / 2,
            Some(group) if group.master == Some(id) => interval / 2,
            Some(group) if finding.is_heard() && has_the_epoch(group) && !group.is_in_doubt(findings) => {
                return None;
            }
            _ if is_gone => interval / 2,
            // A stranger, or a replica that may take itself for the master.
            _ => RECHECK_INTERVAL / 2,
        };
        Some(Question { id, address, max_age, is_awaited })
    };
    addresses.into_iter().filter_map(question).collect()
}

//! The leader's watch over the masters, and the elections that it asks for itself.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::node::Node;
use super::rules::{Command, Election};
use super::shared_view::{self, Death};
use crate::util::throttled;

/// While a master is unheard, but not yet known to be dead.
const RECHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Never returns.
pub async fn run(node: &Node) {
    loop {
        let mut pause = Duration::from_millis(node.config.current().scan_inactive_master_interval);
        if !node.view.unheard.lock().is_empty() {
            pause = pause.min(RECHECK_INTERVAL);
        }
        tokio::select! {
            biased;
            () = node.leadership.became_ready.notified() => node.view.unheard.lock().clear(),
            () = node.view.broker_lost.notified() => {}
            () = sleep(pause) => {}
        }
        if !node.leadership.is_leading() {
            node.view.unheard.lock().clear();
            continue;
        }
        let dead = scan(node).await;
        if node.holds_elections() {
            continue;
        }
        for name in dead {
            if let Err(cause) =
                node.execute(&name, &Command::Elect(Election::default()), "the Controller").await
            {
                throttled!(WARN, "the election in {name:?} is left to the next scan: {cause}");
            }
        }
    }
}

/// Gives the groups that need an election. Peers are asked only about masters that this node does not hear.
async fn scan(node: &Node) -> Vec<String> {
    let mut clusters = shared_view::clusters(&node.state.borrow().groups);
    let own = node.view.own_evidence(&clusters);
    clusters.retain(|name, _| {
        let master = node.state.borrow().groups.get(name).and_then(|group| group.master);
        master.is_none_or(|master| own.absence(name, master).is_some())
    });
    let shared = node.view.gather(&clusters).await;

    let state = node.state.borrow();
    let (mut dead, mut unheard, mut behind) = (Vec::new(), BTreeMap::new(), Vec::new());
    for (name, group) in &state.groups {
        let evidence = if clusters.contains_key(name) { &shared } else { &own };
        let alive = evidence.alive(name);
        if group.later_epoch(&alive).is_some() {
            behind.push(name.clone());
        }
        if group.master.is_none_or(|master| alive.contains_key(&master)) {
            continue;
        }
        let since = node.view.unheard_since(name, group).unwrap_or_else(Instant::now);
        unheard.insert((name.clone(), group.master_epoch), since);
        match node.view.death(name, group, evidence) {
            // As upstream's scan, this leaves alone a group of which nothing is heard at all.
            Some(Death::LongUnheard) if alive.is_empty() => {}
            Some(_) => dead.push(name.clone()),
            None => {}
        }
    }
    (*node.view.unheard.lock(), *node.groups_behind.lock()) = (unheard, behind);
    dead
}

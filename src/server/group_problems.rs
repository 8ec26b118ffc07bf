//! What is wrong with broker groups and does not show in the routes: those that are gone, and ids that two brokers claim.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use crate::routes::{Cause, Claim, Leases, View};
use crate::util::unix_millis;

const MAX_LOSSES: usize = 10_000;
/// A group may be gone for good, and its warning has to end some time.
const KEPT_AFTER_GOODBYE: Duration = Duration::from_secs(3600);
const KEPT_AFTER_FAULT: Duration = Duration::from_secs(24 * 3600);

/// Each table is by broker name. The writer changes them.
#[derive(Default)]
pub struct GroupProblems {
    losses: Mutex<BTreeMap<String, Loss>>,
    takeovers: Mutex<BTreeMap<String, Takeover>>,
}

/// How a group's last broker left.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    address: String,
    pub unix_millis: u64,
    reason: String,
    /// It did not unregister.
    pub is_fault: bool,
    #[serde(skip)]
    forgotten_at: Instant,
}

struct Takeover {
    id: i64,
    old: Claim,
    new: Claim,
    is_clash: bool,
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "its last broker {:?} left: {}", self.address, self.reason)
    }
}

impl GroupProblems {
    pub fn note_loss(&self, name: String, address: String, cause: Cause) {
        self.takeovers.lock().remove(&name);
        let (mut losses, is_fault) = (self.losses.lock(), cause != Cause::Unregistered);
        if losses.len() == MAX_LOSSES {
            losses.pop_last();
        }
        let forgotten_at = Instant::now() + if is_fault { KEPT_AFTER_FAULT } else { KEPT_AFTER_GOODBYE };
        losses.insert(
            name,
            Loss { address, unix_millis: unix_millis(), reason: cause.to_string(), is_fault, forgotten_at },
        );
    }

    pub fn note_return(&self, name: &str) {
        self.losses.lock().remove(name);
    }

    pub fn loss_of(&self, name: &str) -> Option<Loss> {
        self.losses.lock().get(name).cloned()
    }

    pub fn losses(&self) -> BTreeMap<String, Loss> {
        let mut losses = self.losses.lock();
        losses.retain(|_, loss| loss.forgotten_at > Instant::now());
        losses.clone()
    }

    /// Gives a warning when a clash begins. Within a cluster, one takeover may be a fail-over from a broker that is
    /// dead. It is a clash once the loser takes the id back, on the connection that it had all along.
    pub fn note_takeover(&self, name: &str, id: i64, old: Claim, new: Claim) -> Option<String> {
        let mut takeovers = self.takeovers.lock();
        let undone = takeovers.get(name).filter(|last| last.id == id && last.old == new);
        let was_clash = undone.is_some_and(|last| last.is_clash);
        let is_clash = undone.is_some() || old.broker.cluster != new.broker.cluster;
        let takeover = Takeover { id, old, new, is_clash };
        let warning = (is_clash && !was_clash).then(|| takeover.warning(name));
        takeovers.insert(name.to_owned(), takeover);
        warning
    }

    /// A warning for each broker name that two clusters use, or in which two live brokers claim one id.
    pub fn clashes(&self, routes: &View, leases: &Leases) -> Vec<String> {
        let takeovers = self.takeovers.lock();
        let clashes = routes.groups().into_iter().filter_map(|group| {
            let members = &group.data.broker_addrs;
            let lasts = |Takeover { id, old: Claim { broker: old, .. }, new, is_clash }: &&Takeover| {
                *is_clash
                    && members.get(id) == Some(&new.broker.address)
                    && !members.values().any(|member| *member == old.address)
                    && leases.get(&old.cluster, &old.address).is_some()
            };
            takeovers
                .get(group.name())
                .filter(lasts)
                .map(|takeover| takeover.warning(group.name()))
                .or_else(|| group.name_clash())
        });
        clashes.collect()
    }
}

impl Takeover {
    fn warning(&self, name: &str) -> String {
        let mut claims = [&self.old, &self.new]
            .map(|Claim { broker, .. }| format!("{:?} of cluster {:?}", broker.address, broker.cluster));
        claims.sort();
        format!(
            "{} both claim id {} of {name:?}, so its routes flip between them",
            claims.join(" and "),
            self.id
        )
    }
}

//! What the routes do not show of brokers: groups and replicas that are gone, ids and addresses that two claim, and who
//! was refused or accepted.
//!
//! Unlike an event, each entry lasts as long as its cause.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::net::Peer;
use crate::routes::{Broker, Cause, Claim, ConnectionId, Group, LeaseKey, Leases, View};
use crate::util::unix_millis;
use crate::wire::Fields;
use crate::wire::body::MASTER_ID;
use crate::wire::state::GroupLoss;

const MAX_ENTRIES: usize = 10_000;
/// As many as `maxBrokers` can be.
const MAX_HOSTS: usize = 65_535;
const MAX_RIVALS: usize = 16;
const MAX_LOST_REPLICAS: usize = 16;
/// A group may be gone for good, and its warning has to end some time.
const MILLIS_KEPT_AFTER_GOODBYE: u64 = 3_600_000;
const MILLIS_KEPT_AFTER_FAULT: u64 = 24 * 3_600_000;
/// A broker tries again at least once a minute, so one that has not has stopped.
const REFUSAL_KEPT: Duration = Duration::from_secs(300);
/// Likewise for a host that has registered another's address.
const RIVAL_KEPT: Duration = Duration::from_secs(90);
/// A name may be the very reason for a refusal.
const MAX_QUOTED_CHARS: usize = 300;

#[derive(Default)]
pub struct BrokerHistory {
    has_had_a_broker: AtomicBool,
    /// By broker name.
    losses: Mutex<BTreeMap<String, GroupLoss>>,
    /// By broker name, the latest first.
    lost_replicas: Mutex<BTreeMap<String, Vec<LostReplica>>>,
    /// By broker name and id.
    takeovers: Mutex<BTreeMap<(String, i64), BrokerIdContest>>,
    /// By broker name and address, until it is accepted.
    refusals: Mutex<BTreeMap<(String, String), (Instant, RefusedBroker)>>,
    /// When a registration from each host was last accepted.
    hosts: Mutex<BTreeMap<IpAddr, Instant>>,
    /// By cluster and address.
    senders: Mutex<BTreeMap<LeaseKey, AddressContest>>,
}

/// A broker that has left its group without unregistering.
#[derive(Clone)]
pub struct LostReplica {
    pub id: i64,
    pub address: String,
    pub cause: Cause,
    unix_millis: u64,
    /// The group as it was left, if anything was.
    rest: Option<Arc<Group>>,
}

impl LostReplica {
    /// A slave that becomes the master replaces nobody, and neither does a new master a slave.
    fn is_replaced_by(&self, id: i64, address: &str) -> bool {
        let is_new = !self.rest.as_ref().is_some_and(|rest| has_member(rest, address));
        match id {
            MASTER_ID => is_new && self.id == MASTER_ID,
            _ => is_new || self.id == id,
        }
    }
}

/// The last two hosts that have registered an address. One change of host is a move.
struct AddressContest {
    hosts: [IpAddr; 2],
    /// The connection that lost the address at the last change.
    loser: ConnectionId,
    changed: Instant,
    /// The winner had lost it before, on the same connection.
    is_clash: bool,
}

#[derive(Clone)]
pub struct RefusedBroker {
    pub name: String,
    address: String,
    peer: Peer,
    cause: String,
}

impl RefusedBroker {
    pub fn new(fields: &Fields, peer: Peer, cause: &str) -> Self {
        let (name, address) = name_and_address(fields);
        Self { name, address, peer, cause: format!("{cause:.MAX_QUOTED_CHARS$}") }
    }
}

impl fmt::Display for RefusedBroker {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, address, peer, cause } = self;
        let cause = cause.replace(char::is_control, " ");
        write!(out, "refused a registration of {address:?} of {name:?} from {peer}: {cause}")
    }
}

struct BrokerIdContest {
    winner: Claim,
    /// The latest first.
    losers: VecDeque<Claim>,
    is_clash: bool,
}

impl BrokerHistory {
    pub fn note_loss(&self, name: String, address: String, cause: Cause) {
        let ids = (name.clone(), i64::MIN)..=(name.clone(), i64::MAX);
        self.takeovers.lock().extract_if(ids, |_, _| true).for_each(drop);
        let is_fault = cause != Cause::Unregistered;
        insert_bounded(
            &mut self.losses.lock(),
            name,
            GroupLoss { address, unix_millis: unix_millis(), reason: cause.to_string(), is_fault },
        );
    }

    /// Takes a peer's word that a group has said goodbye. From a peer that `is_new` it takes any loss that it lacks,
    /// so that a rollout does not end the problem of a group that is still down.
    pub fn adopt_loss(&self, name: &str, theirs: &GroupLoss, is_new: bool) {
        let mut losses = self.losses.lock();
        if losses
            .get(name)
            .map_or(is_new, |own| own.is_fault && !theirs.is_fault && own.address == theirs.address)
        {
            insert_bounded(&mut losses, name.to_owned(), theirs.clone());
        }
    }

    pub fn note_lost_replica(
        &self,
        name: &str,
        id: i64,
        address: String,
        cause: Cause,
        rest: Option<Arc<Group>>,
    ) {
        let mut groups = self.lost_replicas.lock();
        let mut lost = groups.remove(name).unwrap_or_default();
        lost.retain(|earlier| earlier.address != address);
        lost.truncate(MAX_LOST_REPLICAS - 1);
        lost.insert(0, LostReplica { id, address, cause, unix_millis: unix_millis(), rest });
        insert_bounded(&mut groups, name.to_owned(), lost);
    }

    pub fn lost_replicas(&self, group: &Group) -> Vec<LostReplica> {
        let is_missed = |lost: &&LostReplica| {
            unix_millis().saturating_sub(lost.unix_millis) < MILLIS_KEPT_AFTER_FAULT
                && !has_member(group, &lost.address)
        };
        self.lost_replicas.lock().get(group.name()).into_iter().flatten().filter(is_missed).cloned().collect()
    }

    pub fn note_join(&self, Broker { name, id, address, .. }: &Broker) {
        self.has_had_a_broker.store(true, Relaxed);
        self.note_return(name, Some(*id), address);
    }

    /// A lent broker comes without an id, and makes up only for its own loss.
    pub fn note_return(&self, name: &str, id: Option<i64>, address: &str) {
        self.losses.lock().remove(name);
        let mut groups = self.lost_replicas.lock();
        let Some(lost) = groups.get_mut(name) else { return };
        let itself = lost.iter().position(|one| one.address == address);
        let replaced = || lost.iter().position(|one| id.is_some_and(|id| one.is_replaced_by(id, address)));
        itself.or_else(replaced).map(|index| lost.remove(index));
        if lost.is_empty() {
            groups.remove(name);
        }
    }

    pub fn note_refusal(&self, refused: RefusedBroker) {
        let key = (refused.name.clone(), refused.address.clone());
        insert_bounded(&mut self.refusals.lock(), key, (Instant::now(), refused));
    }

    pub fn refusals(&self) -> Vec<RefusedBroker> {
        let mut refusals = self.refusals.lock();
        refusals.retain(|_, (at, _)| at.elapsed() < REFUSAL_KEPT);
        refusals.values().map(|(_, refused)| refused.clone()).collect()
    }

    /// `fields` are those of the registration.
    pub fn note_acceptance(&self, fields: &Fields, peer: Peer) {
        self.refusals.lock().remove(&name_and_address(fields));
        let mut hosts = self.hosts.lock();
        hosts.insert(peer.socket.ip(), Instant::now());
        if hosts.len() > MAX_HOSTS {
            let oldest = hosts.iter().min_by_key(|&(_, at)| at).map(|(&host, _)| host);
            oldest.map(|host| hosts.remove(&host));
        }
    }

    pub fn is_brokers_host(&self, host: IpAddr) -> bool {
        self.hosts.lock().contains_key(&host)
    }

    /// A lent broker does not count.
    pub fn has_had_a_broker(&self) -> bool {
        self.has_had_a_broker.load(Relaxed)
    }

    pub fn loss_of(&self, name: &str) -> Option<GroupLoss> {
        self.losses.lock().get(name).cloned()
    }

    pub fn losses(&self) -> BTreeMap<String, GroupLoss> {
        let (mut losses, now) = (self.losses.lock(), unix_millis());
        losses.retain(|_, loss| {
            let kept = if loss.is_fault { MILLIS_KEPT_AFTER_FAULT } else { MILLIS_KEPT_AFTER_GOODBYE };
            now.saturating_sub(loss.unix_millis) < kept
        });
        losses.clone()
    }

    /// Gives a warning when a clash begins. Within a cluster, one takeover may be a fail-over from a broker that is
    /// dead. It is a clash once a loser takes the id back, on the connection that it had all along.
    pub fn note_takeover(&self, name: &str, id: i64, loser: Claim, winner: Claim) -> Option<String> {
        let (mut takeovers, key) = (self.takeovers.lock(), (name.to_owned(), id));
        let (mut losers, was_clash) =
            takeovers.remove(&key).map(|last| (last.losers, last.is_clash)).unwrap_or_default();
        let is_clash = losers.contains(&winner) || loser.broker.cluster != winner.broker.cluster;
        let warning = (is_clash && !was_clash).then(|| clash_warning(&key, [&loser, &winner]));
        losers.truncate(MAX_RIVALS - 1);
        losers.push_front(loser);
        insert_bounded(&mut takeovers, key, BrokerIdContest { winner, losers, is_clash });
        warning
    }

    pub fn note_new_sender(&self, key: LeaseKey, connections: [ConnectionId; 2], hosts: [IpAddr; 2]) {
        let (mut senders, [loser, winner]) = (self.senders.lock(), connections);
        let is_clash = senders.get(&key).is_some_and(|last| last.loser == winner);
        insert_bounded(&mut senders, key, AddressContest { hosts, loser, changed: Instant::now(), is_clash });
    }

    /// The addresses that two hosts take turns in registering, with those hosts.
    pub fn shared_addresses(&self) -> BTreeMap<String, [IpAddr; 2]> {
        let mut senders = self.senders.lock();
        senders.retain(|_, contest| contest.changed.elapsed() < RIVAL_KEPT);
        let clashes = senders.iter().filter(|(_, contest)| contest.is_clash);
        let sorted = |[one, other]: [IpAddr; 2]| [one.min(other), one.max(other)];
        clashes.map(|(key, contest)| (key.address.clone(), sorted(contest.hosts))).collect()
    }

    /// With a warning, each broker name that two clusters use, in which two live brokers claim one id, or whose
    /// address another name has taken.
    pub fn clashes(&self, routes: &View, leases: &Leases) -> Vec<(String, String)> {
        let mut warnings = BTreeMap::new();
        for (key @ (name, id), takeover) in self.takeovers.lock().iter().filter(|(_, last)| last.is_clash) {
            let Some(group) = routes.group(name) else { continue };
            let is_rival = |Claim { broker, .. }: &&Claim| {
                !has_member(&group, &broker.address) && leases.get(&broker.cluster, &broker.address).is_some()
            };
            if group.data.broker_addrs.get(id) == Some(&takeover.winner.broker.address)
                && let Some(rival) = takeover.losers.iter().find(is_rival)
            {
                warnings.entry(name.clone()).or_insert_with(|| clash_warning(key, [rival, &takeover.winner]));
            }
        }
        let warning = |group: &Group| {
            warnings
                .remove(group.name())
                .or_else(|| group.name_clash())
                .or_else(|| taken_address(group, leases))
                .map(|warning| (group.name().to_owned(), warning))
        };
        routes.groups().iter().map(AsRef::as_ref).filter_map(warning).collect()
    }
}

fn has_member(group: &Group, address: &str) -> bool {
    group.data.broker_addrs.values().any(|member| member == address)
}

/// The newcomer's heartbeats keep the dead member in the routes.
fn taken_address(group: &Group, leases: &Leases) -> Option<String> {
    group.data.broker_addrs.values().find_map(|address| {
        let (name, other) = (group.name(), &leases.of_member(group, address)?.broker_name);
        (name != other).then(|| {
            format!("{address:?} is in the routes of {name:?}, but has since registered as {other:?}")
        })
    })
}

fn name_and_address(fields: &Fields) -> (String, String) {
    let quote = |field| format!("{:.MAX_QUOTED_CHARS$}", fields.get(field).map_or("", |text| text));
    (quote("brokerName"), quote("brokerAddr"))
}

fn insert_bounded<K: Ord, V>(table: &mut BTreeMap<K, V>, key: K, value: V) {
    if table.len() == MAX_ENTRIES && !table.contains_key(&key) {
        table.pop_last();
    }
    table.insert(key, value);
}

fn clash_warning((name, id): &(String, i64), claims: [&Claim; 2]) -> String {
    let mut claims =
        claims.map(|Claim { broker, .. }| format!("{:?} of cluster {:?}", broker.address, broker.cluster));
    claims.sort();
    format!("{} both claim id {id} of {name:?}, so its routes flip between them", claims.join(" and "))
}

#[cfg(test)]
#[test]
fn a_full_table_loses_an_entry_only_for_a_new_key() {
    let mut table = BTreeMap::from_iter((1..=MAX_ENTRIES).map(|key| (key, ())));
    insert_bounded(&mut table, 1, ());
    assert!(table.contains_key(&MAX_ENTRIES));
    insert_bounded(&mut table, 0, ());
    assert_eq!((table.len(), table.contains_key(&0)), (MAX_ENTRIES, true));
}

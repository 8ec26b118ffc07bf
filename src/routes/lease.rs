//! Leases: the one mutable table that workers share with the writer.
//!
//! Only the writer inserts or removes a lease. Anyone renews one, without a lock, so a heartbeat
//! costs no snapshot. The writer ends a lease by compare-and-swap: a heartbeat that lands in between wins.
//! An answer likewise changes only the lease's [`Contact`]. Only the writer hides a broker or shows it again.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use papaya::Equivalent;
use parking_lot::Mutex;

use super::contact::Question;
use super::offer::Age;
use super::{Answer, Broker, Close, Contact, Group, LOAN_TIME, MemberOffer, Origin, Sender};
use crate::config::Settings;
use crate::wire::body::DataVersion;
use crate::wire::registration::{BodyDigest, RegistrationBody};
use crate::wire::state::Condition;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// Each so many brokers make all be asked less often, which keeps the cost of asking flat.
const BROKERS_PER_STEP: usize = 2000;

/// Stands in `last_seen_millis` once a lease has ended. Being the maximum, no renewal undoes it.
const ENDED: u64 = u64::MAX;

/// Rising from 1 and never reused, so the close of an old connection cannot touch a lease on a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeaseKey {
    pub cluster: String,
    pub address: String,
}

impl From<&Broker> for LeaseKey {
    fn from(broker: &Broker) -> Self {
        Self { cluster: broker.cluster.clone(), address: broker.address.clone() }
    }
}

/// Hashes as a [`LeaseKey`] does.
#[derive(Hash)]
struct BorrowedKey<'a>(&'a str, &'a str);

impl Equivalent<LeaseKey> for BorrowedKey<'_> {
    fn equivalent(&self, key: &LeaseKey) -> bool {
        self.0 == key.cluster && self.1 == key.address
    }
}

/// Keeps a broker in the routes until it expires. It holds what the broker's last registration said.
#[derive(Debug)]
pub struct Lease {
    /// Not that of every group with this address, if a broker was given the address of a dead one.
    pub broker_name: String,
    /// 0 if it is lent.
    pub connection: ConnectionId,
    /// Since when it has been only lent. It is zero for one whose own registration has ended.
    pub lent_since: Option<Duration>,
    pub data_version: DataVersion,
    pub ha_address: Option<String>,
    pub filter_servers: Vec<String>,
    pub digest: Option<BodyDigest>,
    pub timeout: Duration,
    pub sender: Option<Sender>,
    /// These two guard no other data, so every access is `Relaxed`.
    last_seen_millis: AtomicU64,
    /// The true time of its last word. The one above moves on while the server does not listen.
    spoke_millis: AtomicU64,
    contact: Arc<Mutex<Contact>>,
}

impl Lease {
    pub fn new(
        broker: &Broker,
        body: &RegistrationBody,
        digest: Option<BodyDigest>,
        origin: Origin,
        settings: &Settings,
    ) -> Self {
        let may_ask = origin.sender.is_some() && settings.silence_limit().is_some();
        Self {
            broker_name: broker.name.clone(),
            connection: origin.connection,
            lent_since: None,
            data_version: body.data_version,
            ha_address: broker.ha_address.clone(),
            filter_servers: body.filter_servers.clone(),
            digest,
            timeout: broker.heartbeat_timeout.unwrap_or(DEFAULT_TIMEOUT),
            sender: origin.sender,
            last_seen_millis: AtomicU64::new(shifted(origin.now)),
            spoke_millis: AtomicU64::new(millis(origin.now)),
            contact: Arc::new(Mutex::new(Contact::new(may_ask))),
        }
    }

    /// For a broker of which a peer has told us `at` this time.
    pub(super) fn lent(
        name: &str,
        member: &MemberOffer,
        at: Duration,
        since: Duration,
        settings: &Settings,
    ) -> Self {
        let sender = member.sender.filter(|_| settings.silence_limit().is_some());
        let mut contact = Contact::new(sender.is_some());
        contact.note_loan();
        contact.is_hidden_by_peer = member.is_hidden;
        contact.is_hidden = member.is_hidden && settings.silence_limit().is_some();
        Self {
            broker_name: name.to_owned(),
            connection: ConnectionId::default(),
            lent_since: Some(since),
            data_version: member.data_version,
            ha_address: member.ha_address.clone(),
            filter_servers: member.filter_servers.clone(),
            digest: None,
            timeout: LOAN_TIME,
            sender,
            last_seen_millis: AtomicU64::new(shifted(at).saturating_sub(member.age.millis)),
            spoke_millis: AtomicU64::new(0),
            contact: Arc::new(Mutex::new(contact)),
        }
    }

    /// The same broker, lent by a peer that had its registration `at` this time.
    pub(super) fn to_loan(&self, at: Duration) -> Self {
        let mut contact = self.contact();
        contact.note_loan();
        Self {
            broker_name: self.broker_name.clone(),
            connection: ConnectionId::default(),
            lent_since: Some(self.lent_since.unwrap_or_default()),
            ha_address: self.ha_address.clone(),
            filter_servers: self.filter_servers.clone(),
            digest: None,
            timeout: LOAN_TIME,
            last_seen_millis: AtomicU64::new(shifted(at)),
            spoke_millis: AtomicU64::new(millis(self.spoke())),
            contact: Arc::new(Mutex::new(contact)),
            ..*self
        }
    }

    pub(super) fn to_offer(
        &self,
        id: i64,
        key: &LeaseKey,
        now: Duration,
        settings: &Settings,
    ) -> MemberOffer {
        let contact = self.contact();
        let is_heard = match settings.silence_limit() {
            Some(limit) if contact.has_answered() || !self.is_lent() => {
                contact.is_heard(self.spoke(), now, limit)
            }
            _ => contact.is_connected(),
        };
        MemberOffer {
            id,
            cluster: key.cluster.clone(),
            address: key.address.clone(),
            ha_address: self.ha_address.clone(),
            filter_servers: self.filter_servers.clone(),
            data_version: self.data_version,
            sender: self.sender.filter(|_| contact.has_answered()),
            is_registered: !self.is_lent(),
            is_heard,
            is_hidden: contact.is_hidden,
            age: Age { millis: if self.is_lent() { millis(self.silence(now)) } else { 0 } },
        }
    }

    pub fn is_lent(&self) -> bool {
        self.lent_since.is_some()
    }

    /// Takes what a peer has said of this broker. Only a loan is renewed by that.
    pub(super) fn note_word(&self, member: &MemberOffer, at: Duration) {
        let mut contact = self.contact.lock();
        contact.heard_by_peer = contact.heard_by_peer.max(member.is_heard.then_some(at));
        let is_current = member.data_version.state_version >= self.data_version.state_version;
        if self.is_lent() && member.is_registered && is_current {
            contact.is_hidden_by_peer = member.is_hidden;
            self.last_seen_millis.fetch_max(shifted(at), Relaxed);
        }
    }

    /// Shares the contact, so that an answer that is on its way still counts.
    pub(super) fn succeed(&mut self, previous: &Self) {
        self.contact = Arc::clone(&previous.contact);
        if self.is_lent() { self.contact.lock().note_loan() } else { self.contact.lock().note_registration() }
    }

    pub fn contact(&self) -> Contact {
        *self.contact.lock()
    }

    /// Says whether the broker stays.
    pub(super) fn note_close(&self, close: Close) -> bool {
        self.contact.lock().note_close(close)
    }

    /// Take it before asking.
    pub fn question(&self) -> Question {
        self.contact().question(self.spoke())
    }

    /// Says whether the broker stays. If not, call [`Registry::give_up`](super::Registry::give_up).
    pub fn note_answer(&self, to: Question, answer: Answer, now: Duration, limit: Duration) -> bool {
        self.contact.lock().note_answer(to, answer, now, limit)
    }

    /// The time since its last answer or word. It is zero for a broker whose silence means nothing.
    pub fn unheard_for(&self, now: Duration, limit: Duration) -> Duration {
        self.contact()
            .last_heard(self.spoke(), limit)
            .map_or(Duration::ZERO, |heard| now.saturating_sub(heard))
    }

    pub fn condition(&self, now: Duration, settings: &Settings) -> Condition {
        let contact = self.contact();
        match settings.silence_limit() {
            _ if contact.is_hidden => Condition::Hidden,
            _ if self.is_lent() => Condition::Lent,
            Some(limit) if self.unheard_for(now, limit) >= limit => Condition::Silent,
            _ if contact.is_disconnected() => Condition::Disconnected,
            _ => Condition::Healthy,
        }
    }

    fn spoke(&self) -> Duration {
        Duration::from_millis(self.spoke_millis.load(Relaxed))
    }

    /// The time since the last heartbeat or registration.
    pub fn silence(&self, now: Duration) -> Duration {
        Duration::from_millis(shifted(now).saturating_sub(self.last_seen_millis.load(Relaxed)))
    }

    fn end_if_overdue(&self, now: Duration) -> bool {
        let last_seen = self.last_seen_millis.load(Relaxed);
        Duration::from_millis(shifted(now).saturating_sub(last_seen)) > self.timeout
            && self.last_seen_millis.compare_exchange(last_seen, ENDED, Relaxed, Relaxed).is_ok()
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

/// The clock of `last_seen_millis`. It runs ahead, since a lent broker may have been seen before the server started.
fn shifted(time: Duration) -> u64 {
    millis(time + LOAN_TIME)
}

#[derive(Debug, Default)]
pub struct Leases(papaya::HashMap<LeaseKey, Arc<Lease>>);

impl Leases {
    /// Renews a broker's lease and gives its data version, if it has one.
    pub fn renew(&self, cluster: &str, address: &str, now: Duration) -> Option<DataVersion> {
        let leases = self.0.pin();
        let lease = leases.get(&BorrowedKey(cluster, address))?;
        lease.spoke_millis.fetch_max(millis(now), Relaxed);
        (lease.last_seen_millis.fetch_max(shifted(now), Relaxed) != ENDED).then_some(lease.data_version)
    }

    /// Takes a time off the silence of each lease: that in which the server did not listen to its connection.
    pub fn excuse(&self, now: Duration, unheard: impl Fn(ConnectionId) -> Duration) {
        for lease in self.0.pin().values() {
            let unheard = unheard(lease.connection);
            if !unheard.is_zero() {
                let silence = lease.silence(now).saturating_sub(unheard);
                lease.last_seen_millis.fetch_max(shifted(now) - millis(silence), Relaxed);
                lease.contact.lock().excuse(unheard, lease.spoke(), now);
            }
        }
    }

    /// How long after one question the next is due.
    pub fn interval(&self, lease: &Lease, last: Answer, limit: Duration) -> Duration {
        let contact = lease.contact();
        match last {
            // Up to 4 tenths, so that a server that is cut off notices that before it hides anyone.
            Answer::Given if contact.is_connected() => {
                limit / 10 * self.count().div_ceil(BROKERS_PER_STEP).clamp(1, 4) as u32
            }
            _ if contact.has_answered() => limit / 10,
            _ => limit,
        }
    }

    /// Whether a review could change anything. It spares the writer a look at every lease.
    pub fn need_review(&self, now: Duration, limit: Duration) -> bool {
        self.0.pin().values().any(|lease| {
            let contact = lease.contact();
            contact.should_hide(lease.spoke(), now, limit) != contact.is_hidden
                || !contact.is_hidden && lease.unheard_for(now, limit) >= limit / 2
        })
    }

    /// Hides brokers and shows them again. Gives those that have changed, sorted, and whether they are hidden now.
    pub(super) fn review(&self, now: Duration, limit: Duration) -> Vec<(LeaseKey, bool)> {
        let (leases, mut changed) = (self.0.pin(), Vec::new());
        let hears_nobody = !leases.values().any(|lease| lease.contact().is_heard(lease.spoke(), now, limit));
        for (key, lease) in &leases {
            let mut contact = lease.contact.lock();
            if hears_nobody {
                contact.forgive(now);
            }
            if contact.should_hide(lease.spoke(), now, limit) != contact.is_hidden {
                contact.is_hidden ^= true;
                changed.push((key.clone(), contact.is_hidden));
            }
        }
        changed.sort();
        changed
    }

    pub fn get(&self, cluster: &str, address: &str) -> Option<Arc<Lease>> {
        self.0.pin().get(&BorrowedKey(cluster, address)).cloned()
    }

    pub fn of_member(&self, group: &Group, address: &str) -> Option<Arc<Lease>> {
        group.clusters.iter().find_map(|cluster| self.get(cluster, address))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn insert(&self, key: LeaseKey, lease: Lease) {
        self.0.pin().insert(key, Arc::new(lease));
    }

    pub(super) fn remove(&self, key: &LeaseKey) -> Option<ConnectionId> {
        self.0.pin().remove(key).map(|lease| lease.connection)
    }

    /// Sorted, so that what follows from them does not depend on the hash order.
    pub(super) fn end_overdue(&self, now: Duration) -> Vec<(LeaseKey, ConnectionId)> {
        let leases = self.0.pin();
        let ended = leases.iter().filter(|(_, lease)| lease.end_if_overdue(now));
        let mut ended: Vec<_> = ended.map(|(key, lease)| (key.clone(), lease.connection)).collect();
        ended.sort();
        ended
    }
}

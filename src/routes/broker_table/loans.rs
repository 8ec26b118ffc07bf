//! Brokers that peers lend. Each is an ordinary member, whose lease a peer's word renews until it registers here.
//!
//! | A peer | Then |
//! |---|---|
//! | Has a broker's registration, and hears it | It is lent, and nothing but its own goodbye removes or hides it |
//! | Had its registration, and has lost it | It goes, once no other peer vouches for it |
//! | Has restarted, or cannot be asked | It stays for [`LOAN_TIME`], unless it refuses our question |
//! | Only passes it on | It is taken from that peer's first word alone, with its age. So the dead cannot circulate |

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::BrokerTable;
use crate::config::Settings;
use crate::routes::lease::{Lease, LeaseKey};
use crate::routes::limits::check_broker;
use crate::routes::offer::{FRESH_TIME, GroupOffer, LOAN_TIME, MemberOffer, PeerWord};
use crate::routes::{Cause, Event, Refusal};
use crate::wire::registration::RegistrationBody;

/// Longer than a peer's word stays fresh, and than a call to a peer that hangs.
const DOUBT_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Peers {
    /// By the peer's address.
    pub words: BTreeMap<String, PeerWord>,
    /// When the words were last followed.
    now: Duration,
    /// Brokers that some server has lost. Until the time given, each goes unless a peer vouches for it.
    doubts: BTreeMap<LeaseKey, (Duration, Cause)>,
    /// Brokers that have unregistered. Until the time given, a peer that still has one just has not heard yet.
    goodbyes: BTreeMap<LeaseKey, Duration>,
    /// By broker name, why a member could not be borrowed.
    refusals: BTreeMap<String, Refusal>,
}

impl Peers {
    pub fn is_fresh(&self, word: &PeerWord) -> bool {
        self.now < word.at + FRESH_TIME
    }

    /// The time of a word that has this broker's registration and hears it, in no earlier state version than ours.
    fn voucher(&self, key: &LeaseKey, lease: &Lease) -> Option<Duration> {
        let vouches = |member: &MemberOffer| {
            member.is_registered
                && member.is_heard
                && member.data_version.state_version >= lease.data_version.state_version
        };
        let fresh = self.words.values().filter(|word| self.is_fresh(word));
        let vouching =
            fresh.filter(|word| word.member(&lease.broker_name, &key.address).is_some_and(vouches));
        vouching.map(|word| word.at).max()
    }

    pub fn note_goodbye(&mut self, key: &LeaseKey) {
        if self.words.values().any(|word| self.is_fresh(word)) {
            self.goodbyes.insert(key.clone(), self.now + 2 * FRESH_TIME);
        }
    }
}

impl BrokerTable {
    pub fn hear(
        &mut self,
        peer: &str,
        word: PeerWord,
        now: Duration,
        settings: &Settings,
    ) -> Option<(String, Refusal)> {
        self.peers.refusals.clear();
        let before = self.peers.words.insert(peer.to_owned(), word.clone());
        match before.filter(|before| before.run == word.run) {
            Some(before) if Arc::ptr_eq(&before.groups, &word.groups) => {}
            Some(before) => {
                for (group, old) in before.members() {
                    let new = word.member(&group.name, &old.address);
                    if new.is_none_or(|new| old.is_registered && !new.is_registered) {
                        // What this server saw itself stays the cause.
                        let doubt = self.peers.doubts.entry(old.key()).or_insert((now, Cause::DroppedByPeer));
                        doubt.0 = now + DOUBT_TIME;
                    }
                }
            }
            None => {
                for (group, member) in word.members() {
                    if !self.is_member(&group.name, &member.address) {
                        self.borrow(group, member, word.at, now, settings);
                    }
                }
            }
        }
        self.follow_peers(now, settings);
        std::mem::take(&mut self.peers.refusals).into_iter().find(|(name, _)| word.groups.contains_key(name))
    }

    /// Brings the members in line with the words that are fresh.
    pub fn follow_peers(&mut self, now: Duration, settings: &Settings) {
        self.peers.now = now;
        self.peers.doubts.retain(|_, (until, _)| now < *until);
        self.peers.goodbyes.retain(|_, until| now < *until);
        let words =
            Vec::from_iter(self.peers.words.values().filter(|word| self.peers.is_fresh(word)).cloned());
        let mut claims = Vec::from_iter(
            words.iter().flat_map(|word| word.members().map(|(group, member)| (group, member, word.at))),
        );
        claims.sort_by_key(|(group, member, _)| {
            (&group.name, Reverse((member.data_version.rank(), member.is_heard, &member.address)))
        });
        for of_group in claims.chunk_by(|one, next| one.0.name == next.0.name) {
            let mut taken = Vec::<&MemberOffer>::new();
            for &(group, member, at) in of_group {
                // Of two claims to an id or an address, the better came first.
                let is_beaten =
                    taken.iter().any(|best| best.id == member.id || best.address == member.address);
                if member.is_registered && member.is_heard && !is_beaten {
                    taken.push(member);
                    self.borrow(group, member, at, now, settings);
                }
                let lease = self.leases.get(&member.cluster, &member.address);
                lease
                    .filter(|lease| lease.broker_name == group.name)
                    .inspect(|lease| lease.note_word(member, at));
            }
        }
        for (key, (_, cause)) in self.peers.doubts.clone() {
            let loan = self.leases.get(&key.cluster, &key.address).filter(|lease| lease.is_lent());
            if loan.is_some_and(|lease| self.peers.voucher(&key, &lease).is_none()) {
                self.end_lease(&key, cause);
            }
        }
    }

    /// Keeps a broker whose lease would end, if a peer vouches for it. The peer may just not have noticed yet.
    pub(super) fn keep_on_loan(&mut self, key: &LeaseKey, cause: Cause) -> bool {
        let Some(lease) = self.leases.get(&key.cluster, &key.address) else { return false };
        let voucher = self.peers.voucher(key, &lease).filter(|_| self.groups_by_lease.contains(key));
        let Some(at) = voucher else { return false };
        self.peers.doubts.insert(key.clone(), (at + DOUBT_TIME, cause));
        self.put_lease(key, lease.to_loan(at));
        if !lease.is_lent() {
            self.events.push(Event::Lent { name: lease.broker_name.clone(), address: key.address.clone() });
        }
        true
    }

    fn is_member(&self, name: &str, address: &str) -> bool {
        self.groups.get(name).is_some_and(|state| state.members.values().any(|key| key.address == address))
    }

    /// Makes a peer's broker a member, or brings a lent one up to date, unless we know better.
    fn borrow(
        &mut self,
        group: &GroupOffer,
        member: &MemberOffer,
        at: Duration,
        now: Duration,
        settings: &Settings,
    ) {
        let previous = self.leases.get(&member.cluster, &member.address);
        if !self.is_news(group, member, previous.as_deref(), settings) {
            return;
        }
        let (broker, age) = (member.to_broker(group), Duration::from_millis(member.age.millis));
        let body = RegistrationBody { filter_servers: member.filter_servers.clone(), ..Default::default() };
        if age >= LOAN_TIME || self.peers.goodbyes.contains_key(&member.key()) {
            return;
        }
        let too_many = self.is_full_for(&broker, settings).then_some(Refusal::TooManyBrokers);
        if let Some(refusal) = too_many.or(check_broker(&broker, &body, settings).err()) {
            self.peers.refusals.insert(broker.name, refusal);
            return;
        }
        let is_new = self.holder(&group.name, member.id) != Some(&member.key());
        let since = previous.and_then(|lease| lease.lent_since).unwrap_or(now);
        self.admit(&broker, Lease::lent(&group.name, member, at, since, settings));
        let state = self.groups.get_mut(&group.name).expect("the broker was admitted");
        if is_new && state.lowest_id() == Some(member.id) {
            state.topics.await_new_supplier();
        }
    }

    fn is_news(
        &self,
        group: &GroupOffer,
        member: &MemberOffer,
        lease: Option<&Lease>,
        settings: &Settings,
    ) -> bool {
        let version = member.data_version;
        let holder = self.holder(&group.name, member.id);
        if let Some(lease) = lease {
            if holder.is_some_and(|holder| holder.address == member.address) {
                let state = &self.groups[&group.name];
                let has_new_header = state.lowest_id() == Some(member.id)
                    && (state.zone != group.zone || state.enable_acting_master != group.enable_acting_master);
                let can_now_be_asked =
                    lease.sender.is_none() && member.sender.is_some() && settings.silence_limit().is_some();
                let differs = version != lease.data_version
                    || member.ha_address != lease.ha_address
                    || member.filter_servers != lease.filter_servers;
                return lease.is_lent()
                    && version.rank() >= lease.data_version.rank()
                    && (differs || has_new_header || can_now_be_asked);
            }
            // Its id has changed, or it has lost its place. Only a fail-over overrules its own registration.
            let yields = match lease.data_version.state_version.cmp(&version.state_version) {
                _ if lease.broker_name != group.name => lease.is_lent() && member.is_registered,
                order if lease.is_lent() || !self.is_member(&group.name, &member.address) => order.is_le(),
                order => order.is_lt(),
            };
            if !yields {
                return false;
            }
        }
        holder.and_then(|holder| self.leases.get(&holder.cluster, &holder.address)).is_none_or(|holder| {
            let is_weaker = member.is_registered && (holder.is_lent() || holder.contact().is_hidden);
            let order = holder.data_version.state_version.cmp(&version.state_version);
            order.is_lt() || order.is_eq() && is_weaker
        })
    }

    /// Each group with its members. The caller adds what it knows of the topics.
    pub fn offers(&self, now: Duration, settings: &Settings) -> impl Iterator<Item = GroupOffer> {
        self.groups.iter().map(move |(name, state)| {
            let members = state.members.iter().filter_map(|(&id, key)| {
                let lease = self.leases.get(&key.cluster, &key.address)?;
                (lease.broker_name == *name).then(|| lease.to_offer(id, key, now, settings))
            });
            GroupOffer {
                name: name.clone(),
                zone: state.zone.clone(),
                enable_acting_master: state.enable_acting_master,
                members: members.collect(),
                ..GroupOffer::default()
            }
        })
    }
}

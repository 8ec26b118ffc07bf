//! When a group's topics are a peer's, and how its own registration takes them back.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use super::BrokerTable;
use crate::config::Settings;
use crate::routes::Refusal;
use crate::routes::offer::{GroupOffer, LOAN_TIME, PeerWord};
use crate::wire::body::MASTER_ID;
use crate::wire::registration::{QueueConfig, RegistrationBody, TopicTable};

/// No peer's edition, so that the topics are copied again.
const OUTDATED: u64 = 0;

/// Where a group's topics have come from.
#[derive(Default)]
pub struct TopicOrigin {
    /// They are those of its lowest member, or of one that has left.
    pub are_known: bool,
    /// The peer's edition, while they are a peer's.
    borrowed: Option<u64>,
    /// What the group has registered since, and when all other topics go. A registration may come in parts, so one
    /// that lacks a topic does not yet show that it is gone.
    confirmed: Option<(Duration, HashMap<String, QueueConfig>)>,
}

impl TopicOrigin {
    pub fn await_new_supplier(&mut self) {
        self.are_known = false;
        self.note_deletion();
    }

    /// Like a broker that still has a deleted topic, a peer brings it back.
    pub fn note_deletion(&mut self) {
        self.borrowed = self.borrowed.and(Some(OUTDATED));
    }
}

impl BrokerTable {
    /// The groups whose topics are to be copied from this peer.
    pub fn wanted_from(&self, peer: &str) -> Vec<Arc<GroupOffer>> {
        let offers = self.peers.words.get(peer).into_iter().flat_map(|word| word.groups.values());
        offers.filter(|offer| self.wants(peer, offer)).cloned().collect()
    }

    /// The topics follow the peer with the latest registration of the lowest member, unless ours is as late.
    pub fn wants(&self, peer: &str, offer: &GroupOffer) -> bool {
        let Some(state) = self.groups.get(&offer.name) else { return false };
        if offer.topic_count == 0 || state.topics.borrowed == Some(offer.edition) {
            return false;
        }
        let (&id, key) = state.members.first_key_value().expect("a group has a member");
        let lease = self.leases.get(&key.cluster, &key.address).expect("a member has a lease");
        let rank_in = |word: &PeerWord| {
            let member = word.member(&offer.name, &key.address)?;
            let (theirs, ours) = (member.data_version.rank(), lease.data_version.rank());
            let is_better = if lease.is_lent() { theirs >= ours } else { id == MASTER_ID && theirs > ours };
            let group = &word.groups[&offer.name];
            // Of two that are as good, the last source stays.
            let rank = (theirs, state.topics.borrowed == Some(group.edition));
            (member.is_registered && member.id == id && is_better && group.topic_count > 0).then_some(rank)
        };
        let fresh = self.peers.words.iter().filter(|(_, word)| self.peers.is_fresh(word));
        match fresh.filter_map(|(peer, word)| Some((rank_in(word)?, peer))).max() {
            Some((_, best)) => best == peer,
            // It is only passed on, or is a 4.x slave, which registers no topics.
            None => self.lacks_topics_of(offer),
        }
    }

    /// Whether the group has none for its lowest member, so that any peer's are better.
    pub fn lacks_topics_of(&self, offer: &GroupOffer) -> bool {
        let state = self.groups.get(&offer.name).filter(|state| !state.topics.are_known);
        let lowest = state.and_then(|state| state.members.values().next());
        lowest.is_some_and(|lowest| offer.members.iter().any(|member| member.address == lowest.address))
    }

    pub fn borrow_topics(
        &mut self,
        offer: &GroupOffer,
        body: RegistrationBody,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        self.check_mappings(&offer.name, &body.mappings, true, settings)?;
        for topic in
            self.mappings.topics(&offer.name).iter().filter(|topic| !body.mappings.contains_key(*topic))
        {
            self.mappings.remove(&offer.name, topic, &mut self.edits);
        }
        self.place_topics(&offer.name, body, true, true);
        let state = self.groups.get_mut(&offer.name).expect("only a member's topics are wanted");
        state.topics = TopicOrigin { are_known: true, borrowed: Some(offer.edition), confirmed: None };
        state.last_applied = None;
        Ok(())
    }

    /// Whether some of a group's topics may be only a peer's.
    pub fn has_borrowed_topics(&self, name: &str) -> bool {
        let origin = self.groups.get(name).map(|state| &state.topics);
        origin.is_some_and(|origin| origin.borrowed.is_some() || origin.confirmed.is_some())
    }

    /// Notes the topics of a registration that has been applied. The group now has `held` in all.
    pub fn confirm_topics(&mut self, name: &str, topics: &TopicTable, held: usize, now: Duration) {
        let Some(state) = self.groups.get_mut(name) else { return };
        let origin = &mut state.topics;
        if topics.count() >= held {
            (origin.borrowed, origin.confirmed) = (None, None);
        } else if topics.count() != 1 && origin.borrowed.take().is_some() {
            origin.confirmed = Some((now + LOAN_TIME, HashMap::new()));
        }
        if let Some((_, confirmed)) = &mut origin.confirmed {
            confirmed.extend(topics.iter().map(|(topic, queues)| (topic.to_owned(), queues)));
        }
    }

    /// Keeps an admin's edit from being undone when the unconfirmed topics go. `None` is a deletion.
    pub(super) fn confirm_edit(&mut self, name: &str, topic: &str, queues: Option<QueueConfig>) {
        let Some((_, confirmed)) =
            self.groups.get_mut(name).and_then(|state| state.topics.confirmed.as_mut())
        else {
            return;
        };
        match queues {
            Some(queues) => confirmed.insert(topic.to_owned(), queues),
            None => confirmed.remove(topic),
        };
    }

    pub(super) fn drop_unconfirmed_topics(&mut self, now: Duration) {
        let due = self.groups.iter_mut().filter_map(|(name, state)| {
            Some((name.clone(), state.topics.confirmed.take_if(|(until, _)| now >= *until)?.1))
        });
        for (name, confirmed) in Vec::from_iter(due) {
            let body = RegistrationBody { topics: confirmed.into_iter().collect(), ..Default::default() };
            self.place_topics(&name, body, false, true);
        }
    }
}

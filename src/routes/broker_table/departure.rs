//! The three ways in which a broker leaves: it says so, its connection closes and it is not there, or its lease ends.
//! In the last two it stays on loan while a peer vouches for it.

use std::time::Duration;

use super::BrokerTable;
use crate::routes::lease::LeaseKey;
use crate::routes::store::Edit;
use crate::routes::{Cause, Close, ConnectionId, Event, PermEdit, Turn};
use crate::wire::body::MASTER_ID;

impl BrokerTable {
    pub fn unregister(&mut self, cluster: &str, name: &str, address: &str) {
        let member = self.remove_member(name, address, Cause::Unregistered);
        let named = LeaseKey { cluster: cluster.to_owned(), address: address.to_owned() };
        for key in member.iter().chain([&named]) {
            self.drop_lease_if_unused(key);
            self.peers.note_goodbye(key);
        }
    }

    pub fn disconnect(&mut self, connection: ConnectionId, close: Close) {
        for key in self.leases_by_connection.get(&connection) {
            let lease = self.leases.get(&key.cluster, &key.address).expect("the index follows the leases");
            if !lease.note_close(close) {
                self.end_lease(&key, Cause::Disconnected);
                continue;
            }
            if lease.contact().is_disconnected() {
                self.report(&key, Turn::Disconnected);
            }
            self.events.extend(lease.contact().may_ask().then_some(Event::Ask(key)));
        }
    }

    pub fn give_up(&mut self, key: &LeaseKey, closed: ConnectionId) {
        if let Some(lease) =
            self.leases.get(&key.cluster, &key.address).filter(|lease| lease.connection == closed)
        {
            self.end_lease(key, if lease.is_lent() { Cause::NeverRegistered } else { Cause::Disconnected });
        }
    }

    pub fn expire(&mut self, now: Duration) {
        self.drop_unconfirmed_topics(now);
        let mut silent = Vec::new();
        for (key, connection) in self.leases.end_overdue(now) {
            if self.leases.get(&key.cluster, &key.address).is_some_and(|lease| lease.is_lent()) {
                self.end_lease(&key, Cause::NeverRegistered);
                continue;
            }
            self.end_lease(&key, Cause::Expired);
            // A connection must outlive any one of its brokers.
            if !self.leases_by_connection.contains(&connection) {
                silent.push(connection);
            }
        }
        if !silent.is_empty() {
            silent.sort_unstable();
            self.events.push(Event::LastLeasesExpired(silent.into()));
        }
    }

    pub(super) fn end_lease(&mut self, key: &LeaseKey, cause: Cause) {
        if self.keep_on_loan(key, cause) {
            return;
        }
        self.drop_lease(key);
        for name in self.groups_by_lease.get(key) {
            self.remove_member(&name, &key.address, cause);
        }
    }

    pub(super) fn remove_member(&mut self, name: &str, address: &str, cause: Cause) -> Option<LeaseKey> {
        let state = self.groups.get_mut(name)?;
        let removed = state.members.extract_if(.., |_, member| member.address == address).next();
        if let Some((id, ref key)) = removed {
            let (name, address) = (name.to_owned(), address.to_owned());
            self.groups_by_lease.remove(key, &name);
            self.events.push(Event::Left { name, id, address, cause });
        }
        let (id, member) = removed.unzip();

        let Some(lowest_id) = state.lowest_id() else {
            self.groups.remove(name);
            self.edits.push(Edit::RemoveGroup(name.to_owned()));
            for topic in self.mappings.topics(name) {
                self.mappings.remove(name, &topic, &mut self.edits);
            }
            return member;
        };
        if state.enable_acting_master {
            if id.is_some_and(|id| id < lowest_id) {
                self.events.extend(state.lowest_id_notice(Some(address.to_owned()), None));
            }
            // As upstream, this holds even if the address had left already.
            if lowest_id > MASTER_ID {
                self.edits.push(Edit::ChangePerm { group: name.to_owned(), edit: PermEdit::WipeWrite });
            }
        }
        self.emit_group(name);
        member
    }
}

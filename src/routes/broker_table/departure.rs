//! The three ways in which a broker leaves: it says so, its connection closes, or it falls silent.

use std::time::Duration;

use super::BrokerTable;
use crate::routes::lease::LeaseKey;
use crate::routes::store::Edit;
use crate::routes::{Cause, ConnectionId, Event, PermEdit};
use crate::wire::body::MASTER_ID;

impl BrokerTable {
    pub fn unregister(&mut self, cluster: &str, name: &str, address: &str) {
        let member = self.remove_member(name, address, Cause::Unregistered);
        let named = LeaseKey { cluster: cluster.to_owned(), address: address.to_owned() };
        for key in member.iter().chain([&named]) {
            self.drop_lease_if_unused(key);
        }
    }

    pub fn disconnect(&mut self, connection: ConnectionId) {
        for (key, _) in self.leases.select(|lease| lease.connection == connection) {
            self.end_lease(&key, Cause::Disconnected);
        }
    }

    pub fn expire(&mut self, now: Duration) {
        for (key, connection) in self.leases.select(|lease| lease.end_if_overdue(now)) {
            self.end_lease(&key, Cause::Expired);
            // The brokers of one container share a connection, which must outlive any one of them.
            if self.leases.select(|lease| lease.connection == connection).is_empty() {
                self.events.push(Event::LastLeaseExpired(connection));
            }
        }
    }

    fn end_lease(&mut self, key: &LeaseKey, cause: Cause) {
        self.leases.remove(key);
        for name in self.groups_using(key) {
            self.remove_member(&name, &key.address, cause);
        }
    }

    fn remove_member(&mut self, name: &str, address: &str, cause: Cause) -> Option<LeaseKey> {
        let state = self.groups.get_mut(name)?;
        let removed = state.members.extract_if(.., |_, member| member.address == address).next();
        let (id, member) = removed.unzip();
        self.events.extend(id.map(|id| Event::Left {
            name: name.to_owned(),
            id,
            address: address.to_owned(),
            cause,
        }));

        let Some(lowest_id) = state.lowest_id() else {
            let mapped_topics = std::mem::take(&mut state.mappings).into_keys();
            self.groups.remove(name);
            self.edits.push(Edit::RemoveGroup(name.to_owned()));
            self.emit_mappings(mapped_topics);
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

//! Hiding silent brokers. They stay members, and each route decides whether it can do without them.

use std::time::Duration;

use super::BrokerTable;
use crate::routes::lease::{Lease, LeaseKey};
use crate::routes::{Event, Turn};

impl BrokerTable {
    pub fn review(&mut self, now: Duration, limit: Duration) {
        for (key, is_hidden) in self.leases.review(now, limit) {
            self.report(&key, if is_hidden { Turn::Hidden } else { Turn::HeardAgain });
        }
    }

    /// What is known of a broker outlasts its registrations, but says nothing of another host with its address.
    pub(super) fn carry_contact(&mut self, key: &LeaseKey, previous: Option<&Lease>, lease: &mut Lease) {
        match previous {
            Some(old) if old.sender == lease.sender && old.contact().may_ask() => lease.succeed(old),
            // For one that could not be asked this is another try: DNS may have caught up, or a descriptor be free.
            _ => self.events.extend(lease.contact().may_ask().then(|| Event::Ask(key.clone()))),
        }
        if let Some(old) = previous.filter(|old| old.contact().is_connected())
            && let Some((from, to)) = old.sender.zip(lease.sender).filter(|(from, to)| from.host != to.host)
        {
            let (connections, hosts) = ([old.connection, lease.connection], [from.host, to.host]);
            self.events.push(Event::NewSender { broker: key.clone(), connections, hosts });
        }
    }

    /// Tells readers and the log, for each group that has this broker.
    pub(super) fn report(&mut self, key: &LeaseKey, turn: Turn) {
        for name in self.groups_by_lease.get(key) {
            self.emit_group(&name);
            self.events.push(Event::Turned { name, address: key.address.clone(), turn });
        }
    }
}

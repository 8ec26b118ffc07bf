//! The route table and its rules, without sockets or a clock: callers pass the time in.
//!
//! A [`Registry`] is the writer's side. Its [`broker_table`] applies upstream's rules and turns them into edits,
//! which a store carries out: the snapshot store, or the baseline that it is measured and tested against.
//! Any number of [`Reader`]s answer look-ups from that store.
//!
//! [`drains`] and [`deletions`] see only the edits on their way to the store. A broker that a peer lends through its
//! [`offer`] is an ordinary member. So a look-up pays for none of them.

mod address_map;
mod baseline;
mod broker;
mod broker_table;
mod changes;
mod contact;
mod deletions;
mod drains;
mod event;
mod group;
mod lease;
mod limits;
mod offer;
mod query;
mod reader;
mod registry;
pub mod snapshot;
mod store;
mod table;

pub use address_map::{AddressMap, ClientAddress};
pub use broker::{Accepted, Broker, Origin, Refusal};
pub use changes::{ChangeLog, Changes, NameHash};
pub use contact::{Answer, Close, Contact, Sender, keep_alive_time};
pub use drains::Drains;
pub use event::{Cause, Claim, Event, LowestIdNotice, Turn};
pub use group::Group;
pub use lease::{ConnectionId, Lease, LeaseKey, Leases};
pub use offer::{GroupOffer, LOAN_TIME, MemberOffer, Offers, PeerWord};
pub use query::{RouteQuery, TopicFilter};
pub use reader::{Reader, View};
pub use registry::Registry;
pub use store::PermEdit;
pub use table::{BrokerRegistration, RouteReader, RouteTable};

#[cfg(test)]
mod tests;

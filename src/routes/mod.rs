//! The route table and its rules, without sockets or a clock: callers pass the time in.
//!
//! A [`Registry`] is the writer's side. Its roster applies upstream's rules to brokers and turns them into edits,
//! which a store carries out: the snapshot store, or the baseline that it is measured and tested against.
//! Any number of [`Reader`]s answer look-ups from that store.

mod baseline;
mod broker;
mod event;
mod extras;
mod group;
mod lease;
mod query;
mod reader;
mod registry;
mod roster;
pub mod snapshot;
mod store;
mod table;

pub use broker::{Accepted, Broker, Origin, Refusal};
pub use event::{Cause, Event, LowestIdNotice};
pub use extras::{Drain, Drains, RouteCopy};
pub use group::Group;
pub use lease::{ConnectionId, Leases};
pub use query::{RouteQuery, TopicFilter};
pub use reader::{Reader, View};
pub use registry::Registry;
pub use store::PermEdit;
pub use table::{BrokerRegistration, RouteReader, RouteTable};

#[cfg(test)]
mod tests;

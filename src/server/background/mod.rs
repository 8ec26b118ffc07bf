//! What runs beside the requests: the writer's thread, the watcher's thread, and the tasks that ask brokers and
//! end leases.

pub mod expiry;
mod questions;
mod route_events;
mod watch_table;
pub mod watcher;
pub mod writer;

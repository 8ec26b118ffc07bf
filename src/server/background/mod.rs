//! What runs beside the requests: the writer's thread, the watcher's thread, and the task that ends leases.

pub mod expiry;
mod route_events;
mod watch_table;
pub mod watcher;
pub mod writer;

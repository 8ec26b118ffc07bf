//! What Waypost adds for operators: HTTP, warm start, held drains and `diff`.

#[path = "../common/mod.rs"]
mod common;
#[path = "../deployment/process.rs"]
#[allow(dead_code, reason = "the deployment tests use the rest")]
mod process;

mod chores;
mod clients;
mod diff;
mod drains;
mod http;
#[cfg(target_os = "linux")] // Elsewhere a port cannot be reserved for a server that has yet to bind it.
mod lending;
mod liveness;
mod metrics;
mod peers;
mod problems;
mod status;
mod warm_start;
mod web;

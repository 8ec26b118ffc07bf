//! The name server. `docs/architecture.md` draws its threads.
//!
//! [`requests`] has every request with its handler. [`workers`] own the sockets and answer look-ups, [`tasks`] are
//! the threads for whatever may take time, and [`http`] is the port for operators. [`startup`] joins them.

mod budgets;
mod client_activity;
mod client_report;
mod fair_share;
mod group_problems;
mod held_back;
mod held_drains;
mod http;
mod journal;
mod lifecycle;
mod lookup;
mod mailbox;
mod metrics;
mod requests;
mod running;
mod startup;
mod tasks;
mod threads;
mod warm_start;
mod watch;
mod workers;

pub use self::running::{Server, ServerFailure};
pub use self::startup::StartError;
pub(crate) use self::tasks::TRIM_MEMORY;

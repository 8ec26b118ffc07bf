//! The name server. `docs/architecture.md` draws its threads.
//!
//! Read [`requests`] first: it has every request with its handler. [`name_server`] is what a handler can reach,
//! [`budget`] limits what peers make it hold, and [`problems`] says what is wrong. [`workers`] own the sockets and
//! answer look-ups, [`background`] has the writer, [`peers`] follows other servers, and [`http`] is the port
//! for operators.

mod background;
mod broker_history;
mod budget;
mod client_activity;
mod client_report;
pub(crate) mod diagnosis;
mod events;
mod fair_share;
mod files;
#[cfg(feature = "internals")]
pub mod fuzz;
mod health;
mod held_back;
mod held_drains;
mod http;
mod lifecycle;
mod lookup;
mod mailbox;
mod memory_trim;
mod metrics;
mod name_server;
mod outgoing;
mod peer_state;
mod peers;
mod pool;
mod prober;
mod problems;
mod requests;
mod running;
mod shared_bodies;
mod startup;
mod threads;
mod watch;
mod worker_load;
mod workers;

pub(crate) use self::memory_trim::TRIM_MEMORY;
pub use self::running::{Server, ServerFailure};
pub use self::startup::StartError;

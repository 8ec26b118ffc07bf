//! A drop-in replacement for the Apache RocketMQ NameServer.
//!
//! - [`Server`] is the whole name server, for a program or a test to start and stop.
//! - [`RouteTable`] is its route engine alone, with no sockets and no clock.
//! - [`client`] finds name servers, follows routes and sends messages.
//!
//! Look-ups run on per-core event loops and copy pre-encoded pieces out of an immutable snapshot, while one writer
//! builds the next. `docs/architecture.md` tells the rest.

#![cfg_attr(feature = "internals", allow(missing_docs))]

mod bench;
#[doc(hidden)]
pub mod cli;
pub mod client;
mod config;
#[cfg(feature = "controller")]
mod controller;
mod kv;
mod net;
mod routes;
mod server;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod test_support;
mod util;
mod wire;

pub use config::{Config, ConfigError};
pub use routes::{BrokerRegistration, Refusal, RouteReader, RouteTable};
pub use server::{Server, ServerFailure, StartError};
pub use wire::body::{BrokerData, ClusterInfo, QueueData, QueueMapping, Route};

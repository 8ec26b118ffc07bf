//! A load generator for any RocketMQ name server.
//!
//! A [`Fleet`] of made-up brokers registers the topics of a [`Workload`]. A [`Generator`] then looks them up, and
//! counts a reply only once it has found it to be that topic's route.

mod burst;
mod client;
mod connection;
mod fleet;
mod generator;
mod host;
mod polling;
mod requests;
mod stream;
mod verifier;
mod workload;

pub use burst::{Burst, BurstOutcome};
pub use client::Habits;
pub use connection::BlockingConnection;
pub use fleet::Fleet;
pub use generator::{Generator, Pace, Tally};
pub use stream::Tls;
pub use verifier::RouteVerifier;
pub use workload::Workload;

/// A run cannot go on. The message says why.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

#[cfg(test)]
mod tests;

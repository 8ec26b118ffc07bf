//! A drop-in replacement for the Apache RocketMQ NameServer.

mod wire;

#[cfg(test)]
mod captured_log;
pub mod client;
mod config;
mod durable;
mod kv;
mod net;

pub use config::{Config, ConfigError};

//! The Controller, through its port. `tests/interop` has it with real brokers.

#![cfg(feature = "controller")]

mod cluster;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod consensus;
mod elections;
mod guards;
mod peers;
mod requests;
mod store;
mod transfer;

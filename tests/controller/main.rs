//! The Controller, through its port. `tests/interop` has it with real brokers.

#![cfg(feature = "controller")]

mod broker;
mod cluster;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod consensus;
mod elections;
mod guards;
mod peers;
#[path = "../deployment/process.rs"]
#[allow(dead_code, reason = "the deployment tests use the rest")]
mod process;
mod requests;
mod standalone;
mod store;
mod transfer;
#[path = "../operations/web.rs"]
#[expect(dead_code, reason = "these tests have no TestServer")]
mod web;

//! The server over real sockets.

#[path = "../common/mod.rs"]
mod common;

mod bad_input;
mod brokers;
mod corpus;
mod limits;
mod outgoing;
mod overload;
mod rooms;
mod serving;

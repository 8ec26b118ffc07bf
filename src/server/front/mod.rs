//! The threads that own sockets. They wait for nothing but `poll`.

mod acceptor;
mod connection;
mod exchange;
mod inbox;
mod lanes;
mod outbox;
mod transport;
mod worker;

pub use acceptor::Acceptor;
pub use worker::Worker;

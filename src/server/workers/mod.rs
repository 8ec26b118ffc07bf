//! The threads that own sockets. They wait for nothing but `poll`.
//!
//! The [`acceptor`] deals connections out to the workers. A worker's [`event_loop`] gives each [`connection`] its
//! turn, in which [`dispatch`] answers its requests or makes [`jobs`] of them.

mod acceptor;
mod connection;
mod context;
mod dispatch;
mod event_loop;
mod input_buffer;
mod jobs;
mod large_frame;
mod output_queue;
mod tls_session;
mod transport;
mod waits;

pub use self::acceptor::Acceptor;
pub use self::event_loop::Worker;

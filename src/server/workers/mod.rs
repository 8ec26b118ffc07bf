//! The threads that own sockets. They wait for nothing but `poll`.
//!
//! The [`acceptor`] deals connections out to the workers. A worker's [`event_loop`] gives each [`connection`] its
//! turn, in which [`dispatch`] answers its requests or makes jobs of them.

mod acceptor;
mod admission;
mod buffer_ages;
mod connection;
mod context;
mod dispatch;
mod event_loop;
mod input_buffer;
mod large_frame;
mod large_header;
mod output_queue;
mod pending_jobs;
mod tls_session;
mod transport;

pub use self::acceptor::Acceptor;
pub use self::admission::LargeFrameAdmission;
pub use self::buffer_ages::BufferAges;
pub use self::context::WorkerServices;
pub use self::event_loop::Worker;

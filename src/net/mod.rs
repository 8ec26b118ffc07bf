//! What all that listen or dial share: ports, TLS, telling what a connection speaks, access rules and replies.

pub(crate) mod access;
pub(crate) mod budget;
mod hangup;
mod listen;
mod preamble;
pub(crate) mod reply;
mod tls;

pub use self::hangup::Hangup;
pub(crate) use self::listen::listen;
pub(crate) use self::preamble::Preamble;
pub(crate) use self::tls::{TlsAcceptor, TlsMode, client_tls};

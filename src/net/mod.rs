//! What all that listen or dial share: TLS, and telling what a new connection speaks.

mod preamble;
mod tls;

pub(crate) use self::preamble::Preamble;
pub(crate) use self::tls::{TlsAcceptor, TlsMode, client_tls};

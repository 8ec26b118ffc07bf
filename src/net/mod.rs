//! Sockets, and the policy that the name server's port and the Controller's share.
//!
//! A connection is accepted ([`Peer`]), says what it speaks ([`Opening`]), has each request admitted by the port's
//! [`Table`](table::Table), and ends for a [`CloseReason`]. [`remoting`] is the other direction: calls that go out.

mod access;
mod access_keys;
mod address;
pub(crate) mod budget;
mod close_reason;
mod listen;
mod neighbours;
mod opening;
mod peer;
mod preamble;
mod probe;
#[cfg(feature = "controller")]
mod refused_brokers;
pub(crate) mod remoting;
pub(crate) mod reply;
mod request;
pub(crate) mod table;
mod tls;

pub(crate) use self::access::{Access, Authorizer};
pub(crate) use self::access_keys::{AccessKeys, Role};
pub(crate) use self::address::{host_and_port, parse_list};
pub(crate) use self::close_reason::CloseReason;
pub(crate) use self::listen::{ACCEPT_RETRY_DELAY, listen};
pub(crate) use self::opening::{Opening, OpeningStep};
pub(crate) use self::peer::Peer;
pub(crate) use self::probe::{Probe, probe};
pub(crate) use self::request::{IncomingRequest, check_name};
#[cfg(feature = "internals")]
pub(crate) use self::tls::client_verifier;
pub(crate) use self::tls::{TlsAcceptor, TlsMode, client_tls};

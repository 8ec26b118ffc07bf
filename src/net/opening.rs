//! How a connection may begin: at most one PROXY header, then TLS or plain frames as `tls.server.mode` allows.

use std::sync::Arc;

use rustls::ServerConfig;

use super::preamble::Preamble;
use super::{CloseReason, Peer, TlsAcceptor, TlsMode};

#[derive(Default)]
pub struct Opening {
    after_proxy_header: bool,
}

/// What the owner of the socket does next.
pub enum OpeningStep {
    ReadMore,
    /// Discard this many bytes, which were a PROXY header, and ask again.
    Skip(usize),
    Tls(Arc<ServerConfig>),
    Plain,
}

impl Opening {
    /// `input` is all that has arrived and has not been skipped.
    pub fn step(
        &mut self,
        input: &[u8],
        peer: &mut Peer,
        tls: &TlsAcceptor,
    ) -> Result<OpeningStep, CloseReason> {
        match Preamble::detect(input) {
            Preamble::Incomplete => Ok(OpeningStep::ReadMore),
            Preamble::Proxy { length, source } if !self.after_proxy_header => {
                (self.after_proxy_header, peer.proxied) = (true, source);
                Ok(OpeningStep::Skip(length))
            }
            Preamble::Proxy { .. } | Preamble::BadProxy => Err(CloseReason::BadProxy),
            Preamble::Foreign(client) => Err(CloseReason::Foreign(client)),
            Preamble::Tls => {
                let configs = tls.current().ok_or(CloseReason::Forbidden("TLS"))?;
                Ok(configs.choose(input).map_or(OpeningStep::ReadMore, OpeningStep::Tls))
            }
            Preamble::Frames if tls.mode() == TlsMode::Enforcing => Err(CloseReason::Forbidden("plain text")),
            Preamble::Frames => Ok(OpeningStep::Plain),
        }
    }
}

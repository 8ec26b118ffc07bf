//! TLS under upstream's `tls.*` keys (`TlsHelper`), for the listener and for outgoing calls.

mod acceptor;
mod client;
mod encrypted_key;
mod failure;
mod identity;
mod key_exchange;
mod policy;
mod suites;
#[cfg(test)]
mod tests;
mod trust;
mod verifier;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use pem::Pem;
use rustls::pki_types::CertificateDer;

pub(crate) use self::acceptor::TlsAcceptor;
pub(crate) use self::client::{client_tls, trusting_anyone};
pub(crate) use self::failure::{explain, explain_dial};
pub(crate) use self::policy::TlsMode;
use crate::config::ConfigError;
use crate::util::typed_text;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TlsError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{key} must be set {when}")]
    Unset { key: &'static str, when: &'static str },
    #[error("{key} {}: {cause}", path.display())]
    File { key: &'static str, path: PathBuf, cause: String },
    #[error("{key} is {word:?}: write {expected}")]
    UnknownWord { key: &'static str, word: String, expected: &'static str },
    /// Settings that look like protection, and would give none.
    #[error("{0}")]
    Misleading(&'static str),
    #[error("tls.protocols and tls.ciphers leave no cipher suite that Waypost can use")]
    NoSuite,
    #[error("cannot make the self-signed certificate: {0}")]
    SelfSigned(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Rustls(#[from] rustls::Error),
}

/// The listener's check of client certificates, for the fuzzer.
#[cfg(feature = "internals")]
pub(crate) fn client_verifier(
    trusted: &Path,
) -> Result<impl rustls::server::danger::ClientCertVerifier + use<>, TlsError> {
    let file = PemFile { key: "tls.server.trustCertPath", path: trusted };
    verifier::CertificateVerifier::load(Some(file), true)
}

/// A PEM file, with the setting that names it.
#[derive(Clone, Copy)]
struct PemFile<'a> {
    key: &'static str,
    path: &'a Path,
}

impl<'a> PemFile<'a> {
    fn required(key: &'static str, path: &'a Option<PathBuf>, when: &'static str) -> Result<Self, TlsError> {
        Ok(Self { key, path: path.as_deref().ok_or(TlsError::Unset { key, when })? })
    }

    fn sections(self) -> Result<Vec<Pem>, TlsError> {
        let bytes = fs::read(self.path).map_err(|cause| self.error(cause))?;
        pem::parse_many(typed_text(&bytes)).map_err(|cause| self.error(cause))
    }

    /// At least one.
    fn certificates(self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let sections = self.sections()?.into_iter().filter(|section| section.tag() == "CERTIFICATE");
        let certificates: Vec<_> = sections.map(|section| section.into_contents().into()).collect();
        if certificates.is_empty() {
            return Err(self.error("it holds no PEM certificate"));
        }
        Ok(certificates)
    }

    fn error(self, cause: impl Display) -> TlsError {
        TlsError::File { key: self.key, path: self.path.to_owned(), cause: cause.to_string() }
    }
}

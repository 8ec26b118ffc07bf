//! Letting the client choose the key exchange.
//!
//! rustls takes P-384 from any client that knows it. Most have sent a key for another group, so they would have to
//! start again, which costs a round trip. They get a configuration that lacks it.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::server::Acceptor;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{NamedGroup, ServerConfig};

use super::TlsError;
use super::verifier::CertificateVerifier;

/// A longer hello is not waited for.
const MAX_HELLO_BYTES: usize = 16 << 10;

pub(crate) struct ServerConfigs {
    all_groups: Arc<ServerConfig>,
    without_p384: Arc<ServerConfig>,
}

impl ServerConfigs {
    pub(super) fn new(
        provider: &CryptoProvider,
        identity: CertifiedKey,
        verifier: Option<CertificateVerifier>,
    ) -> Result<Self, TlsError> {
        let algorithm = identity.key.algorithm();
        if !provider.cipher_suites.iter().any(|suite| suite.usable_for_signature_algorithm(algorithm)) {
            return Err(TlsError::NoSuite);
        }
        let (verifier, resolver) = (verifier.map(Arc::new), Arc::new(SingleCertAndKey::from(identity)));
        let build = |provider: CryptoProvider| -> Result<_, TlsError> {
            let builder =
                ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
            let builder = match &verifier {
                Some(verifier) => builder.with_client_cert_verifier(verifier.clone()),
                None => builder.with_no_client_auth(),
            };
            Ok(Arc::new(builder.with_cert_resolver(resolver.clone())))
        };
        let mut fewer = provider.clone();
        fewer.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
        Ok(Self { all_groups: build(provider.clone())?, without_p384: build(fewer)? })
    }

    /// For the client whose first bytes these are. `None` until its hello is whole.
    pub(crate) fn choose(&self, mut input: &[u8]) -> Option<Arc<ServerConfig>> {
        if input.len() > MAX_HELLO_BYTES {
            return Some(Arc::clone(&self.all_groups));
        }
        let mut acceptor = Acceptor::default();
        loop {
            if acceptor.read_tls(&mut input).ok()? == 0 {
                return None;
            }
            match acceptor.accept() {
                Ok(None) => {}
                Ok(Some(hello))
                    if !self.prefers_p384(hello.client_hello().named_groups().unwrap_or_default()) =>
                {
                    return Some(Arc::clone(&self.without_p384));
                }
                // A bad hello fails again in the session, which tells the client why.
                _ => return Some(Arc::clone(&self.all_groups)),
            }
        }
    }

    fn prefers_p384(&self, offered: &[NamedGroup]) -> bool {
        let known = &self.all_groups.crypto_provider().kx_groups;
        let first_known = offered.iter().find(|&&name| known.iter().any(|group| group.name() == name));
        first_known == Some(&NamedGroup::secp384r1)
    }
}

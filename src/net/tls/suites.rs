//! `tls.protocols` and `tls.ciphers`. Each suite belongs to one protocol version, so both select suites.

use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{self, kx_group};
use rustls::{ProtocolVersion, SupportedCipherSuite};
use tracing::warn;

use crate::config::{Settings, Word};

/// It may be left with no suite at all.
pub(super) fn provider(settings: &Settings) -> CryptoProvider {
    let mut suites = aws_lc_rs::DEFAULT_CIPHER_SUITES.to_vec();
    keep_listed(&mut suites, "tls.protocols", &settings.tls_protocols, |suite| {
        if suite.version().version == ProtocolVersion::TLSv1_3 { "TLSv1.3" } else { "TLSv1.2" }
    });
    keep_listed(&mut suites, "tls.ciphers", &settings.tls_ciphers, |suite| {
        suite.suite().as_str().unwrap_or_default()
    });
    CryptoProvider { cipher_suites: suites, ..default_provider() }
}

pub(super) fn default_provider() -> CryptoProvider {
    // A client sends a key for its first group, so that should be the cheapest.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() }
}

fn keep_listed(
    suites: &mut Vec<SupportedCipherSuite>,
    key: &str,
    list: &Option<Word>,
    name_of: fn(&SupportedCipherSuite) -> &'static str,
) {
    let Some(Word(list)) = list else { return };
    let names: Vec<&str> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    let is_named = |suite: &SupportedCipherSuite, name: &str| normalized(name_of(suite)) == normalized(name);
    for name in &names {
        if !aws_lc_rs::DEFAULT_CIPHER_SUITES.iter().any(|suite| is_named(suite, name)) {
            warn!(
                "{key}: {name:?} is skipped; Waypost has TLSv1.2 and TLSv1.3, with ECDHE and AES-GCM or ChaCha20"
            );
        }
    }
    suites.retain(|suite| names.iter().any(|name| is_named(suite, name)));
}

/// What Java's, OpenSSL's and rustls's names for one suite have in common.
fn normalized(name: &str) -> String {
    let name = name.to_ascii_uppercase();
    let words = name.split(['_', '-']).filter(|word| !["TLS", "TLS13", "WITH"].contains(word));
    words.collect::<String>().replace("POLY1305SHA256", "POLY1305")
}

//! Our own certificate chain and its private key.

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_RSA_SHA256};
use rustls::SignatureAlgorithm;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;

use super::{PemFile, TlsError, encrypted_key, trust};
use crate::config::Secret;

/// P-256, since making an RSA key takes longer than all the rest of the start. But RSA, as upstream has, if the
/// ciphers of TLS 1.2 were narrowed to fit that.
pub(super) fn self_signed(provider: &CryptoProvider) -> Result<CertifiedKey, TlsError> {
    let has_suite_for = |algorithm| {
        provider
            .cipher_suites
            .iter()
            .any(|suite| suite.tls13().is_none() && suite.usable_for_signature_algorithm(algorithm))
    };
    let needs_rsa = has_suite_for(SignatureAlgorithm::RSA) && !has_suite_for(SignatureAlgorithm::ECDSA);
    let key = KeyPair::generate_for(if needs_rsa { &PKCS_RSA_SHA256 } else { &PKCS_ECDSA_P256_SHA256 })?;
    let certificate = CertificateParams::new(["localhost".to_owned()])?.self_signed(&key)?;
    Ok(CertifiedKey::new(vec![certificate.into()], any_supported_type(&key.into())?))
}

pub(super) fn load(
    chain_file: PemFile,
    key_file: PemFile,
    password: &Secret,
) -> Result<CertifiedKey, TlsError> {
    let chain = chain_file.certificates()?;
    let key = any_supported_type(&private_key(key_file, password)?).map_err(|_| {
        key_file.error("the key must be RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519")
    })?;
    // rustls has this check too, but not for version 1 certificates.
    let certified = trust::public_key(&chain[0]).map_err(|cause| chain_file.error(cause))?;
    if key.public_key().is_none_or(|own| own != certified) {
        let cause = format!("it is not the key of the first certificate in {}", chain_file.path.display());
        return Err(key_file.error(cause));
    }
    Ok(CertifiedKey::new(chain, key))
}

fn private_key(file: PemFile, password: &Secret) -> Result<PrivateKeyDer<'static>, TlsError> {
    let section = file.sections()?.into_iter().find(|section| section.tag().ends_with("PRIVATE KEY"));
    let section = section.ok_or_else(|| file.error("it holds no PEM private key"))?;
    if section.headers().get("DEK-Info").is_some() {
        return Err(file.error("it is encrypted but not PKCS#8; convert it with `openssl pkcs8 -topk8`"));
    }
    if section.tag() != "ENCRYPTED PRIVATE KEY" {
        return section.into_contents().try_into().map_err(|cause| file.error(cause));
    }
    let password =
        password.expose().ok_or_else(|| file.error("it is encrypted, and keyPassword is not set"))?;
    encrypted_key::decrypt(section.contents(), password).map_err(|cause| file.error(cause))
}

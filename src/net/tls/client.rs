//! TLS for outgoing calls.

use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ConfigBuilder};
use tracing::warn;

use super::verifier::CertificateVerifier;
use super::{PemFile, TlsError, identity, suites};
use crate::config::Settings;

/// `None` unless `tls.enable` is set. As upstream, a server's chain may be checked, but never its name.
pub(crate) fn client_tls(settings: &Settings) -> Result<Option<Arc<ClientConfig>>, TlsError> {
    if !settings.tls_enable {
        return Ok(None);
    }
    let settings = settings.with_tls_file()?;
    let uses_files = !settings.tls_test_mode_enable;
    let has_identity = settings.tls_client_cert_path.is_some() || settings.tls_client_key_path.is_some();
    if !uses_files && settings.tls_client_auth_server {
        return Err(TlsError::Misleading(
            "while tls.test.mode.enable is true, as by default, any server is trusted: \
             set it to false, or set tls.client.authServer=false",
        ));
    } else if !uses_files && has_identity {
        warn!("tls.test.mode.enable is true, so the tls.client certificate is not shown to servers");
    } else if !settings.tls_client_auth_server && settings.tls_client_trust_cert_path.is_some() {
        warn!(
            "tls.client.authServer is false, so tls.client.trustCertPath is ignored and any server is trusted"
        );
    }

    let provider = suites::provider(&settings);
    if provider.cipher_suites.is_empty() {
        return Err(TlsError::NoSuite);
    }
    let when = "when tls.client.authServer is true";
    let trust_file =
        PemFile::required("tls.client.trustCertPath", &settings.tls_client_trust_cert_path, when);
    let trust_file = settings.tls_client_auth_server.then_some(trust_file).transpose()?;
    let builder = builder(provider, trust_file)?;
    if !(uses_files && has_identity) {
        return Ok(Some(Arc::new(builder.with_no_client_auth())));
    }
    let when = "for a client certificate";
    let identity = identity::load(
        PemFile::required("tls.client.certPath", &settings.tls_client_cert_path, when)?,
        PemFile::required("tls.client.keyPath", &settings.tls_client_key_path, when)?,
        &settings.tls_client_key_password,
    )?;
    Ok(Some(Arc::new(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))))
}

/// Only to find out whether a server speaks TLS.
pub(crate) fn trusting_anyone() -> Option<Arc<ClientConfig>> {
    Some(Arc::new(builder(suites::default_provider(), None).ok()?.with_no_client_auth()))
}

fn builder(
    provider: CryptoProvider,
    trust_file: Option<PemFile>,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, TlsError> {
    Ok(ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(CertificateVerifier::load(trust_file, true)?)))
}

//! What rustls asks about a peer, client or server.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use webpki::KeyUsage;

use super::suites::default_provider;
use super::trust::{self, TrustStore};
use super::{PemFile, TlsError};

#[derive(Debug)]
pub(super) struct CertificateVerifier {
    /// Without it any certificate passes, as with upstream's `InsecureTrustManagerFactory`.
    trust: Option<TrustStore>,
    is_mandatory: bool,
    issuers: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl CertificateVerifier {
    pub(super) fn load(trust_file: Option<PemFile>, is_mandatory: bool) -> Result<Self, TlsError> {
        let trust = trust_file.map(TrustStore::load).transpose()?;
        let issuers = trust.as_ref().map(|trust| trust.roots.subjects()).unwrap_or_default();
        let algorithms = default_provider().signature_verification_algorithms;
        Ok(Self { trust, is_mandatory, issuers, algorithms })
    }
}

fn public_key(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    trust::public_key(certificate).map_err(|_| CertificateError::BadEncoding)
}

/// The methods that the two traits share: whoever presents a certificate must hold its key.
macro_rules! proof_of_possession {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            proof: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let key = public_key(certificate)?;
            let is_valid = self.algorithms.mapping.iter().any(|(scheme, algorithms)| {
                *scheme == proof.scheme && trust::is_signed(&key, message, proof.signature(), algorithms)
            });
            is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            proof: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, proof, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ClientCertVerifier for CertificateVerifier {
    proof_of_possession!();

    fn client_auth_mandatory(&self) -> bool {
        self.is_mandatory
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.issuers
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if let Some(trust) = &self.trust {
            trust.check(leaf, intermediates, KeyUsage::client_auth(), now, self.algorithms.all)?;
        }
        Ok(ClientCertVerified::assertion())
    }
}

impl ServerCertVerifier for CertificateVerifier {
    proof_of_possession!();

    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trust) = &self.trust {
            trust.check(leaf, intermediates, KeyUsage::server_auth(), now, self.algorithms.all)?;
        }
        Ok(ServerCertVerified::assertion())
    }
}

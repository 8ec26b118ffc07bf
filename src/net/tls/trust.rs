//! Whether a peer's certificate is trusted.
//!
//! webpki decides, but for three kinds that it refuses and Java takes: a certificate that is itself in the trust
//! file, one of version 1, which the commands in RocketMQ's guide make with OpenSSL before 3.2, and one with
//! `CA:TRUE`, which `openssl req -x509` makes. The last two must be signed directly by one in the file.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{CertificateError, OtherError, RootCertStore};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity};
use x509_cert::Version;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::ext::pkix::{ExtendedKeyUsage, NameConstraints};

use super::{PemFile, TlsError};

type Certificate = CertificateInner<Raw>;
pub(super) type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

#[derive(Debug)]
pub(super) struct TrustStore {
    pub roots: RootCertStore,
    certificates: Vec<Certificate>,
}

impl TrustStore {
    pub(super) fn load(file: PemFile) -> Result<Self, TlsError> {
        let mut trust = Self { roots: RootCertStore::empty(), certificates: Vec::new() };
        for der in file.certificates()? {
            trust.certificates.push(Certificate::from_der(&der).map_err(|cause| file.error(cause))?);
            trust.roots.add(der).map_err(|cause| file.error(cause))?;
        }
        Ok(trust)
    }

    pub(super) fn check(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        usage: KeyUsage,
        now: UnixTime,
        algorithms: Algorithms,
    ) -> Result<(), CertificateError> {
        let leaf = Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
        let validity = leaf.tbs_certificate().validity();
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet);
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired);
        }
        if self.certificates.contains(&leaf) {
            return Ok(());
        }
        if leaf.tbs_certificate().version() == Version::V1 {
            // With no extensions there is nothing else to check.
            let has_none = leaf.tbs_certificate().extensions().is_none();
            return if has_none {
                self.check_issuer(&leaf, algorithms)
            } else {
                Err(CertificateError::BadEncoding)
            };
        }
        let parsed = EndEntityCert::try_from(der).map_err(refusal)?;
        match parsed.verify_for_usage(algorithms, &self.roots.roots, intermediates, now, usage, None, None) {
            Err(webpki::Error::CaUsedAsEndEntity) => {
                check_purpose(&leaf, usage).and_then(|()| self.check_issuer(&leaf, algorithms))
            }
            path => path.map(drop).map_err(refusal),
        }
    }

    fn check_issuer(&self, leaf: &Certificate, algorithms: Algorithms) -> Result<(), CertificateError> {
        let unreadable = |_| CertificateError::BadEncoding;
        let named = Any::encode_from(leaf.signature_algorithm()).map_err(unreadable)?;
        let mut algorithms = algorithms.to_vec();
        algorithms.retain(|algorithm| *algorithm.signature_alg_id() == *named.value());
        if algorithms.is_empty() {
            return Err(unsupported_algorithm(named.value().to_vec()));
        }
        let signed = leaf.tbs_certificate().to_der().map_err(unreadable)?;
        let mut issuers = self.certificates.iter().map(Certificate::tbs_certificate);
        // Only webpki applies name constraints. A certificate of version 1 has no names but its subject.
        let is_v1 = leaf.tbs_certificate().version() == Version::V1;
        let is_trusted = issuers.any(|issuer| {
            let has_signed =
                |key: Vec<u8>| is_signed(&key.into(), &signed, leaf.signature().raw_bytes(), &algorithms);
            issuer.subject() == leaf.tbs_certificate().issuer()
                && (is_v1 || matches!(issuer.get_extension::<NameConstraints>(), Ok(None)))
                && issuer.subject_public_key_info().to_der().is_ok_and(has_signed)
        });
        is_trusted.then_some(()).ok_or(CertificateError::UnknownIssuer)
    }
}

fn check_purpose(leaf: &Certificate, usage: KeyUsage) -> Result<(), CertificateError> {
    let listed = leaf.tbs_certificate().get_extension().map_err(|_| CertificateError::BadEncoding)?;
    let fits = listed.is_none_or(|(_, ExtendedKeyUsage(purposes))| {
        purposes.iter().any(|purpose| purpose.arcs().map(|arc| arc as usize).eq(usage.oid_values()))
    });
    fits.then_some(()).ok_or(CertificateError::InvalidPurpose)
}

pub(super) fn public_key(der: &CertificateDer) -> x509_cert::der::Result<SubjectPublicKeyInfoDer<'static>> {
    Ok(Certificate::from_der(der)?.tbs_certificate().subject_public_key_info().to_der()?.into())
}

pub(super) fn is_signed(
    key: &SubjectPublicKeyInfoDer,
    message: &[u8],
    signature: &[u8],
    algorithms: Algorithms,
) -> bool {
    RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.iter().any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}

fn refusal(error: webpki::Error) -> CertificateError {
    match error {
        webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
        webpki::Error::InvalidSignatureForPublicKey => CertificateError::BadSignature,
        webpki::Error::CertExpired { .. } => CertificateError::Expired,
        webpki::Error::CertNotValidYet { .. } => CertificateError::NotValidYet,
        webpki::Error::RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        webpki::Error::UnsupportedSignatureAlgorithmContext(context) => {
            unsupported_algorithm(context.signature_algorithm_id)
        }
        other => CertificateError::Other(OtherError(Arc::new(other))),
    }
}

fn unsupported_algorithm(signature_algorithm_id: Vec<u8>) -> CertificateError {
    CertificateError::UnsupportedSignatureAlgorithmContext {
        signature_algorithm_id,
        supported_algorithms: Vec::new(),
    }
}

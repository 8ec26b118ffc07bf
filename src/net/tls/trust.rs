//! Whether a peer's certificate is trusted.
//!
//! webpki decides, but for two kinds that it refuses and Java takes: a certificate that is itself in the trust
//! file, and a version 1 certificate, which the commands in RocketMQ's guide make with OpenSSL before 3.2.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{CertificateError, OtherError, RootCertStore};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity};
use x509_cert::Version;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::{Any, Decode, Encode};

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
            // With no extensions there is nothing else to check. Only a direct issuer counts.
            let is_trusted =
                self.certificates.iter().any(|issuer| issued(issuer, &leaf, algorithms) == Ok(true));
            return is_trusted.then_some(()).ok_or(CertificateError::UnknownIssuer);
        }
        let leaf = EndEntityCert::try_from(der).map_err(refusal)?;
        let path =
            leaf.verify_for_usage(algorithms, &self.roots.roots, intermediates, now, usage, None, None);
        path.map(drop).map_err(refusal)
    }
}

fn issued(issuer: &Certificate, leaf: &Certificate, algorithms: Algorithms) -> x509_cert::der::Result<bool> {
    let (issuer, signed) = (issuer.tbs_certificate(), leaf.tbs_certificate());
    if signed.issuer() != issuer.subject() || signed.extensions().is_some() {
        return Ok(false);
    }
    let named = Any::encode_from(leaf.signature_algorithm())?;
    let algorithms: Vec<_> = algorithms
        .iter()
        .copied()
        .filter(|algorithm| *algorithm.signature_alg_id() == *named.value())
        .collect();
    let key = issuer.subject_public_key_info().to_der()?.into();
    Ok(is_signed(&key, &signed.to_der()?, leaf.signature().raw_bytes(), &algorithms))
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
        other => CertificateError::Other(OtherError(Arc::new(other))),
    }
}

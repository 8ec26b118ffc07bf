//! Why a handshake failed, in words. rustls gives the names of its enums.

use std::io::{self, ErrorKind};

use rustls::{CertificateError, Error, PeerIncompatible};

pub(crate) fn explain(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(fault) => format!("the peer's certificate {}", of_certificate(fault)),
        Error::PeerIncompatible(PeerIncompatible::NoCipherSuitesInCommon) => {
            "the peer offers no cipher that tls.ciphers and our certificate's key allow".to_owned()
        }
        Error::PeerIncompatible(
            PeerIncompatible::Tls12NotOffered
            | PeerIncompatible::Tls12NotOfferedOrEnabled
            | PeerIncompatible::SupportedVersionsExtensionRequired,
        ) => "the peer offers no version that tls.protocols allows, and Waypost has none before TLSv1.2"
            .to_owned(),
        other => other.to_string(),
    }
}

/// The error keeps its kind.
pub(crate) fn explain_dial(error: io::Error) -> io::Error {
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(failure) => explain(failure),
        None if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
            "the peer hung up, as one with tls.server.mode=disabled does".to_owned()
        }
        None => return error,
    };
    io::Error::new(error.kind(), format!("TLS failed: {cause}"))
}

fn of_certificate(fault: &CertificateError) -> String {
    match fault {
        CertificateError::UnknownIssuer => "is not in trustCertPath, nor signed by one in it",
        CertificateError::BadSignature => "has a wrong signature, or the peer lacks its key",
        CertificateError::Expired => "has expired, or one in its chain has",
        CertificateError::NotValidYet => "is not valid yet, by this host's clock",
        CertificateError::BadEncoding => "cannot be read",
        CertificateError::InvalidPurpose => "is not for this side of a connection: see its extendedKeyUsage",
        CertificateError::UnsupportedSignatureAlgorithmContext { .. } => {
            "is signed with SHA-1 or another algorithm that Waypost does not take: issue it again with SHA-256"
        }
        CertificateError::Other(other) => return format!("is refused: {other}"),
        other => return format!("is refused: {other}"),
    }
    .to_owned()
}

//! Whom the listener's settings admit. Upstream starts with settings that only look like protection; these do not.

use super::TlsError;
use crate::config::{Settings, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TlsMode {
    /// Plaintext only.
    Disabled,
    /// Both.
    Permissive,
    /// TLS only.
    Enforcing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClientAuth {
    None,
    Optional,
    Require,
}

pub(super) fn mode(settings: &Settings) -> Result<TlsMode, TlsError> {
    let Word(word) = &settings.tls_server_mode;
    match &*word.to_ascii_lowercase() {
        "disabled" => Ok(TlsMode::Disabled),
        "enforcing" => Ok(TlsMode::Enforcing),
        "" | "permissive" if settings.tls_file_says_enforcing()? => Err(TlsError::Misleading(
            "tls.server.mode=enforcing has no effect in tls.config.file: set it with -D or -c too, or remove it there",
        )),
        "" | "permissive" => Ok(TlsMode::Permissive),
        _ => Err(TlsError::UnknownWord {
            key: "tls.server.mode",
            word: word.clone(),
            expected: "enforcing to take only TLS, permissive to take plaintext too, or disabled",
        }),
    }
}

/// `settings` include those of `tls.config.file`.
pub(super) fn client_auth(settings: &Settings, mode: TlsMode) -> Result<ClientAuth, TlsError> {
    let Word(word) = &settings.tls_server_need_client_auth;
    let auth = match &*word.to_ascii_lowercase() {
        "" | "none" => ClientAuth::None,
        "optional" => ClientAuth::Optional,
        "require" => ClientAuth::Require,
        _ => {
            let expected =
                "require to admit only clients with a certificate, none to ask for none, or optional";
            return Err(TlsError::UnknownWord {
                key: "tls.server.need.client.auth",
                word: word.clone(),
                expected,
            });
        }
    };
    let paths =
        [&settings.tls_server_cert_path, &settings.tls_server_key_path, &settings.tls_server_trust_cert_path];
    let checks = settings.tls_server_auth_client;
    let wants_files = checks || auth != ClientAuth::None || paths.iter().any(|path| path.is_some());
    Err(TlsError::Misleading(match auth {
        _ if settings.tls_test_mode_enable && wants_files => {
            "while tls.test.mode.enable is true, as by default, the certificate is self-signed and no client is checked: \
             set it to false, or remove the tls.server paths, need.client.auth and authClient"
        }
        ClientAuth::None if checks => {
            "tls.server.authClient=true checks nobody, since no client is asked for a certificate: \
             set tls.server.need.client.auth=require, or tls.server.authClient=false"
        }
        ClientAuth::Require if !checks => {
            "tls.server.need.client.auth=require would pass any certificate, whoever signed it: \
             set tls.server.authClient=true, or tls.server.need.client.auth=none"
        }
        ClientAuth::Require if mode == TlsMode::Permissive => {
            "tls.server.need.client.auth=require keeps nobody out while plaintext is taken: \
             set tls.server.mode=enforcing, or tls.server.need.client.auth=optional"
        }
        _ => return Ok(auth),
    }))
}

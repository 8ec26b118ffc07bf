//! The listener's side: modes, client certificates, and reloading.

use std::fs;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use tracing::{info, warn};

use super::key_exchange::ServerConfigs;
use super::verifier::CertificateVerifier;
use super::{PemFile, TlsError, identity, suites};
use crate::config::Settings;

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
enum ClientAuth {
    None,
    Optional,
    Require,
}

pub(crate) struct TlsAcceptor {
    mode: TlsMode,
    /// Empty while TLS is disabled.
    config: ArcSwapOption<ServerConfigs>,
    /// `None` if no file is in use.
    files: Option<Files>,
}

impl TlsAcceptor {
    pub(crate) fn new(settings: &Settings) -> Result<Self, TlsError> {
        let mode = mode(settings);
        if mode == TlsMode::Disabled {
            return Ok(Self { mode, config: ArcSwapOption::empty(), files: None });
        }
        let settings = settings.with_tls_file()?;
        let provider = suites::provider(&settings);
        let client_auth = client_auth(&settings);
        warn_of_false_protection(&settings, mode, client_auth);
        if settings.tls_test_mode_enable {
            let config = ServerConfigs::new(&provider, identity::self_signed()?, None)?;
            return Ok(Self { mode, config: ArcSwapOption::from_pointee(config), files: None });
        }
        let files = Files { last_seen: Mutex::new(contents(&settings)), settings, provider, client_auth };
        Ok(Self { mode, config: ArcSwapOption::from_pointee(files.load()?), files: Some(files) })
    }

    pub(crate) fn mode(&self) -> TlsMode {
        self.mode
    }

    /// `None` while TLS is disabled.
    pub(crate) fn current(&self) -> Option<Arc<ServerConfigs>> {
        self.config.load_full()
    }

    pub(crate) fn has_files(&self) -> bool {
        self.files.is_some()
    }

    /// Blocks on the disk. Until the files make a whole, matching set, the previous set stays in use.
    ///
    /// `tls.config.file` is not read again: caught half written, it would turn test mode back on.
    pub(crate) fn reload_if_changed(&self) {
        let Some(files) = &self.files else { return };
        let mut last_seen = files.last_seen.lock();
        let contents = contents(&files.settings);
        if contents == *last_seen {
            return;
        }
        *last_seen = contents;
        match files.load() {
            Ok(config) => {
                self.config.store(Some(Arc::new(config)));
                info!("reloaded the TLS certificates");
            }
            Err(error) => warn!("the TLS files changed, but the previous ones stay in use: {error}"),
        }
    }
}

type Contents = [Option<Vec<u8>>; 3];

struct Files {
    settings: Settings,
    provider: CryptoProvider,
    client_auth: ClientAuth,
    last_seen: Mutex<Contents>,
}

impl Files {
    fn load(&self) -> Result<ServerConfigs, TlsError> {
        let Self { settings, client_auth, .. } = self;
        let when = "when tls.test.mode.enable is false";
        let identity = identity::load(
            PemFile::required("tls.server.certPath", &settings.tls_server_cert_path, when)?,
            PemFile::required("tls.server.keyPath", &settings.tls_server_key_path, when)?,
            &settings.tls_server_key_password,
        )?;
        if *client_auth == ClientAuth::None {
            return ServerConfigs::new(&self.provider, identity, None);
        }
        let when = "when tls.server.authClient is true";
        let trust_file =
            PemFile::required("tls.server.trustCertPath", &settings.tls_server_trust_cert_path, when);
        let trust_file = settings.tls_server_auth_client.then_some(trust_file).transpose()?;
        let verifier = CertificateVerifier::load(trust_file, *client_auth == ClientAuth::Require)?;
        ServerConfigs::new(&self.provider, identity, Some(verifier))
    }
}

/// Changes are found by content: `cp -p` and Kubernetes secrets make modification times unreliable.
fn contents(settings: &Settings) -> Contents {
    [&settings.tls_server_cert_path, &settings.tls_server_key_path, &settings.tls_server_trust_cert_path]
        .map(|path| fs::read(path.as_ref()?).ok())
}

/// Upstream's `TlsMode.parse` is case-sensitive, and takes whatever it does not know as permissive.
fn mode(settings: &Settings) -> TlsMode {
    match settings.tls_server_mode.0.as_str() {
        "disabled" => TlsMode::Disabled,
        "permissive" => TlsMode::Permissive,
        "enforcing" => TlsMode::Enforcing,
        other => {
            warn!(
                "tls.server.mode={other:?} counts as permissive, as on the Java server, so plaintext is \
                 accepted; write disabled, permissive or enforcing, in lower case"
            );
            TlsMode::Permissive
        }
    }
}

fn client_auth(settings: &Settings) -> ClientAuth {
    let word = &settings.tls_server_need_client_auth.0;
    match word.to_ascii_lowercase().as_str() {
        "" | "none" => ClientAuth::None,
        "optional" => ClientAuth::Optional,
        "require" => ClientAuth::Require,
        _ => {
            warn!(
                "tls.server.need.client.auth={word:?} counts as none, as on the Java server, so no client is \
                 asked for a certificate; write none, optional or require"
            );
            ClientAuth::None
        }
    }
}

fn warn_of_false_protection(settings: &Settings, mode: TlsMode, client_auth: ClientAuth) {
    let (asks, checks) = (client_auth != ClientAuth::None, settings.tls_server_auth_client);
    if settings.tls_test_mode_enable {
        if asks || checks || settings.tls_server_cert_path.is_some() || settings.tls_server_key_path.is_some()
        {
            warn!(
                "tls.test.mode.enable is true, so the certificate is self-signed, the tls.server files are \
                 ignored and no client is checked; set it to false"
            );
        }
        return;
    }
    if asks && !checks {
        warn!("tls.server.authClient is false, so any client certificate passes, whoever signed it");
    }
    if checks && !asks {
        warn!("tls.server.authClient checks nobody until tls.server.need.client.auth is require");
    }
    if client_auth == ClientAuth::Require && mode == TlsMode::Permissive {
        warn!("tls.server.mode is permissive, so a client without a certificate can still use plaintext");
    }
}

//! The listener's side: its certificates, and reloading them.

use std::fs;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use tracing::{info, warn};

use super::key_exchange::ServerConfigs;
use super::policy::{self, ClientAuth, TlsMode};
use super::verifier::CertificateVerifier;
use super::{PemFile, TlsError, identity, suites};
use crate::config::Settings;

pub(crate) struct TlsAcceptor {
    mode: TlsMode,
    /// Empty while TLS is disabled.
    config: ArcSwapOption<ServerConfigs>,
    /// `None` if no file is in use.
    files: Option<Files>,
}

impl TlsAcceptor {
    pub(crate) fn new(settings: &Settings) -> Result<Self, TlsError> {
        let mode = policy::mode(settings)?;
        if mode == TlsMode::Disabled {
            return Ok(Self { mode, config: ArcSwapOption::empty(), files: None });
        }
        let settings = settings.with_tls_file()?;
        let provider = suites::provider(&settings);
        let client_auth = policy::client_auth(&settings, mode)?;
        if settings.tls_test_mode_enable {
            let config = ServerConfigs::new(&provider, identity::self_signed(&provider)?, None)?;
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

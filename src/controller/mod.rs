//! The embedded Controller, which elects the master of each broker group. `docs/controller.md` is its manual.
//!
//! It has its own port and its own thread with a tokio runtime, and shares only settings and certificates
//! with the name server. Read [`rules`] first, and then [`node`], which puts them on top of [`raft`].

mod failover;
mod leadership;
mod node;
mod port;
mod protocol;
mod raft;
mod roster;
mod rules;
mod status;
mod transfer;

use std::error::Error;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::{info, warn};

use self::leadership::{Import, Leadership, Standing};
use self::node::Node;
use self::port::Port;
use self::raft::Store;
use self::roster::Roster;
pub(crate) use self::status::{Monitor, Status};
pub(crate) use self::transfer::Export;
use crate::config::{LiveConfig, Settings};
use crate::net::remoting::Remoting;
use crate::net::{self, TlsAcceptor, TlsMode};

type Failure = Box<dyn Error + Send + Sync>;

/// Dropping it closes its port and its store.
pub(crate) struct Controller {
    pub monitor: Arc<Monitor>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Controller {
    /// Opens the port and the store. The group then forms by itself, once a majority of it runs.
    pub fn start_if_enabled(
        config: &Arc<LiveConfig>,
        tls: &Arc<TlsAcceptor>,
    ) -> Result<Option<Self>, Failure> {
        if !config.current().enable_controller_in_namesrv {
            return Ok(None);
        }
        let parts = Parts::open(config, tls)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("controller-io")
            .build()?;
        let (started, outcome) = crossbeam_channel::bounded(1);
        let (stop, stopped) = oneshot::channel();
        // The caller may itself be on a runtime, where this one could be neither run nor dropped.
        let thread = thread::Builder::new().name("controller".to_owned()).spawn(move || {
            runtime.block_on(async {
                if started.send(parts.spawn().await).is_ok() {
                    let _ = stopped.await;
                }
            });
        })?;
        Ok(Some(Self { monitor: outcome.recv()??, running: Some((stop, thread)) }))
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic was reported where it happened.
            let _ = thread.join();
        }
    }
}

/// All that can be opened and checked without a runtime.
struct Parts {
    config: Arc<LiveConfig>,
    tls: Arc<TlsAcceptor>,
    roster: Arc<Roster>,
    remoting: Remoting,
    listener: std::net::TcpListener,
    import: Import,
    store: Store,
}

impl Parts {
    fn open(config: &Arc<LiveConfig>, tls: &Arc<TlsAcceptor>) -> Result<Self, Failure> {
        let settings = config.current();
        let mut roster = Roster::new(&settings)?;
        if tls.mode() == TlsMode::Enforcing && !settings.tls_enable && roster.members().len() > 1 {
            return Err(
                "with tls.server.mode=enforcing, peers can reach each other only if tls.enable is true"
                    .into(),
            );
        }
        let remoting = Remoting::new(net::client_tls(&settings)?, None);
        let (listener, address) = net::listen(roster.own().port, &settings)?;
        let directory = roster::store_path(&settings);
        let import = read_import(&settings, Store::exists(&directory))?;
        let store = Store::open(&directory, &mut roster)
            .map_err(|error| format!("controllerStorePath {}: {error}", directory.display()))?;
        info!("Controller {} listens on {address}, with its store in {directory:?}", roster.own().id);
        Ok(Self {
            config: Arc::clone(config),
            tls: Arc::clone(tls),
            roster: Arc::new(roster),
            remoting,
            listener,
            import,
            store,
        })
    }

    async fn spawn(self) -> Result<Arc<Monitor>, Failure> {
        let Self { config, tls, roster, remoting, listener, import, store } = self;
        let listener = TcpListener::from_std(listener)?;
        let election_timeout = config.current().raft_election_timeout;
        let (raft, inbox, state) = raft::start(&roster, store, remoting.clone(), election_timeout).await?;
        let (publisher, standing) = watch::channel(Standing::default());
        let monitor =
            Arc::new(Monitor { roster: Arc::clone(&roster), standing, elections: Default::default() });
        let leadership =
            Leadership { raft: raft.clone(), roster, state: state.clone(), import, standing: publisher };
        let (orphans, orphaned) = mpsc::unbounded_channel();
        let node = Arc::new(Node {
            config,
            monitor: Arc::clone(&monitor),
            raft,
            state,
            remoting,
            liveness: Default::default(),
            orphans,
            turn: Default::default(),
        });
        tokio::spawn(leadership.follow());
        tokio::spawn(Port::new(Arc::clone(&node), inbox, tls).serve(listener));
        tokio::spawn(async move { failover::run(&node, orphaned).await });
        Ok(monitor)
    }
}

/// A file that has served its purpose and was deleted must not keep a node from restarting.
fn read_import(settings: &Settings, has_store: bool) -> Result<Import, String> {
    let Some(path) = &settings.controller_import_path else { return Ok(Import::NotAsked) };
    match transfer::import(path, settings)
        .map_err(|error| format!("controllerImportPath {}: {error}", path.display()))
    {
        Err(complaint) if has_store => {
            warn!("{complaint}");
            Ok(Import::Unreadable(complaint))
        }
        import => import.map(Import::Ready),
    }
}

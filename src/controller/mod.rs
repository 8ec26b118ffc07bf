//! The Controller, which elects the master of each broker group. `docs/controller.md` is its manual.
//!
//! It has its own port and its own thread with a tokio runtime, and shares only settings, keys and certificates
//! with the name server. Read `rules` first, and then `node`, which puts them on top of `raft`. `failover` watches
//! the masters, and `founding` and `members` say who is a member.

mod announce;
mod failover;
mod founding;
mod inquiries;
mod leadership;
mod members;
mod node;
mod peer_calls;
mod peer_list;
mod port;
mod protocol;
mod raft;
mod rules;
mod shared_view;
#[cfg(test)]
mod simulation;
mod start;
pub(crate) mod status;
mod tasks;
mod transfer;

use std::error::Error;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tracing::{info, warn};

use self::leadership::Import;
use self::node::{ElectionLog, Node};
use self::peer_list::PeerList;
use self::port::Port;
#[cfg(feature = "internals")]
pub use self::port::fuzz::requests as fuzz;
use self::raft::{Peers, Store, StoreError, StoreFile};
use self::rules::Groups;
pub(crate) use self::status::{Monitor, Status};
use self::tasks::Tasks;
pub(crate) use self::transfer::Export;
use crate::config::{ControllerType, LiveConfig, Settings};
use crate::net::remoting::{Remoting, Request};
use crate::net::{self, Authorizer, Probe, TlsAcceptor, TlsMode};
use crate::wire::code::controller::request::GET_CONTROLLER_STATUS;

type Failure = Box<dyn Error + Send + Sync>;

/// Dropping it hands over the lead, and closes its port.
pub(crate) struct Controller {
    pub monitor: Arc<Monitor>,
    pub address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Controller {
    /// Opens the port and the store. The group then forms by itself, once a majority of it runs.
    pub fn start_if_enabled(
        config: &Arc<LiveConfig>,
        tls: &Arc<TlsAcceptor>,
        authorizer: &Arc<Authorizer>,
        election_log: ElectionLog,
    ) -> Result<Option<Self>, Failure> {
        if !config.current().runs_controller() {
            return Ok(None);
        }
        let opening = open(Arc::clone(config), Arc::clone(tls), Arc::clone(authorizer), election_log);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("controller-io")
            .build()?;
        let (started, outcome) = crossbeam_channel::bounded(1);
        let (stop, stopped) = oneshot::channel();
        // The caller may itself be on a runtime, where this one could be neither run nor dropped.
        let thread = thread::Builder::new().name("controller".to_owned()).spawn(move || {
            runtime.block_on(async {
                let tasks = Tasks::on_tokio();
                let opened = tasks
                    .spawn(opening)
                    .await
                    .unwrap_or_else(|_| Err(tasks.failure().unwrap_or_default().into()));
                let leadership = opened.as_ref().ok().map(|(node, _)| Arc::clone(&node.leadership));
                if let (Ok(()), Some(leadership)) = (started.send(opened), leadership) {
                    let _ = stopped.await;
                    leadership.resign().await;
                }
            });
        })?;
        let (node, address) = outcome.recv()??;
        Ok(Some(Self { monitor: Arc::new(Monitor(node)), address, running: Some((stop, thread)) }))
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

/// A mistake in the settings fails the start. A fault of the disk stops only the Controller.
async fn open(
    config: Arc<LiveConfig>,
    tls: Arc<TlsAcceptor>,
    authorizer: Arc<Authorizer>,
    election_log: ElectionLog,
) -> Result<(Arc<Node>, SocketAddr), Failure> {
    let settings = Arc::clone(&config.current());
    let list = PeerList::new(&settings)?;
    if tls.mode() == TlsMode::Enforcing && !settings.tls_enable && list.addresses.len() > 1 {
        return Err(
            "with tls.server.mode=enforcing, peers can reach each other only if tls.enable is true".into()
        );
    }
    // Two, so that connections to brokers leave room for those to peers.
    let remoting = Arc::new(Remoting::new(net::client_tls(&settings)?, None));
    let brokers = Arc::new(Remoting::for_fleet(net::client_tls(&settings)?, settings.max_brokers));
    let (listener, address) = net::listen(list.own_port(), &settings)?;
    let path = locate_store(&settings, &list)?;
    let import = read_import(&settings, path.exists())?;
    let store = match open_store(&path, &list).await {
        Ok(store) => store,
        Err(error) if error.is_fault() => {
            Tasks::current().fail(cannot_open(&path, &error));
            Store::unusable()
        }
        Err(error) => return Err(cannot_open(&path, &error).into()),
    };
    info!("Controller {} listens on {address}, with its store in {path:?}", list.own_name);
    let peers = Peers::new(list, store, remoting, Duration::from_millis(settings.raft_election_timeout));
    let node = start::node(config, peers, brokers, SystemTime::now(), import, election_log).await?;
    tasks::spawn(
        Port::new(Arc::clone(&node), tls, authorizer).serve(TcpListener::from_std(listener)?, address.port()),
    );
    tasks::spawn(status::log_elections_of_others(Arc::clone(&node)));
    tasks::spawn(status::troubles::copy_the_leaders(Arc::clone(&node)));
    Ok((node, address))
}

/// Makes the store of a stopped node the only voter of a new group. Gives the broker groups in it.
pub(crate) async fn recover(settings: &Settings) -> Result<Groups, Failure> {
    let list = PeerList::new(settings)?;
    let path = locate_store(settings, &list)?;
    if !path.exists() {
        return Err(format!("there is no store {}", path.display()).into());
    }
    let store = open_store(&path, &list).await.map_err(|error| cannot_open(&path, &error))?;
    // Beside a majority that still works, two leaders would issue the same epochs.
    let remoting = Remoting::new(net::client_tls(settings)?, None);
    for (name, address) in list.addresses.iter().filter(|(name, _)| **name != list.own_name) {
        let ask = || remoting.call(address, Request::new(GET_CONTROLLER_STATUS), raft::CALL_TIME);
        if let Probe::Answered(_) = net::probe(ask).await {
            return Err(format!(
                "Controller {name} still runs at {address}. If its group has a leader, start this node with an empty \
                 directory instead. If not, stop every node first"
            )
            .into());
        }
    }
    let recovered =
        Tasks::on_tokio().spawn(async move { raft::recovery::recover(store, &list).await }).await?;
    Ok(recovered.map_err(|error| format!("cannot recover from {}: {error}", path.display()))?.groups)
}

fn locate_store(settings: &Settings, list: &PeerList) -> Result<PathBuf, String> {
    let in_home = match settings.controller_type {
        ControllerType::DLedger => "DLedgerController",
        ControllerType::JRaft => "jRaftController",
    };
    let by_default = || std::env::home_dir().unwrap_or_default().join(in_home);
    let directory = settings.controller_store_path.clone().unwrap_or_else(by_default);
    StoreFile::locate(&directory, list)
        .map_err(|error| format!("controllerStorePath {}: {error}", directory.display()))
}

async fn open_store(path: &Path, list: &PeerList) -> Result<Store, StoreError> {
    let (file, rows) = StoreFile::open(path)?;
    Store::open(rows, Box::new(file), list).await
}

fn cannot_open(path: &Path, error: &StoreError) -> String {
    format!("cannot open the store {}: {error}", path.display())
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

//! Opening the files and the ports, and starting the threads.

use std::error::Error;
use std::net::TcpListener;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use crossbeam_channel::{bounded, unbounded};

use super::background::{expiry, watcher, writer};
use super::budget::{MemoryBudget, Room, Seats};
use super::events::EventLog;
use super::files::FollowedFiles;
use super::held_drains::HeldDrains;
use super::lifecycle::{Lifecycle, PortOpened};
use super::mailbox::{Mailbox, MailboxReceiver};
use super::metrics::Metrics;
use super::name_server::NameServer;
use super::outgoing::OutgoingCalls;
use super::peer_state::Peers;
use super::peers::{self, RouteFile};
use super::pool::{self, Pool};
use super::prober::Prober;
use super::requests::REQUESTS;
use super::running::Server;
use super::shared_bodies::SharedBodies;
use super::threads::Threads;
use super::workers::{Acceptor, Worker};
use super::{files, http};
use crate::config::{Config, LiveConfig, Settings};
use crate::kv::KvStore;
use crate::net::{Authorizer, TlsAcceptor};
use crate::routes::Registry;

/// Why a server did not start, in one line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

impl Server {
    /// Opens the files, takes the routes of `warmStartPeers` or of its last run, and opens the ports.
    /// The server answers from the moment that this returns.
    pub fn start(config: Config) -> Result<Self, StartError> {
        start(config).map_err(|cause| StartError(cause.to_string()))
    }
}

fn start(config: Config) -> Result<Server, Box<dyn Error>> {
    let mut settings = config.settings().clone();
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let mut worker_count = if settings.worker_threads == 0 { cores } else { settings.worker_threads };
    if settings.controller_only {
        // HTTP shows its tables, which stay empty.
        (settings.kv_config_path, worker_count) = (PathBuf::new(), 0);
    }

    // Files and settings are checked before the warm start, which takes time. The port opens after it.
    let http_listener = http::listen(&settings)?;
    let http_address = http_listener.as_ref().map(TcpListener::local_addr).transpose()?;
    let (config, events) = (Arc::new(LiveConfig::new(config)), Arc::new(EventLog::default()));
    let (held_drains, (files, followed)) = (HeldDrains::open(&config)?, FollowedFiles::open(&settings)?);
    let (outgoing, kv) =
        (OutgoingCalls::new(&settings)?, KvStore::open(&settings.kv_config_path, settings.max_kv_bytes)?);
    let tls = Arc::new(TlsAcceptor::new(&settings)?);
    let authorizer = Arc::new(Authorizer::new(files.access_keys.clone()));
    #[cfg(feature = "controller")]
    let controller = {
        let events = Arc::clone(&events);
        let log = Box::new(move |line| events.record(super::events::ServerEvent::Election(line)));
        crate::controller::Controller::start_if_enabled(&config, &tls, &authorizer, log)
            .map_err(|cause| format!("cannot start the Controller: {cause}"))?
    };

    let (workers, mailboxes): (Vec<_>, Vec<_>) =
        (0..worker_count).map(|_| Mailbox::open()).collect::<Result<_, _>>()?;
    let (mut acceptor, acceptor_waker) = Acceptor::new()?;
    let wakers = workers.iter().map(|worker| worker.waker.clone()).chain([acceptor_waker.into()]);
    let mut threads = Threads::new(Arc::new(Lifecycle::new(wakers.collect())));
    let (mut registry, budget) = (Registry::new(settings.route_engine), MemoryBudget::new(worker_count));
    let (writes, registrations, watches, wakes) = (unbounded(), unbounded(), unbounded(), bounded(1));
    let server = Arc::new(NameServer {
        config,
        lifecycle: Arc::clone(&threads.lifecycle),
        tls,
        authorizer,
        files,
        routes: registry.reader(),
        leases: Arc::clone(registry.leases()),
        drains: registry.drains().clone(),
        held_drains,
        kv,
        peers: Peers::new(),
        bodies: SharedBodies::new(budget.buffers(Room::Clients, false)),
        budget,
        seats: Seats::new(worker_count),
        held_back: Default::default(),
        metrics: Metrics::new(worker_count, REQUESTS.rows.len()),
        events,
        history: Default::default(),
        excesses: Default::default(),
        #[cfg(feature = "controller")]
        controller: controller.as_ref().map(|controller| Arc::clone(&controller.monitor)),
        workers,
        runtime: threads.spawn_runtime()?,
        pool: Pool::new(cores),
        outgoing,
        prober: Prober::new(&settings),
        writes: writes.0,
        registrations: registrations.0,
        watches: watches.0,
        watcher_wakes: wakes.0,
    });
    if !followed.is_empty() || server.tls.has_files() {
        let (tls, lifecycle) = (Arc::clone(&server.tls), Arc::clone(&server.lifecycle));
        server.spawn(pool::blocking(move || files::follow(followed, &tls, &lifecycle)));
    }
    http_listener.into_iter().for_each(|listener| server.spawn(http::serve(listener, Arc::clone(&server))));

    let open = |has_whole_copy| {
        let has_copy = !server.routes.view().groups().is_empty();
        server.lifecycle.opened.get_or_init(|| PortOpened { at: Instant::now(), has_copy, has_whole_copy });
    };
    let (address, last_save) = match () {
        #[cfg(feature = "controller")]
        () if settings.controller_only => {
            open(false);
            (controller.as_ref().expect("the setting starts it").address, None)
        }
        () => {
            spawn_workers(mailboxes, &mut threads, &server)?;
            for name in server.held_drains.names() {
                tracing::info!("{name:?} is still drained, until addWritePerm");
                registry.drains().hold(&name);
            }
            registry.set_address_map(server.files.address_map.load_full());
            registry.publish();
            let changes = registry.changes().clone();
            threads.spawn("watcher", &server, move |server| {
                watcher::run(&watches.1, &wakes.1, &changes, server)
            })?;
            threads.spawn("writer", &server, move |server| {
                writer::run(registry, &writes.1, &registrations.1, server);
            })?;
            server.spawn(expiry::run(Arc::clone(&server)));
            let file = RouteFile::of(&settings);
            let has_whole_copy = warm_start(&server, file.clone())?;
            let address = acceptor.listen(&server)?;
            let last_save = file.map(|file| file.keep(&server));
            open(has_whole_copy);
            threads.spawn("acceptor", &server, |server| acceptor.run(server))?;
            (address, last_save)
        }
    };
    warn_of_doubtful_settings(&settings);
    Ok(Server {
        address,
        http_address,
        name_server: server,
        _last_save: last_save,
        threads,
        #[cfg(feature = "controller")]
        _controller: controller,
    })
}

/// Says whether a ready peer gave all its routes.
fn warm_start(server: &Arc<NameServer>, file: Option<RouteFile>) -> Result<bool, Box<dyn Error>> {
    let (peers, (done, outcome), shared) =
        (peers::listed(&server.config.current())?, bounded(1), Arc::clone(server));
    server.spawn(async move { _ = done.send(peers::start(peers, &shared, file.as_ref()).await) });
    outcome.recv().map_err(|_| server.lifecycle.failure().unwrap_or("the warm start has failed").into())
}

fn spawn_workers(
    mailboxes: Vec<MailboxReceiver>,
    threads: &mut Threads,
    server: &Arc<NameServer>,
) -> Result<(), String> {
    let pins = server.config.current().pin_worker_threads.then(core_affinity::get_core_ids).flatten();
    for (index, MailboxReceiver { poll, messages }) in mailboxes.into_iter().enumerate() {
        let core = pins.iter().flatten().copied().cycle().nth(index);
        threads.spawn(&format!("worker-{index}"), server, move |server| {
            core.map(core_affinity::set_for_current);
            Worker::new(server, index, poll).run(&messages);
        })?;
    }
    Ok(())
}

fn warn_of_doubtful_settings(settings: &Settings) {
    if settings.names_controllers() && !settings.runs_controller() {
        tracing::warn!(
            "the settings name Controllers, but none runs here: set enableControllerInNamesrv=true, or use mqcontroller"
        );
    }
    if settings.metrics_exporter_type.is_some() && settings.http_address().is_none() {
        tracing::warn!(
            "metricsExporterType counts only as PROM under mqcontroller: set httpListenAddress for metrics"
        );
    }
}

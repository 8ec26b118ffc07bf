//! Opening the files and the ports, and giving each thread what it uses.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use super::budgets::Budgets;
use super::client_report::ClientReportCollector;
use super::group_problems::GroupProblems;
use super::held_back::HeldBackTimes;
use super::held_drains::HeldDrains;
use super::http::{self, HttpContext};
use super::journal::Journal;
use super::lifecycle::{Lifecycle, PortOpened};
use super::lookup::LookupTables;
use super::mailbox::{Mailbox, MailboxReceiver, Mailboxes};
use super::metrics::Metrics;
use super::requests::REQUESTS;
use super::running::Server;
use super::tasks::context::{DecoderContext, DiskContext, QueryContext, WriterContext};
use super::tasks::files::FollowedFiles;
use super::tasks::outgoing::OutgoingCalls;
use super::tasks::watcher::Watcher;
use super::tasks::writer::Writer;
use super::tasks::{CachedBody, TopicListCache, job, run_disk_jobs, run_jobs};
use super::threads::Threads;
use super::warm_start::WarmStart;
use super::workers::{Acceptor, BufferAges, LargeFrameAdmission, Worker, WorkerServices};
use crate::config::{Config, LiveConfig, Settings};
#[cfg(feature = "controller")]
use crate::controller::Controller;
use crate::kv::KvStore;
use crate::net::{Authorizer, TlsAcceptor};
use crate::routes::{Origin, Registry};

/// More would only wait for the one writer.
const MAX_DECODERS: usize = 4;

/// Why a server did not start, in one line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

impl Server {
    /// Opens the files, copies the routes of `warmStartPeers` if there are any, and opens the ports.
    /// The server answers from the moment that this returns.
    pub fn start(config: Config) -> Result<Self, StartError> {
        start(config).map_err(|cause| StartError(cause.to_string()))
    }
}

fn start(config: Config) -> Result<Server, Box<dyn Error>> {
    let mut settings = config.settings().clone();
    if settings.controller_only {
        // The name server's files and peers are none of its business.
        (settings.kv_config_path, settings.warm_start_peers) = (PathBuf::new(), None);
    }
    let config = Arc::new(LiveConfig::new(config));
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let cores = if settings.controller_only { 1 } else { cores };
    let worker_count = if settings.worker_threads == 0 { cores } else { settings.worker_threads };

    // Files and settings are checked before the warm start, which takes time. The port opens after it.
    let http_listener = http::listen(&settings)?;
    let (mailboxes, receivers): (Vec<_>, Vec<_>) =
        (0..worker_count).map(|_| Mailbox::open()).collect::<Result<_, _>>()?;
    let mut registry = Registry::new(settings.route_engine);
    let mut held_drains = HeldDrains::open(&settings)?;
    let files = FollowedFiles::open(&settings)?;
    let authorizer = Arc::new(Authorizer::new(files.access_keys.clone()));
    let outgoing = OutgoingCalls::new(&settings)?;
    let kv = Arc::new(KvStore::open(&settings.kv_config_path, settings.max_kv_bytes)?);
    let (tls, journal) = (Arc::new(TlsAcceptor::new(&settings)?), Arc::new(Journal::default()));
    #[cfg(feature = "controller")]
    let controller = Controller::start_if_enabled(&config, &tls, &authorizer, journal.election_log())
        .map_err(|cause| format!("cannot start the Controller: {cause}"))?;

    let (mailboxes, budgets, held_back) =
        (Mailboxes::from(mailboxes), Budgets::default(), HeldBackTimes::default());
    let (tasks, queues) = job::channels();
    let metrics = Arc::new(Metrics::new(worker_count, REQUESTS.rows.len()));
    let tables = LookupTables { routes: registry.reader(), kv: kv.clone() };
    let (leases, drains) = (registry.leases().clone(), registry.drains().clone());
    let changes = registry.changes().clone();
    let (drain_changes, problems) = (held_drains.changes.clone(), Arc::new(GroupProblems::default()));
    let (mut acceptor, acceptor_waker) = Acceptor::new()?;
    let wakers = mailboxes.iter().map(|mailbox| mailbox.waker.clone()).chain([acceptor_waker.into()]);
    let mut threads = Threads::new(Arc::new(Lifecycle::new(wakers.collect())));

    let services = Arc::new(WorkerServices {
        config: config.clone(),
        lifecycle: threads.lifecycle.clone(),
        tls: tls.clone(),
        authorizer: authorizer.clone(),
        tables: tables.clone(),
        leases: leases.clone(),
        tasks: tasks.clone(),
        mailboxes: mailboxes.clone(),
        budgets: budgets.clone(),
        buffer_ages: BufferAges::new(worker_count, threads.lifecycle.started),
        admission: LargeFrameAdmission::default(),
        held_back: held_back.clone(),
        metrics: metrics.clone(),
    });
    let pins = settings.pin_worker_threads.then(core_affinity::get_core_ids).flatten().unwrap_or_default();
    for (index, MailboxReceiver { poll, messages }) in receivers.into_iter().enumerate() {
        let (services, core) = (services.clone(), pins.iter().copied().cycle().nth(index));
        threads.spawn(&format!("worker-{index}"), move |_| {
            core.map(core_affinity::set_for_current);
            Worker::new(&services, index, poll).run(&messages);
        })?;
    }

    let decoders =
        (0..cores.min(MAX_DECODERS)).map(|index| (format!("decoder-{index}"), queues.decodes.clone()));
    for (name, jobs) in decoders.chain([("inflater".to_owned(), queues.inflations.clone())]) {
        let (tasks, lifecycle) = (tasks.clone(), threads.lifecycle.clone());
        let context = DecoderContext { config: config.clone(), leases: leases.clone(), lifecycle };
        threads.spawn(&name, move |lifecycle| run_jobs(context, &jobs, &tasks, lifecycle))?;
    }
    let clients = ClientReportCollector {
        mailboxes: mailboxes.clone(),
        routes: tables.routes.clone(),
        authorizer: authorizer.clone(),
    };
    for (name, jobs) in [("queries", queues.queries), ("lists", queues.lists)] {
        let tasks = tasks.clone();
        let context = QueryContext {
            routes: tables.routes.clone(),
            config: config.clone(),
            kv: kv.clone(),
            topic_lists: TopicListCache::default(),
            cluster_info: BTreeMap::new(),
            budget: budgets.buffered_bytes.clone(),
            clients: clients.clone(),
            leases: leases.clone(),
            drains: drains.clone(),
            drain_changes: drain_changes.clone(),
            problems: problems.clone(),
            lifecycle: threads.lifecycle.clone(),
        };
        threads.spawn(name, move |lifecycle| run_jobs(context, &jobs, &tasks, lifecycle))?;
    }
    let watcher =
        Watcher { config: config.clone(), tables: tables.clone(), changes, mailboxes: mailboxes.clone() };
    threads.spawn("watcher", move |lifecycle| watcher.run(&queues.watches, &queues.changes, lifecycle))?;
    let (name_servers, address_map) = (files.name_servers.clone(), files.address_map.clone());
    threads.spawn("files", move |lifecycle| files.follow(&tls, lifecycle))?;
    threads.spawn("outgoing", |lifecycle| outgoing.run(queues.calls, lifecycle))?;

    let http_address = http_listener.as_ref().map(TcpListener::local_addr).transpose()?;
    if let Some(listener) = http_listener {
        let context = HttpContext {
            config: config.clone(),
            lifecycle: threads.lifecycle.clone(),
            tables,
            leases,
            name_servers,
            clients,
            authorizer,
            drains,
            drain_changes,
            problems: problems.clone(),
            tasks: tasks.clone(),
            budgets: budgets.clone(),
            metrics: metrics.clone(),
            journal: journal.clone(),
            #[cfg(feature = "controller")]
            controller: controller.as_ref().map(|controller| Arc::clone(&controller.monitor)),
        };
        threads.spawn("http", |_| http::run(listener, context))?;
    }

    // HTTP answers meanwhile.
    let mut warm_start = WarmStart::read_peers(&settings, &mut threads)?;
    warm_start.adopt_drains(&mut held_drains, &settings);
    for name in held_drains.names() {
        tracing::info!("{name:?} is still drained, until addWritePerm");
        registry.drains().hold(&name);
    }
    warm_start.adopt_losses(&problems);
    let has_whole_copy =
        warm_start.apply(&mut registry, &kv, &journal, &settings, threads.lifecycle.uptime());
    registry.set_address_map(address_map.load_full());
    registry.publish();
    let has_copy = !registry.reader().view().groups().is_empty();

    let (context, disk_tasks) =
        (DiskContext { config: config.clone(), kv: kv.clone(), held_drains }, tasks.clone());
    threads.spawn("disk", move |lifecycle| run_disk_jobs(context, &queues.disk, &disk_tasks, lifecycle))?;
    let (origin, order_topics) = (Origin::default(), CachedBody::new(&budgets.buffered_bytes));
    let context = WriterContext {
        registry,
        origin,
        config: config.clone(),
        kv,
        order_topics,
        journal,
        problems,
        metrics,
    };
    let writer = Writer { context, tasks, mailboxes, held_back, address_map, peer_news: warm_start.news };
    threads.spawn("writer", move |lifecycle| writer.run(&queues.writes, &queues.registrations, lifecycle))?;

    let address = match () {
        #[cfg(feature = "controller")]
        () if settings.controller_only => controller.as_ref().expect("the setting starts it").address,
        () => acceptor.listen(&settings)?,
    };
    threads.lifecycle.opened.get_or_init(|| PortOpened { at: Instant::now(), has_copy, has_whole_copy });
    threads.spawn("acceptor", move |_| acceptor.run(&services))?;
    warn_of_doubtful_settings(&settings, address);
    Ok(Server {
        address,
        http_address,
        config,
        threads,
        #[cfg(feature = "controller")]
        _controller: controller,
    })
}

fn warn_of_doubtful_settings(settings: &Settings, address: SocketAddr) {
    let is_open = settings.broker_allow_list.is_open() || settings.admin_allow_list.is_open();
    let needs_credentials = settings.credentials_file.is_some() && settings.enforce_credentials;
    if is_open && !needs_credentials && !address.ip().to_canonical().is_loopback() {
        tracing::warn!(
            "anyone who reaches {address} can change routes: set brokerAllowList and adminAllowList, or credentialsFile"
        );
    }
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

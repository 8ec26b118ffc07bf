//! Opening the files and the ports, and giving each thread what it uses.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::thread;

use super::budgets::Budgets;
use super::client_report::ClientReporter;
use super::held_back::HeldBackTimes;
use super::held_drains::HeldDrains;
use super::http::{HttpContext, HttpPort};
use super::journal::Journal;
use super::lifecycle::Lifecycle;
use super::lookup::RouteSource;
use super::mailbox::{Mailbox, MailboxReceiver, Mailboxes};
use super::metrics::Metrics;
use super::requests::REQUESTS;
use super::tasks::context::{DecoderContext, DiskContext, QueryContext, WriterContext};
use super::tasks::files::FollowedFiles;
use super::tasks::outgoing::OutgoingCalls;
use super::tasks::watcher::Watcher;
use super::tasks::writer::Writer;
use super::tasks::{CachedBody, TopicListCache, disk, job, run_jobs};
use super::threads::Threads;
use super::warm_start;
use super::workers::{Acceptor, Admission, BufferAges, Worker, WorkerServices};
use crate::config::{Config, LiveConfig};
#[cfg(feature = "controller")]
use crate::controller::Controller;
use crate::kv::KvStore;
use crate::net::{Authorizer, TlsAcceptor, listen};
use crate::routes::{Origin, Registry};

/// More would only wait for the one writer.
const MAX_DECODERS: usize = 4;

pub struct RunningServer {
    pub address: SocketAddr,
    pub http_address: Option<SocketAddr>,
    pub config: Arc<LiveConfig>,
    pub threads: Threads,
    #[cfg(feature = "controller")]
    _controller: Option<Controller>,
}

pub fn start(config: Config) -> Result<RunningServer, Box<dyn Error>> {
    let settings = config.settings().clone();
    let config = Arc::new(LiveConfig::new(config));
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let worker_count = if settings.worker_threads == 0 { cores } else { settings.worker_threads };

    // Files and settings are checked before the warm start, which takes time. The port opens after it.
    let http = HttpPort::open(&settings)?;
    let (mailboxes, receivers): (Vec<_>, Vec<_>) =
        (0..worker_count).map(|_| Mailbox::open()).collect::<Result<_, _>>()?;
    let mut registry = Registry::new(settings.route_engine);
    let held_drains = HeldDrains::open(&settings)?;
    for name in &held_drains.names {
        tracing::info!("{name:?} is still drained, until addWritePerm");
        registry.drains().hold(name);
    }
    let files = FollowedFiles::open(&settings)?;
    let authorizer = Arc::new(Authorizer::new(files.access_keys.clone()));
    let outgoing = OutgoingCalls::new(&settings)?;
    let kv = Arc::new(KvStore::open(&settings.kv_config_path, settings.max_kv_bytes)?);
    let (tls, journal) = (Arc::new(TlsAcceptor::new(&settings)?), Arc::new(Journal::default()));
    #[cfg(feature = "controller")]
    let controller = Controller::start_if_enabled(&config, &tls, &authorizer, journal.election_log())
        .map_err(|cause| format!("cannot start the Controller: {cause}"))?;
    let warm_start = warm_start::run(&settings, &mut registry, &kv, &journal)?;
    registry.set_address_map(files.address_map.load_full());
    registry.publish();
    let ports = [&settings.listen_port].into_iter().chain(&settings.extra_listen_ports.0);
    let listeners = ports.map(|&port| listen(port, &settings)).collect::<Result<Vec<_>, _>>()?;
    let address = listeners[0].1;

    let (mailboxes, budgets, held_back) =
        (Mailboxes::from(mailboxes), Budgets::default(), HeldBackTimes::default());
    let (tasks, queues) = job::channels();
    let metrics = Arc::new(Metrics::new(worker_count, REQUESTS.rows.len()));
    let source = RouteSource { routes: registry.reader(), kv: kv.clone() };
    let (leases, drains) = (registry.leases().clone(), registry.drains().clone());
    let changes = registry.changes().clone();
    let (acceptor, acceptor_waker) = Acceptor::new(listeners)?;
    let wakers = mailboxes.iter().map(|mailbox| mailbox.waker.clone()).chain([acceptor_waker.into()]);
    let mut threads = Threads::new(Arc::new(Lifecycle::new(wakers.collect())));

    let services = Arc::new(WorkerServices {
        config: config.clone(),
        lifecycle: threads.lifecycle.clone(),
        tls: tls.clone(),
        authorizer: authorizer.clone(),
        source: source.clone(),
        leases: leases.clone(),
        tasks: tasks.clone(),
        mailboxes: mailboxes.clone(),
        budgets: budgets.clone(),
        buffer_ages: BufferAges::new(worker_count, threads.lifecycle.started),
        admission: Admission::default(),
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
    threads.spawn("acceptor", move |_| acceptor.run(&services))?;

    let decoders =
        (0..cores.min(MAX_DECODERS)).map(|index| (format!("decoder-{index}"), queues.decodes.clone()));
    for (name, jobs) in decoders.chain([("inflater".to_owned(), queues.inflations.clone())]) {
        let context = DecoderContext { config: config.clone(), leases: leases.clone() };
        let tasks = tasks.clone();
        threads.spawn(&name, move |lifecycle| run_jobs(context, &jobs, &tasks, lifecycle))?;
    }
    let context = WriterContext {
        registry,
        origin: Origin::default(),
        config: config.clone(),
        kv: kv.clone(),
        order_topics: CachedBody::new(&budgets.buffered_bytes),
        journal: journal.clone(),
        metrics: metrics.clone(),
    };
    let writer = Writer::new(context, tasks.clone(), mailboxes.clone(), held_back, files.address_map.clone());
    threads.spawn("writer", move |lifecycle| writer.run(&queues.writes, &queues.registrations, lifecycle))?;
    let clients = ClientReporter {
        mailboxes: mailboxes.clone(),
        routes: source.routes.clone(),
        authorizer: authorizer.clone(),
    };
    for (name, jobs) in [("queries", queues.queries), ("lists", queues.lists)] {
        let (topic_lists, tasks) = (TopicListCache::new(budgets.buffered_bytes.clone()), tasks.clone());
        let context = QueryContext {
            routes: source.routes.clone(),
            config: config.clone(),
            kv: kv.clone(),
            topic_lists,
            cluster_info: BTreeMap::new(),
            budget: budgets.buffered_bytes.clone(),
            clients: clients.clone(),
        };
        threads.spawn(name, move |lifecycle| run_jobs(context, &jobs, &tasks, lifecycle))?;
    }
    let watcher = Watcher { config: config.clone(), source: source.clone(), changes, mailboxes };
    threads.spawn("watcher", move |lifecycle| watcher.run(&queues.watches, &queues.changes, lifecycle))?;
    let (context, disk_tasks) = (DiskContext { config: config.clone(), kv, held_drains }, tasks.clone());
    threads.spawn("disk", move |lifecycle| disk::run(context, &queues.disk, &disk_tasks, lifecycle))?;
    let name_servers = files.name_servers.clone();
    threads.spawn("files", move |lifecycle| files.follow(&tls, lifecycle))?;
    threads.spawn("outgoing", |lifecycle| outgoing.run(queues.calls, lifecycle))?;

    let http_address = http.as_ref().map(|http| http.address);
    if let Some(http) = http {
        let context = HttpContext {
            config: config.clone(),
            lifecycle: threads.lifecycle.clone(),
            warm_start,
            source,
            leases,
            name_servers,
            clients,
            authorizer,
            drains,
            tasks,
            budgets,
            metrics,
            journal,
            #[cfg(feature = "controller")]
            controller: controller.as_ref().map(|controller| Arc::clone(&controller.monitor)),
        };
        threads.spawn("http", |_| http.run(context))?;
    }
    let is_open = settings.broker_allow_list.is_open() || settings.admin_allow_list.is_open();
    let needs_credentials = settings.credentials_file.is_some() && settings.enforce_credentials;
    if is_open && !needs_credentials && !address.ip().to_canonical().is_loopback() {
        tracing::warn!(
            "anyone who reaches {address} can change routes: set brokerAllowList and adminAllowList, or credentialsFile"
        );
    }
    Ok(RunningServer {
        address,
        http_address,
        config,
        threads,
        #[cfg(feature = "controller")]
        _controller: controller,
    })
}

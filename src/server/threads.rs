//! Wiring the threads together, and ending them together.

use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::back::{self, Dialer, Writer};
use super::budget::Budget;
use super::front::{Acceptor, Worker};
use super::held_drains::HeldDrains;
use super::hoards::Hoards;
use super::job::{Mailbox, Queues};
use super::journal::Journal;
use super::meters::Meters;
use super::shared::{Halt, Shared};
use super::{StartError, warm_start};
use crate::config::{Config, LiveConfig};
#[cfg(feature = "controller")]
use crate::controller::Controller;
use crate::kv::KvStore;
use crate::net::{TlsAcceptor, listen};
use crate::routes::Registry;

/// More would only wait for the one writer.
const MAX_DECODERS: usize = 4;

pub struct Threads {
    shared: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
    #[cfg(feature = "controller")]
    _controller: Option<Controller>,
}

impl Threads {
    pub fn start(config: Config) -> Result<(Self, SocketAddr), StartError> {
        let settings = config.settings().clone();
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let worker_count = if settings.worker_threads == 0 { cores } else { settings.worker_threads };
        let loops: Result<Vec<_>, _> = (0..worker_count).map(|_| Mailbox::open()).collect();
        let (mailboxes, event_loops): (Vec<_>, Vec<_>) = loops.map_err(StartError::of)?.into_iter().unzip();
        let (queues, inboxes) = Queues::open();
        let mut registry = Registry::new(settings.route_engine);
        let held_drains = HeldDrains::open(&settings).map_err(StartError)?;
        for name in &held_drains.names {
            tracing::info!("{name:?} is still drained, until addWritePerm");
            registry.drains().hold(name);
        }
        let dialer = Dialer::new(&settings).map_err(StartError::of)?;
        let kv = KvStore::open(&settings.kv_config_path, settings.max_kv_bytes).map_err(StartError::of)?;
        let (tls, journal) =
            (Arc::new(TlsAcceptor::new(&settings).map_err(StartError::of)?), Journal::default());
        let config = Arc::new(LiveConfig::new(config));
        #[cfg(feature = "controller")]
        let controller = Controller::start_if_enabled(&config, &tls)
            .map_err(|cause| StartError(format!("cannot start the Controller: {cause}")))?;
        let warmth = warm_start::run(&settings, &mut registry, &kv, &journal)?;
        let (listener, address) = listen(settings.listen_port, &settings).map_err(StartError)?;
        let (acceptor, acceptor_waker) =
            Acceptor::new(mio::net::TcpListener::from_std(listener)).map_err(StartError::of)?;

        let shared = Arc::new(Shared {
            kv,
            tls,
            config,
            #[cfg(feature = "controller")]
            controller: controller.as_ref().map(|controller| Arc::clone(&controller.monitor)),
            routes: registry.reader(),
            leases: Arc::clone(registry.leases()),
            drains: registry.drains().clone(),
            queues,
            mailboxes,
            connections: Budget::default(),
            buffered_bytes: Budget::default(),
            hoards: Hoards::new(worker_count),
            queued_bytes: Budget::default(),
            watches: Budget::default(),
            meters: Meters::new(worker_count),
            journal,
            warmth,
            started: Instant::now(),
            draining: AtomicBool::new(false),
            halt: Halt::new(acceptor_waker),
        });
        let mut threads = Self {
            shared,
            handles: Vec::new(),
            #[cfg(feature = "controller")]
            _controller: controller,
        };

        let pins =
            settings.pin_worker_threads.then(core_affinity::get_core_ids).flatten().unwrap_or_default();
        for (index, event_loop) in event_loops.into_iter().enumerate() {
            let core = pins.iter().copied().cycle().nth(index);
            threads.spawn(&format!("worker-{index}"), move |shared| {
                core.map(core_affinity::set_for_current);
                Worker::new(shared, index, event_loop).run();
            })?;
        }
        threads.spawn("acceptor", |shared| acceptor.run(shared))?;
        for index in 0..cores.min(MAX_DECODERS) {
            let uploads = inboxes.uploads.clone();
            threads.spawn(&format!("decoder-{index}"), move |shared| back::run_decoder(shared, &uploads))?;
        }
        threads.spawn("writer", |shared| {
            Writer::new(shared, registry, inboxes.changes, inboxes.registrations).run()
        })?;
        threads.spawn("reporter", move |shared| back::run_reporter(shared, &inboxes.reports))?;
        threads.spawn("lister", move |shared| back::run_reporter(shared, &inboxes.lists))?;
        threads.spawn("watcher", move |shared| back::run_watcher(shared, &inboxes.watches, &inboxes.news))?;
        threads.spawn("keeper", move |shared| back::run_keeper(shared, &inboxes.saves, held_drains))?;
        threads.spawn("dialer", |_| dialer.run(inboxes.calls))?;
        Ok((threads, address))
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub fn spawn(
        &mut self,
        name: &str,
        duty: impl FnOnce(&Shared) + Send + 'static,
    ) -> Result<(), StartError> {
        let shared = HaltOnExit(Arc::clone(&self.shared));
        let handle = thread::Builder::new().name(name.to_owned()).spawn(move || duty(&shared.0));
        self.handles
            .push(handle.map_err(|error| StartError(format!("cannot start the {name} thread: {error}")))?);
        Ok(())
    }
}

/// If one thread dies, all stop: a server without its writer would hand out stale routes for ever.
struct HaltOnExit(Arc<Shared>);

impl Drop for HaltOnExit {
    fn drop(&mut self) {
        self.0.halt();
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.shared.halt();
        for handle in self.handles.drain(..) {
            // A panic was reported where it happened.
            let _ = handle.join();
        }
    }
}

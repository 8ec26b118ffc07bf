//! The one thread that changes routes. It applies a batch, publishes once, and only then replies.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use crossbeam_channel::{Receiver, Select};

use super::context::WriterContext;
use super::job::{Job, JobStep, TaskSenders};
use super::memory_trim::MemoryTrimmer;
use super::route_events;
use super::runner::lower_priority;
use crate::routes::{AddressMap, Origin};
use crate::server::held_back::HeldBackTimes;
use crate::server::lifecycle::Lifecycle;
use crate::server::mailbox::{Mailboxes, Responder};
use crate::server::warm_start::PeerNews;
use crate::util::PauseDetector;

/// The pause between two steps of a sweep, which leaves the core to others.
const TIDY_INTERVAL: Duration = Duration::from_millis(2);

pub struct Writer {
    pub context: WriterContext,
    pub tasks: TaskSenders,
    pub mailboxes: Mailboxes,
    pub held_back: HeldBackTimes,
    pub address_map: Arc<ArcSwap<AddressMap>>,
    pub peer_news: Receiver<PeerNews>,
}

/// A job whose next step waits until its change is published.
type AppliedJob = (JobStep, Responder);

impl Writer {
    pub fn run(
        mut self,
        writes: &Receiver<Job<WriterContext>>,
        registrations: &Receiver<Job<WriterContext>>,
        lifecycle: &Lifecycle,
    ) {
        // Made once, so that an idle writer allocates nothing.
        let mut work = Select::new();
        work.recv(&lifecycle.stop_signal);
        work.recv(writes);
        work.recv(registrations);

        let routes = self.context.registry.reader();
        let mut announced = routes.view().generation();
        let mut last_scan = Instant::now();
        let (mut next_tidy, mut trimmer) = (None, MemoryTrimmer::default());
        let mut pauses = PauseDetector::new(last_scan);
        lower_priority();
        while !lifecycle.is_stopped() {
            let next_scan = last_scan
                + Duration::from_millis(self.context.config.current().scan_not_active_broker_interval);
            self.context.metrics.writer.progress.mark(lifecycle.uptime());
            let next_wake = next_tidy.unwrap_or_else(|| Instant::now() + PauseDetector::INTERVAL);
            let _ = work.ready_deadline(next_scan.min(next_wake));

            // Small changes go first and are published by themselves: a dead broker's routes should go at once.
            let now = Instant::now();
            let (uptime, pause) = (now - lifecycle.started, pauses.check(now));
            if !pause.is_zero() {
                self.context.registry.leases().excuse(uptime, |_| pause);
            }
            if now >= next_scan {
                last_scan = now;
                self.expire(uptime);
            }
            let address_map = self.address_map.load_full();
            if !Arc::ptr_eq(&address_map, &routes.view().address_map()) {
                self.context.registry.set_address_map(address_map);
            }
            self.peer_news.try_iter().for_each(|change| change(&mut self.context.registry));
            self.context.registry.expire_copy(lifecycle.uptime());
            let waiting = writes.try_iter().take(writes.len());
            let applied = waiting.map(|job| self.apply(job, lifecycle.uptime())).collect();
            self.publish(applied, now, &mut announced);
            if let Ok(job) = registrations.try_recv() {
                let began = Instant::now();
                let applied = self.apply(job, lifecycle.uptime());
                self.publish(vec![applied], began, &mut announced);
                trimmer.note_work(began);
            }
            trimmer.trim_if_due(now);
            next_tidy = match next_tidy {
                Some(due) if now >= due => self.context.registry.tidy().then(|| {
                    trimmer.note_work(now);
                    Instant::now() + TIDY_INTERVAL
                }),
                Some(due) => Some(due),
                None => Some(Instant::now() + TIDY_INTERVAL),
            };
        }
    }

    fn expire(&mut self, now: Duration) {
        let (registry, held_back) = (&mut self.context.registry, self.held_back.take());
        registry.leases().excuse(now, |connection| held_back.get(&connection).copied().unwrap_or_default());
        registry.expire(now);
    }

    fn apply(&mut self, Job { action, responder }: Job<WriterContext>, now: Duration) -> AppliedJob {
        let connection = &responder.connection;
        self.context.origin = Origin { connection: connection.id, closed: connection.is_closed(), now };
        (action(&mut self.context).unwrap_or_else(JobStep::Reply), responder)
    }

    /// `announced` is the generation of the routes that the watcher was last told of.
    fn publish(&mut self, jobs: Vec<AppliedJob>, began: Instant, announced: &mut u64) {
        self.context.registry.publish();
        let generation = self.context.registry.reader().view().generation();
        if std::mem::replace(announced, generation) != generation {
            self.context.metrics.writer.publications.record(began.elapsed());
            self.tasks.wake_watcher();
        }
        for (step, responder) in jobs {
            self.tasks.submit(step, responder);
        }
        for event in self.context.registry.take_events() {
            route_events::handle(event, &self.context, &self.tasks, &self.mailboxes);
        }
    }
}

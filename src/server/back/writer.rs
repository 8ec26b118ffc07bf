//! The one thread that changes routes. It applies a batch, publishes once, and only then replies.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select};

use super::announce::announce;
use super::housekeeping::{Trimmer, defer_to_workers};
use crate::config::Settings;
use crate::routes::{Accepted, Origin, PermEdit, Refusal, Registry};
use crate::server::job::{Decoded, Job, Ticket};
use crate::server::journal::{Kind, note};
use crate::server::meters::{Pulse, Refused};
use crate::server::reply::Reply;
use crate::server::request::{Change, Task, Upload};
use crate::server::shared::Shared;
use crate::util::throttled;
use crate::wire::body::{KvList, ORDER_TOPIC_NAMESPACE};

/// The pause between two steps of a sweep, which leaves the core to others.
const TIDY_INTERVAL: Duration = Duration::from_millis(2);

pub struct Writer<'a> {
    shared: &'a Shared,
    registry: Registry,
    changes: Receiver<Job<Change>>,
    registrations: Receiver<Job<Decoded>>,
    /// Replies that wait for the next publication.
    answers: Vec<(Ticket, Result<Reply, Reply>)>,
    /// Of the routes that the watcher was last told of.
    generation: u64,
}

impl<'a> Writer<'a> {
    pub fn new(
        shared: &'a Shared,
        registry: Registry,
        changes: Receiver<Job<Change>>,
        registrations: Receiver<Job<Decoded>>,
    ) -> Self {
        Self { shared, registry, changes, registrations, answers: Vec::new(), generation: 0 }
    }

    pub fn run(mut self) {
        // Made once, so that an idle writer's pulse allocates nothing.
        let (changes, registrations) = (self.changes.clone(), self.registrations.clone());
        let mut work = Select::new();
        work.recv(&self.shared.halt.signal);
        work.recv(&changes);
        work.recv(&registrations);

        let mut last_scan = Instant::now();
        let (mut next_tidy, mut trimmer) = (None, Trimmer::default());
        defer_to_workers();
        while !self.shared.halt.is_signalled() {
            let next_scan = last_scan
                + Duration::from_millis(self.shared.config.current().scan_not_active_broker_interval);
            self.shared.meters.writer.pulse.beat(self.shared.uptime());
            let next_duty = next_tidy.unwrap_or_else(|| Instant::now() + Pulse::INTERVAL);
            let _ = work.ready_deadline(next_scan.min(next_duty));

            // Small changes go first and are published by themselves: a dead broker's routes should go at once.
            let now = Instant::now();
            if now >= next_scan {
                last_scan = now;
                self.registry.expire(self.shared.uptime());
            }
            self.registry.expire_copy(self.shared.uptime());
            for _ in 0..self.changes.len() {
                let Ok(Job { task, ticket }) = self.changes.try_recv() else { break };
                let outcome = self.apply(task, &ticket);
                self.answers.push((ticket, outcome));
            }
            self.publish(now);
            if let Ok(job) = self.registrations.try_recv() {
                let began = Instant::now();
                self.register(job);
                self.publish(began);
                trimmer.note_work(began);
            }
            trimmer.trim_if_due(now);
            next_tidy = match next_tidy {
                Some(due) if now >= due => self.registry.tidy().then(|| {
                    trimmer.note_work(now);
                    Instant::now() + TIDY_INTERVAL
                }),
                Some(due) => Some(due),
                None => Some(Instant::now() + TIDY_INTERVAL),
            };
        }
    }

    fn apply(&mut self, change: Change, ticket: &Ticket) -> Result<Reply, Reply> {
        let peer = ticket.link.peer;
        match change {
            Change::Unregister { cluster, name, address } => {
                self.registry.unregister_from(self.origin(ticket), &cluster, &name, &address)
            }
            Change::Disconnect => self.registry.disconnect(ticket.link.id),
            Change::RegisterTopic { topic, entries } => {
                self.registry
                    .register_topic(&topic, &entries, &self.shared.config.current())
                    .inspect_err(|refusal| self.count(refusal))?;
                note!(
                    self.shared.journal,
                    INFO,
                    Kind::TopicRegistered,
                    "{peer} registered the topic {topic:?}"
                );
            }
            Change::DeleteTopic { topic, cluster } => {
                self.registry.delete_topic(&topic, cluster.as_deref());
                let scope = cluster.map(|cluster| format!(" from cluster {cluster:?}")).unwrap_or_default();
                note!(
                    self.shared.journal,
                    INFO,
                    Kind::TopicDeleted,
                    "{peer} deleted the topic {topic:?}{scope}"
                );
            }
            Change::EditPerm { name, edit } => {
                if edit == PermEdit::WipeWrite && self.shared.config.current().hold_wiped_write_perm {
                    self.registry.drains().hold(&name);
                }
                let count = self.registry.edit_perm(&name, edit);
                let (field, verb, kind) = match edit {
                    PermEdit::WipeWrite => ("wipeTopicCount", "wiped", Kind::Drained),
                    PermEdit::AddWrite => ("addTopicCount", "added", Kind::Undrained),
                };
                note!(
                    self.shared.journal,
                    INFO,
                    kind,
                    "{peer} {verb} the write permission of {name:?} on {count} topics"
                );
                return Ok(Reply::success().fields([(field, count.to_string())]));
            }
        }
        Ok(Reply::success())
    }

    fn register(&mut self, Job { task, ticket }: Job<Decoded>) {
        let settings = self.shared.config.current();
        let origin = self.origin(&ticket);
        let outcome = match task {
            Decoded::Parsed { broker, body, digest } => {
                self.registry.register(&broker, body, digest, origin, &settings)
            }
            Decoded::Repeat { mut upload, digest } => {
                let Some(accepted) = self.registry.repeat(&upload.broker, digest, origin, &settings) else {
                    upload.must_parse = true;
                    return self
                        .shared
                        .queues
                        .submit(Job { task: Task::Upload(Upload::Registration(upload)), ticket });
                };
                throttled!(DEBUG, "{:?} repeated its registration", upload.broker.address);
                Ok(accepted)
            }
        };
        let outcome =
            outcome.map(|accepted| self.welcome(accepted, &settings)).map_err(|refusal: Refusal| {
                throttled!(WARN, "refused a registration from {}: {refusal}", ticket.link.peer);
                self.count(&refusal);
                Reply::from(refusal).fields([])
            });
        self.answers.push((ticket, outcome));
    }

    fn origin(&self, ticket: &Ticket) -> Origin {
        Origin { connection: ticket.link.id, closed: ticket.link.is_closed(), now: self.shared.uptime() }
    }

    fn welcome(&self, accepted: Accepted, settings: &Settings) -> Reply {
        let fields = [("haServerAddr", accepted.master_ha_address), ("masterAddr", accepted.master_address)];
        let reply =
            Reply::success().fields(fields.into_iter().filter_map(|(name, value)| Some((name, value?))));
        match self.shared.kv.table().namespace(ORDER_TOPIC_NAMESPACE) {
            Some(table) if settings.return_order_topic_config_to_broker => reply.json(&KvList { table }),
            _ => reply,
        }
    }

    fn count(&self, refusal: &Refusal) {
        match refusal {
            Refusal::TooManyTopics => self.shared.meters.refuse(Refused::TopicLimit),
            Refusal::TooManyBrokers => self.shared.meters.refuse(Refused::BrokerLimit),
            Refusal::SingleTopic | Refusal::NameTooLong(_) => {}
        }
    }

    fn publish(&mut self, began: Instant) {
        self.registry.publish();
        let generation = self.shared.routes.view().generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.shared.meters.writer.publications.record(began.elapsed());
            self.shared.queues.tell_watcher();
        }
        for (ticket, outcome) in self.answers.drain(..) {
            ticket.complete(outcome);
        }
        for event in self.registry.take_events() {
            announce(event, self.shared);
        }
    }
}

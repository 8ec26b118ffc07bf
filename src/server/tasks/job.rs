//! How a request travels from a worker through the other threads.
//!
//! The queues need no bound of their own: a connection has at most two jobs in them, and their bytes are budgeted.

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::context::{DecoderContext, DiskContext, QueryContext, WriterContext};
use crate::net::reply::Reply;
use crate::routes::LowestIdNotice;
use crate::server::lookup::Lookup;
use crate::server::mailbox::{JobLane, ParkedWatch, Responder};

/// What happens to a request next, and on which thread.
pub enum JobStep {
    Reply(Reply),
    Decode(StepFn<DecoderContext>),
    /// Decoding a body that inflates far. One thread does that, so that no other registration waits for it.
    Inflate(StepFn<DecoderContext>),
    /// On the writer.
    Write(StepFn<WriterContext>),
    /// On the writer, after all [`JobStep::Write`]s that wait.
    Register(StepFn<WriterContext>),
    Query(JobLane, StepFn<QueryContext>),
    /// A query that may take long, on a thread where it holds up no broker's short one.
    List(JobLane, StepFn<QueryContext>),
    Disk(StepFn<DiskContext>),
    /// A look-up that missed under `clusterTest`.
    Forward(Box<Lookup<'static>>),
}

/// The code of a step. It gives the step after it, or a refusal.
pub type StepFn<Context> = Box<dyn FnOnce(&mut Context) -> Result<JobStep, Reply> + Send>;

impl JobStep {
    /// A query changes nothing, so it can be dropped or made to wait.
    pub fn is_query(&self) -> bool {
        matches!(self, Self::Query(..) | Self::List(..) | Self::Forward(_))
    }

    pub fn lane(&self) -> JobLane {
        match *self {
            Self::Query(lane, _) | Self::List(lane, _) => lane,
            Self::Forward(_) => JobLane::Overtaking,
            _ => JobLane::InOrder,
        }
    }
}

pub struct Job<Context> {
    pub action: StepFn<Context>,
    pub responder: Responder,
}

pub enum OutgoingCall {
    Notify(LowestIdNotice),
    Forward(Box<Lookup<'static>>, Responder),
}

/// Defines both ends of each queue from rows of `name: sender, receiver = channel;`.
macro_rules! queues {
    ($($name:ident: $Sender:ty, $Receiver:ty = $channel:expr;)+) => {
        /// The way to each thread. A send fails only when the server is stopping, and then nobody waits for the reply.
        #[derive(Clone)]
        pub struct TaskSenders { $($name: $Sender,)+ }

        pub struct TaskReceivers { $(pub $name: $Receiver,)+ }

        pub fn channels() -> (TaskSenders, TaskReceivers) {
            $(let $name = $channel;)+
            (TaskSenders { $($name: $name.0),+ }, TaskReceivers { $($name: $name.1),+ })
        }
    };
}

queues! {
    decodes:       Sender<Job<DecoderContext>>,   Receiver<Job<DecoderContext>>   = unbounded();
    inflations:    Sender<Job<DecoderContext>>,   Receiver<Job<DecoderContext>>   = unbounded();
    writes:        Sender<Job<WriterContext>>,    Receiver<Job<WriterContext>>    = unbounded();
    registrations: Sender<Job<WriterContext>>,    Receiver<Job<WriterContext>>    = bounded(0);
    queries:       Sender<Job<QueryContext>>,     Receiver<Job<QueryContext>>     = unbounded();
    lists:         Sender<Job<QueryContext>>,     Receiver<Job<QueryContext>>     = unbounded();
    disk:          Sender<Job<DiskContext>>,      Receiver<Job<DiskContext>>      = unbounded();
    calls:         UnboundedSender<OutgoingCall>, UnboundedReceiver<OutgoingCall> = unbounded_channel();
    watches:       Sender<ParkedWatch>,           Receiver<ParkedWatch>           = unbounded();
    changes:       Sender<()>,                    Receiver<()>                    = bounded(1);
}

impl TaskSenders {
    /// [`JobStep::Register`] blocks until the writer takes it, so only a decoder may give it. A parsed body can be far
    /// larger than the compressed one that was budgeted, and in this way each thread holds at most one.
    pub fn submit(&self, step: JobStep, responder: Responder) {
        match step {
            JobStep::Reply(reply) => responder.reply(reply),
            JobStep::Decode(action) => drop(self.decodes.send(Job { action, responder })),
            JobStep::Inflate(action) => {
                responder.note_inflation();
                drop(self.inflations.send(Job { action, responder }));
            }
            JobStep::Write(action) => drop(self.writes.send(Job { action, responder })),
            JobStep::Register(action) => drop(self.registrations.send(Job { action, responder })),
            JobStep::Query(_, action) => drop(self.queries.send(Job { action, responder })),
            JobStep::List(_, action) => drop(self.lists.send(Job { action, responder })),
            JobStep::Disk(action) => drop(self.disk.send(Job { action, responder })),
            JobStep::Forward(lookup) => drop(self.calls.send(OutgoingCall::Forward(lookup, responder))),
        }
    }

    pub fn notify_brokers(&self, notice: LowestIdNotice) {
        drop(self.calls.send(OutgoingCall::Notify(notice)));
    }

    pub fn park(&self, watch: ParkedWatch) {
        drop(self.watches.send(watch));
    }

    /// Call it after anything that may have changed the reply to a look-up.
    pub fn wake_watcher(&self) {
        let _ = self.changes.try_send(());
    }

    /// How many jobs wait, under the released label values of `waypost_queue_depth`.
    pub fn depths(&self) -> [(&'static str, usize); 4] {
        [
            ("decoder", self.decodes.len() + self.inflations.len()),
            ("keeper", self.disk.len()),
            ("reporter", self.queries.len() + self.lists.len()),
            ("writer", self.writes.len()),
        ]
    }
}

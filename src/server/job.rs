//! How work travels from a worker to a background thread, and its reply back.
//!
//! The queues need no bound of their own: a connection has at most two jobs in them, and their bytes are budgeted.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use mio::net::TcpStream;
use mio::{Poll, Token, Waker};
use tokio::sync::mpsc;

use super::budget::Charge;
use super::meters::Receipt;
use super::reply::Reply;
use super::request::{Change, Forward, RegistrationUpload, Report, Save, Task, Upload};
use super::watch::Watch;
use crate::net::Peer;
use crate::routes::{Broker, ConnectionId, LowestIdNotice};
use crate::wire::registration::{BodyDigest, RegistrationBody};

/// A parsed body may be far larger than the compressed one that was budgeted, so few may wait.
const PARSED_REGISTRATIONS: usize = 2;

/// What other threads know of a connection.
pub struct Link {
    pub id: ConnectionId,
    pub peer: Peer,
    pub token: Token,
    mailbox: Arc<Mailbox>,
    closed: AtomicBool,
}

impl Link {
    pub fn new(id: ConnectionId, peer: Peer, token: Token, mailbox: &Arc<Mailbox>) -> Self {
        Self { id, peer, token, mailbox: Arc::clone(mailbox), closed: AtomicBool::new(false) }
    }

    pub fn mark_closed(&self) {
        self.closed.store(true, Ordering::Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }
}

/// A connection runs one job of each lane at a time, in arrival order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// Writes, the close, and reads of what only an admin writes.
    Ordered,
    /// Questions about routes, which must not wait for a broker's own registration.
    Overtaking,
}

/// The right and the duty to answer one request.
pub struct Ticket {
    pub link: Arc<Link>,
    /// `None` if no reply is wanted.
    pub opaque: Option<i32>,
    /// `None` for a close, which is no request.
    pub receipt: Option<Receipt>,
    pub lane: Lane,
    pub charge: Charge,
}

impl Ticket {
    pub fn complete(self, outcome: Result<Reply, Reply>) {
        let mailbox = Arc::clone(&self.link.mailbox);
        mailbox.send(Mail::Done(self, outcome.unwrap_or_else(|failure| failure)));
    }
}

pub struct Job<T> {
    pub task: T,
    pub ticket: Ticket,
}

/// A route watch that waits. It is in no lane, so it holds up nothing else on its connection.
pub struct Parked {
    pub watch: Watch,
    pub link: Arc<Link>,
    pub _seat: Charge,
}

impl Parked {
    /// Wakes each worker once, for all of its share.
    pub fn hand_back(mut due: Vec<Self>, mailboxes: &[Arc<Mailbox>]) {
        for mailbox in mailboxes {
            let share: Vec<_> = due.extract_if(.., |one| Arc::ptr_eq(&one.link.mailbox, mailbox)).collect();
            if !share.is_empty() {
                mailbox.send(Mail::Due(share));
            }
        }
    }
}

/// A registration that a decoder has checked.
pub enum Decoded {
    Parsed {
        broker: Box<Broker>,
        body: RegistrationBody,
        digest: Option<BodyDigest>,
    },
    /// The body is the one that this broker sent last.
    Repeat {
        upload: Box<RegistrationUpload>,
        digest: BodyDigest,
    },
}

pub enum Call {
    Notify(LowestIdNotice),
    Forward(Job<Forward>),
    Halt,
}

pub struct Queues {
    uploads: Sender<Job<Upload>>,
    changes: Sender<Job<Change>>,
    registrations: Sender<Job<Decoded>>,
    reports: Sender<Job<Report>>,
    lists: Sender<Job<Report>>,
    saves: Sender<Job<Save>>,
    calls: mpsc::UnboundedSender<Call>,
    watches: Sender<Parked>,
    news: Sender<()>,
}

pub struct Inboxes {
    pub uploads: Receiver<Job<Upload>>,
    pub changes: Receiver<Job<Change>>,
    pub registrations: Receiver<Job<Decoded>>,
    pub reports: Receiver<Job<Report>>,
    /// Long reports, which must not hold up a broker's short ones.
    pub lists: Receiver<Job<Report>>,
    pub saves: Receiver<Job<Save>>,
    pub calls: mpsc::UnboundedReceiver<Call>,
    pub watches: Receiver<Parked>,
    pub news: Receiver<()>,
}

/// A send fails only when the server is stopping, and then nobody waits for the reply.
impl Queues {
    pub fn open() -> (Self, Inboxes) {
        let (uploads, changes, reports, saves) = (unbounded(), unbounded(), unbounded(), unbounded());
        let (registrations, calls) = (bounded(PARSED_REGISTRATIONS), mpsc::unbounded_channel());
        let (lists, watches, news) = (unbounded(), unbounded(), bounded(1));
        let queues = Self {
            uploads: uploads.0,
            changes: changes.0,
            registrations: registrations.0,
            reports: reports.0,
            lists: lists.0,
            saves: saves.0,
            calls: calls.0,
            watches: watches.0,
            news: news.0,
        };
        let inboxes = Inboxes {
            uploads: uploads.1,
            changes: changes.1,
            registrations: registrations.1,
            reports: reports.1,
            lists: lists.1,
            saves: saves.1,
            calls: calls.1,
            watches: watches.1,
            news: news.1,
        };
        (queues, inboxes)
    }

    pub fn submit(&self, Job { task, ticket }: Job<Task>) {
        match task {
            Task::Upload(task) => drop(self.uploads.send(Job { task, ticket })),
            Task::Change(task) => drop(self.changes.send(Job { task, ticket })),
            Task::Report(task @ (Report::Topics(_) | Report::KvNamespace(_))) => {
                drop(self.lists.send(Job { task, ticket }))
            }
            Task::Report(task) => drop(self.reports.send(Job { task, ticket })),
            Task::Save(task) => drop(self.saves.send(Job { task, ticket })),
            Task::Forward(task) => drop(self.calls.send(Call::Forward(Job { task, ticket }))),
        }
    }

    /// Blocks while the writer is behind.
    pub fn submit_decoded(&self, job: Job<Decoded>) {
        drop(self.registrations.send(job));
    }

    pub fn notify(&self, notice: LowestIdNotice) {
        drop(self.calls.send(Call::Notify(notice)));
    }

    pub fn park(&self, watch: Parked) {
        drop(self.watches.send(watch));
    }

    /// Call it after anything that may have changed the reply to a look-up.
    pub fn tell_watcher(&self) {
        let _ = self.news.try_send(());
    }

    /// How many jobs wait for each kind of thread.
    pub fn depths(&self) -> [(&'static str, usize); 4] {
        [
            ("decoder", self.uploads.len()),
            ("keeper", self.saves.len()),
            ("reporter", self.reports.len() + self.lists.len()),
            ("writer", self.changes.len() + self.registrations.len()),
        ]
    }

    pub fn halt_dialer(&self) {
        drop(self.calls.send(Call::Halt));
    }
}

pub enum Mail {
    Accepted {
        socket: TcpStream,
        peer: Peer,
        id: ConnectionId,
        seat: Charge,
    },
    Done(Ticket, Reply),
    /// Route watches to answer.
    Due(Vec<Parked>),
    /// Its last lease has expired.
    Close(ConnectionId),
    /// The buffers are over their budget, and this worker may have the oldest.
    Shed,
    Halt,
}

/// The way to a worker.
pub struct Mailbox {
    sender: Sender<Mail>,
    waker: Waker,
}

pub struct EventLoop {
    pub poll: Poll,
    pub mail: Receiver<Mail>,
}

impl Mailbox {
    pub const TOKEN: Token = Token(usize::MAX);

    pub fn open() -> io::Result<(Arc<Self>, EventLoop)> {
        let (poll, (sender, mail)) = (Poll::new()?, unbounded());
        let waker = Waker::new(poll.registry(), Self::TOKEN)?;
        Ok((Arc::new(Self { sender, waker }), EventLoop { poll, mail }))
    }

    pub fn send(&self, mail: Mail) {
        if self.sender.send(mail).is_ok() {
            self.waker.wake().expect("an open waker can be woken");
        }
    }
}

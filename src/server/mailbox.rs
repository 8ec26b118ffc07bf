//! How other threads reach a worker and its connections.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender, unbounded};
use mio::net::TcpStream;
use mio::{Poll, Token, Waker};

use super::client_activity::WorkerClientReport;
use super::fair_share::AddressShare;
use super::lifecycle::Lifecycle;
use super::metrics::RequestTimer;
use super::watch::Watch;
use super::worker_load::WorkerLoad;
use crate::net::Peer;
use crate::net::budget::Charge;
use crate::net::reply::Reply;
use crate::routes::{self, ConnectionId, Origin};
use crate::wire::{FrameError, Header};

pub enum WorkerMessage {
    Accepted(NewConnection),
    Finished(Token, JobLane, JobResult),
    /// Their routes have changed, or their time is up.
    AnswerWatches(Vec<ParkedWatch>),
    /// The last lease on each of these connections has expired. They are sorted.
    Close(Arc<[ConnectionId]>),
    /// This connection's keep-alive is to be switched on or off.
    KeepAlive(Token, bool),
    /// This connection's large frame may be read.
    Admitted(Token),
    /// A room's buffers are over their budget, and this worker may have the oldest.
    ShedOldest,
    ReportClients(Sender<WorkerClientReport>),
}

pub struct NewConnection {
    pub id: ConnectionId,
    pub socket: TcpStream,
    pub peer: Peer,
    pub share: Arc<AddressShare>,
    /// Among all connections, and among its worker's.
    pub seats: [Charge; 2],
    /// It came in beyond the limit on connections, and may stay only if it is a broker's.
    pub is_spare: bool,
}

/// Sends messages to one worker, and wakes it.
pub struct Mailbox {
    sender: Sender<WorkerMessage>,
    pub waker: Arc<Waker>,
    /// A wake is on its way, so further messages need none.
    is_woken: AtomicBool,
    pub load: WorkerLoad,
}

/// The worker's end of its [`Mailbox`].
pub struct MailboxReceiver {
    /// A message wakes it.
    pub poll: Poll,
    pub messages: Receiver<WorkerMessage>,
}

impl Mailbox {
    pub const TOKEN: Token = Token(usize::MAX);

    pub fn open() -> io::Result<(Arc<Self>, MailboxReceiver)> {
        let (poll, (sender, messages)) = (Poll::new()?, unbounded());
        let waker = Arc::new(Waker::new(poll.registry(), Self::TOKEN)?);
        Ok((
            Arc::new(Self { sender, waker, is_woken: false.into(), load: WorkerLoad::default() }),
            MailboxReceiver { poll, messages },
        ))
    }

    pub fn send(&self, message: WorkerMessage) {
        if self.sender.send(message).is_ok() && !self.is_woken.swap(true, Ordering::AcqRel) {
            self.waker.wake().expect("an open waker can be woken");
        }
    }

    /// The worker calls it after a wake, before it takes its messages. Swapping shows it those sent without a wake.
    pub fn note_wake(&self) {
        self.is_woken.swap(false, Ordering::AcqRel);
    }
}

/// What other threads know of a connection.
pub struct ConnectionHandle {
    pub id: ConnectionId,
    pub peer: Peer,
    is_tls: bool,
    pub token: Token,
    mailbox: Arc<Mailbox>,
    closed: AtomicBool,
    is_broker: AtomicBool,
    has_keep_alive: AtomicBool,
    /// How many watches of many topics it has parked. Each replaces the one before.
    watch_serial: AtomicUsize,
}

impl ConnectionHandle {
    pub fn new(id: ConnectionId, peer: Peer, is_tls: bool, token: Token, mailbox: &Arc<Mailbox>) -> Self {
        let [closed, is_broker, has_keep_alive] = Default::default();
        Self {
            id,
            peer,
            is_tls,
            token,
            mailbox: Arc::clone(mailbox),
            closed,
            is_broker,
            has_keep_alive,
            watch_serial: 0.into(),
        }
    }

    /// Only for a job of this connection, since the token names it only until its last job is finished.
    pub fn set_keep_alive(&self, is_on: bool) {
        if self.has_keep_alive.swap(is_on, Ordering::Relaxed) != is_on {
            self.mailbox.send(WorkerMessage::KeepAlive(self.token, is_on));
        }
    }

    /// It was allowed to send a broker's request.
    pub fn mark_as_broker(&self) {
        self.is_broker.store(true, Ordering::Relaxed);
    }

    pub fn is_broker(&self) -> bool {
        self.is_broker.load(Ordering::Relaxed)
    }

    pub fn mark_closed(&self) {
        self.closed.store(true, Ordering::Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    /// For a change that the writer is making now.
    pub fn origin(&self, lifecycle: &Lifecycle) -> Origin {
        let sender = Some(routes::Sender { host: self.peer.socket.ip(), is_tls: self.is_tls });
        Origin { connection: self.id, sender, closed: self.is_closed(), now: lifecycle.uptime() }
    }

    pub fn finish_job(&self, lane: JobLane, result: JobResult) {
        self.mailbox.send(WorkerMessage::Finished(self.token, lane, result));
    }
}

/// Which of its connection's two queues a job waits in. Each runs one job at a time, in order of arrival.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobLane {
    /// Writes, the clean-up after a close, and reads that must see an admin's earlier writes.
    InOrder,
    /// Queries about routes, which must not wait for a broker's own registration.
    Overtaking,
}

pub enum JobResult {
    /// `opaque` is `None` if no reply is wanted.
    Reply {
        timer: RequestTimer,
        opaque: Option<i32>,
        reply: Reply,
    },
    Parsed(Box<LongHeader>),
    Disconnected,
}

/// A header that was too long for its worker to parse, with its whole frame.
pub struct LongHeader {
    pub header: Result<Header<'static>, FrameError>,
    pub frame: Bytes,
}

/// A route watch that waits for a change. It is no job, so it holds up nothing else on its connection.
pub struct ParkedWatch {
    pub watch: Watch,
    pub connection: Arc<ConnectionHandle>,
    /// Only a watch of many topics has one.
    serial: Option<usize>,
    _charges: [Charge; 2],
}

impl ParkedWatch {
    pub fn new(watch: Watch, connection: &Arc<ConnectionHandle>, charges: [Charge; 2]) -> Self {
        let serial = watch.is_of_many.then(|| connection.watch_serial.fetch_add(1, Ordering::Relaxed) + 1);
        Self { watch, connection: Arc::clone(connection), serial, _charges: charges }
    }

    /// Its connection has closed, or has replaced it.
    pub fn is_unwanted(&self) -> bool {
        let latest = self.connection.watch_serial.load(Ordering::Relaxed);
        self.connection.is_closed() || self.serial.is_some_and(|serial| serial != latest)
    }

    /// Sends watches to their workers to be answered, with one message for each worker.
    pub fn hand_back(mut watches: Vec<Self>, mailboxes: &[Arc<Mailbox>]) {
        for mailbox in mailboxes {
            let own: Vec<_> =
                watches.extract_if(.., |one| Arc::ptr_eq(&one.connection.mailbox, mailbox)).collect();
            if !own.is_empty() {
                mailbox.send(WorkerMessage::AnswerWatches(own));
            }
        }
    }
}

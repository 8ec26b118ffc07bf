//! One connection, shared by any number of calls.
//!
//! A task owns the socket, so a caller that gives up never leaves half a frame on the wire.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::{Request, Response};
use crate::util::Task;
use crate::wire::{Header, frame};

/// Upstream's `clientChannelMaxIdleTimeSeconds`.
const IDLE_TIME: Duration = Duration::from_secs(120);
/// Further callers wait their turn.
const MAX_QUEUED_FRAMES: usize = 64;
/// Four times Java's limit, so that the list of a million topics fits.
pub(crate) const MAX_REPLY_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 16 << 10;

pub(super) struct Connection {
    outbox: mpsc::Sender<Outgoing>,
    calls: Arc<Calls>,
    _task: Task,
}

struct Outgoing {
    head: Vec<u8>,
    body: Bytes,
    written: oneshot::Sender<()>,
}

#[derive(Default)]
struct Calls {
    next_opaque: AtomicI32,
    waiting: Mutex<HashMap<i32, oneshot::Sender<Response>>>,
    has_answered: AtomicBool,
    failure: OnceLock<io::Error>,
}

/// Forgets a call however it ends.
struct Waiting<'a>(&'a Calls, i32);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}

impl Connection {
    pub fn new(address: &str, stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (outbox, mut queued) = mpsc::channel(MAX_QUEUED_FRAMES);
        let calls = Arc::<Calls>::default();
        let (address, shared) = (address.to_owned(), calls.clone());
        let task = Task::spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let failure = tokio::select! {
                Err(error) = read_replies(reader, &address, &shared) => error,
                Err(error) = write_requests(writer, &mut queued, &shared) => error,
            };
            // Dropping `queued` then tells every caller.
            shared.failure.get_or_init(|| failure);
        });
        Self { outbox, calls, _task: task }
    }

    pub fn is_closed(&self) -> bool {
        self.outbox.is_closed()
    }

    pub fn has_answered(&self) -> bool {
        self.calls.has_answered.load(Ordering::Relaxed)
    }

    pub async fn call(&self, request: &Request) -> io::Result<Response> {
        let opaque = self.next_opaque();
        let (sender, reply) = oneshot::channel();
        self.calls.waiting.lock().insert(opaque, sender);
        let _waiting = Waiting(&self.calls, opaque);
        tokio::select! {
            biased; // A reply that came just before the close counts.
            Ok(response) = reply => Ok(response),
            () = async {
                if self.write(request, opaque, false).await.is_ok() {
                    self.outbox.closed().await;
                }
            } => Err(self.failure()),
        }
    }

    pub async fn send_oneway(&self, request: &Request) -> io::Result<()> {
        self.write(request, self.next_opaque(), true).await
    }

    async fn write(&self, request: &Request, opaque: i32, oneway: bool) -> io::Result<()> {
        let (written, done) = oneshot::channel();
        let outgoing = Outgoing { head: request.head(opaque, oneway), body: request.body.clone(), written };
        self.outbox.send(outgoing).await.map_err(|_| self.failure())?;
        done.await.map_err(|_| self.failure())
    }

    fn next_opaque(&self) -> i32 {
        self.calls.next_opaque.fetch_add(1, Ordering::Relaxed)
    }

    fn failure(&self) -> io::Error {
        match self.calls.failure.get() {
            Some(error) => io::Error::new(error.kind(), error.to_string()),
            None => ErrorKind::ConnectionAborted.into(),
        }
    }
}

async fn write_requests(
    mut writer: impl AsyncWrite + Unpin,
    queued: &mut mpsc::Receiver<Outgoing>,
    calls: &Calls,
) -> io::Result<()> {
    loop {
        match timeout(IDLE_TIME, queued.recv()).await {
            // Its caller has given up, and may have sent the message elsewhere.
            Ok(Some(outgoing)) if outgoing.written.is_closed() => {}
            Ok(Some(Outgoing { head, body, written })) => {
                writer.write_all_buf(&mut Buf::chain(&*head, body)).await?;
                writer.flush().await?;
                written.send(()).ok();
            }
            Err(_) if !calls.waiting.lock().is_empty() => {}
            Ok(None) | Err(_) => return Err(io::Error::other("it was closed for being idle")),
        }
    }
}

async fn read_replies(mut reader: impl AsyncRead + Unpin, address: &str, calls: &Calls) -> io::Result<()> {
    static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
    let number = CONNECTIONS.fetch_add(1, Ordering::Relaxed);
    let unusable = |error| io::Error::new(ErrorKind::InvalidData, format!("not a RocketMQ reply: {error}"));
    let mut input = Vec::new();
    loop {
        input.reserve(READ_BYTES);
        if reader.read_buf(&mut input).await? == 0 {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the peer closed it"));
        }
        calls.has_answered.store(true, Ordering::Relaxed);
        let mut used = 0;
        while let Some(frame) = frame::split(&input[used..], MAX_REPLY_BYTES).map_err(unusable)? {
            used += frame.size();
            let header = Header::decode(&frame).map_err(unusable)?;
            // A broker's own requests concern consumers and transactions, which this client has none of.
            if header.is_response()
                && let Some(caller) = calls.waiting.lock().remove(&header.opaque)
            {
                caller.send(Response::new(address, number, &header, frame.body)).ok();
            }
        }
        input.drain(..used);
        if input.is_empty() {
            input.shrink_to(READ_BYTES);
        }
    }
}

//! One connection: frames in, replies out, and the end of its brokers' leases when it closes.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::{PORT_NAME, Port, Sender, opening, requests};
use crate::controller::{raft, tasks};
use crate::net::budget::{Charge, Held};
use crate::net::{CloseReason, IncomingRequest, Peer};
use crate::util::PauseDetector;
use crate::wire::code::controller::request::RAFT_MESSAGE;
use crate::wire::{Frame, Header, frame};

/// With this many requests unanswered, reading pauses.
const MAX_PENDING: usize = 256;
/// Enough for a heartbeat. A buffer of this size is never refused.
const READ_BYTES: usize = 2048;
/// A peer speaks at once, so a silent connection is some other program on its host.
const SPARE_IDLE_TIME: Duration = Duration::from_secs(3);

pub struct Connection {
    port: Arc<Port>,
    peer: Peer,
    sender: Arc<Sender>,
    /// It came in beyond `maxConnections`, and may carry only Raft messages.
    is_spare: bool,
    _counted: Charge,
}

impl Connection {
    pub fn new(port: Arc<Port>, number: u64, peer: Peer, is_spare: bool) -> Self {
        let budget = if is_spare { &port.spare_connections } else { &port.connections };
        let sender = Arc::new(Sender { connection: number, verified_peer: None.into() });
        Self { _counted: budget.charge(1), is_spare, port, peer, sender }
    }

    pub async fn run(mut self, socket: TcpStream) {
        match self.open(socket).await {
            Ok(stream) => self.serve(stream).await,
            Err(reason) => reason.log(self.peer, Some(PORT_NAME)),
        }
    }

    async fn open(&mut self, socket: TcpStream) -> Result<Box<dyn opening::Stream>, CloseReason> {
        within(&mut self.idle_timeout(), socket.peek(&mut [0])).await.ok_or(CloseReason::Idle)??;
        let opening = opening::open(socket, &mut self.peer, &self.port.tls);
        within(&mut frame_timeout(&self.port), opening).await.ok_or(CloseReason::Stalled)?
    }

    /// A stopping Controller drops this unfinished, and so deposes nobody.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite) {
        let (reader, writer) = tokio::io::split(stream);
        let (outbox, replies) = mpsc::channel(MAX_PENDING);
        let Err(reason) = tokio::select! {
            outcome = self.read_requests(reader, &outbox) => outcome,
            outcome = write_replies(writer, replies, &self.port) => outcome,
        };
        reason.log(self.peer, Some(PORT_NAME));
        self.port.node.view.disconnect(self.sender.connection);
    }

    async fn read_requests(
        &self,
        mut reader: impl AsyncRead + Unpin,
        outbox: &mpsc::Sender<Held>,
    ) -> Result<Infallible, CloseReason> {
        let (mut input, mut charge) = (Vec::new(), self.port.buffered_bytes.charge(0));
        let mut time_left = None;
        loop {
            if input.is_empty() {
                input.shrink_to(READ_BYTES);
                time_left = self.idle_timeout();
            }
            input.reserve(READ_BYTES);
            charge.set(input.capacity());
            if input.len() > READ_BYTES && !self.sender.is_verified_peer() && self.port.is_overfull() {
                return Err(CloseReason::Shed);
            }
            let was_empty = input.is_empty();
            let lapse = if was_empty { CloseReason::Idle } else { CloseReason::Stalled };
            if within(&mut time_left, reader.read_buf(&mut input)).await.ok_or(lapse)?? == 0 {
                return Err(CloseReason::Closed);
            }
            let (limit, mut used) = (raft::frame_limit(&self.port.node.config.current()), 0);
            while let Some(frame) = frame::split(&input[used..], limit)? {
                used += frame.size();
                self.handle(&frame, outbox).await?;
            }
            input.drain(..used);
            if was_empty || used > 0 {
                time_left = frame_timeout(&self.port);
            }
        }
    }

    /// A handler runs here up to its first wait, so what it does by then keeps its order with the connection's
    /// close. It goes on in a task of its own, so that heartbeats and the close overtake it.
    async fn handle(&self, frame: &Frame<'_>, outbox: &mpsc::Sender<Held>) -> Result<(), CloseReason> {
        let header = Header::decode(frame)?;
        if self.is_spare && header.code != RAFT_MESSAGE {
            return Err(CloseReason::ConnectionLimit(self.port.node.config.current().max_connections));
        }
        if header.is_response() {
            return Ok(());
        }
        let place = outbox.clone().reserve_owned().await.or(Err(CloseReason::Closed))?;
        let (port, sender) = (Arc::clone(&self.port), Arc::clone(&self.sender));
        let charge = port.buffered_bytes.charge(frame.size());
        let body = Bytes::copy_from_slice(frame.body);
        let request = IncomingRequest::new(header, body, self.peer, &port.node.config.current()).into_owned();
        let mut work = Box::pin(async move {
            let reply = requests::answer(&port, &request, &sender).await.unwrap_or_else(|refusal| refusal);
            drop(charge);
            if !request.header.is_oneway() {
                let mut bytes = Vec::new();
                reply.write(request.header.opaque, port.node.config.current().serialize_type, &mut bytes);
                place.send(port.buffered_bytes.hold(bytes));
            }
        });
        if (&mut work).now_or_never().is_none() {
            tasks::spawn(work);
        }
        Ok(())
    }

    fn idle_timeout(&self) -> Option<Duration> {
        if self.is_spare && !self.sender.is_verified_peer() {
            return Some(SPARE_IDLE_TIME);
        }
        self.port.node.config.current().idle_timeout()
    }
}

async fn write_replies(
    mut writer: impl AsyncWrite + Unpin,
    mut replies: mpsc::Receiver<Held>,
    port: &Port,
) -> Result<Infallible, CloseReason> {
    loop {
        let reply = replies.recv().await.ok_or(CloseReason::Closed)?;
        let send = async {
            writer.write_all(reply.as_ref()).await?;
            writer.flush().await
        };
        within(&mut frame_timeout(port), send).await.ok_or(CloseReason::Stalled)??;
    }
}

fn frame_timeout(port: &Port) -> Option<Duration> {
    Some(port.node.config.current().frame_timeout())
}

/// A pause of the process uses up at most half of the time that is left, since heartbeats may be waiting in the socket.
async fn within<T>(time_left: &mut Option<Duration>, work: impl Future<Output = T>) -> Option<T> {
    let Some(time_left) = time_left else { return Some(work.await) };
    let mut work = pin!(work);
    while !time_left.is_zero() {
        let (step, start) = ((*time_left / 2).max(PauseDetector::INTERVAL), Instant::now());
        let outcome = timeout(step, &mut work).await;
        *time_left = time_left.saturating_sub(start.elapsed().min(step));
        if let Ok(value) = outcome {
            return Some(value);
        }
    }
    None
}

//! One connection: frames in, replies out, and the end of its brokers' leases when it closes.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::{Port, opening};
use crate::client::lock;
use crate::controller::raft;
use crate::controller::roster::NodeNumber;
use crate::net::Hangup;
use crate::net::budget::{Charge, Held};
use crate::net::reply::Reply;
use crate::throttle::throttled;
use crate::wire::code::controller::request::RAFT_MESSAGE;
use crate::wire::{Frame, Header, frame};

/// With this many requests unanswered, reading pauses.
const PENDING_MAX: usize = 256;
/// Enough for a heartbeat. A buffer of this size is never refused.
const READ_BYTES: usize = 2048;
/// A peer speaks at once, so a silent connection is some other program on its host.
const SPARE_SEAT_TIME: Duration = Duration::from_secs(3);

pub struct Connection {
    pub port: Arc<Port>,
    pub number: u64,
    pub address: SocketAddr,
    /// The peer whose address this connection is known to have.
    pub verified_peer: Option<NodeNumber>,
    /// It came in beyond `maxConnections`, and may carry only Raft messages.
    is_spare: bool,
    _seat: Charge,
}

impl Connection {
    pub fn new(port: Arc<Port>, number: u64, address: SocketAddr, is_spare: bool) -> Self {
        let seats = if is_spare { &port.spare_seats } else { &port.connections };
        Self { _seat: seats.charge(1), is_spare, port, number, address, verified_peer: None }
    }

    /// A stopping Controller drops this unfinished, and so deposes nobody.
    pub async fn run(mut self, socket: TcpStream) {
        let Err(hangup) = self.converse(socket).await;
        if !matches!(hangup, Hangup::Closed | Hangup::Broken(_) | Hangup::Idle) {
            throttled!(WARN, "the Controller closed the connection of {}: {hangup}", self.address);
        }
        let lost = lock(&self.port.node.liveness).disconnect(self.number);
        self.port.node.report_lost(lost, "its connection closed");
    }

    async fn converse(&mut self, socket: TcpStream) -> Result<Infallible, Hangup> {
        let port = Arc::clone(&self.port);
        within(self.idle_deadline(), socket.peek(&mut [0])).await.ok_or(Hangup::Idle)??;
        let stream = within(frame_deadline(&port), opening::open(socket, &port.tls)).await;
        let (reader, writer) = tokio::io::split(stream.ok_or(Hangup::Stalled)??);
        let (outbox, replies) = mpsc::channel(PENDING_MAX);
        tokio::select! {
            outcome = self.read_requests(reader, &outbox) => outcome,
            outcome = write_replies(writer, replies, &port) => outcome,
        }
    }

    async fn read_requests(
        &mut self,
        mut reader: impl AsyncRead + Unpin,
        outbox: &mpsc::Sender<Held>,
    ) -> Result<Infallible, Hangup> {
        let (mut input, mut charge) = (Vec::new(), self.port.buffered_bytes.charge(0));
        let mut deadline = None;
        loop {
            if input.is_empty() {
                input.shrink_to(READ_BYTES);
                deadline = self.idle_deadline();
            }
            input.reserve(READ_BYTES);
            charge.set(input.capacity());
            if input.len() > READ_BYTES && self.verified_peer.is_none() && self.port.is_overfull() {
                return Err(Hangup::Shed);
            }
            let was_empty = input.is_empty();
            let lapse = if was_empty { Hangup::Idle } else { Hangup::Stalled };
            if within(deadline, reader.read_buf(&mut input)).await.ok_or(lapse)?? == 0 {
                return Err(Hangup::Closed);
            }
            let (limit, mut used) = (raft::frame_limit(&self.port.node.config.current()), 0);
            while let Some(frame) = frame::split(&input[used..], limit)? {
                used += frame.size();
                self.handle(&frame, outbox).await?;
            }
            input.drain(..used);
            if was_empty || used > 0 {
                deadline = frame_deadline(&self.port);
            }
        }
    }

    /// A request that has to wait does so in its own task, so that heartbeats and a close overtake it.
    async fn handle(&mut self, frame: &Frame<'_>, outbox: &mpsc::Sender<Held>) -> Result<(), Hangup> {
        let header = Header::decode(frame)?;
        if self.is_spare && header.code != RAFT_MESSAGE {
            throttled!(WARN, "the Controller turned {} away: maxConnections is reached", self.address);
            return Err(Hangup::Closed);
        }
        if header.is_response() {
            return Ok(());
        }
        let place = outbox.clone().reserve_owned().await.or(Err(Hangup::Closed))?;
        let work = self.dispatch(&header, frame.body);
        let (port, charge) = (Arc::clone(&self.port), self.port.buffered_bytes.charge(frame.size()));
        let (peer, opaque, wants_reply) = (self.address, header.opaque, !header.is_oneway());
        tokio::spawn(async move {
            let reply: Reply = match work {
                Ok(work) => work.perform(&port, peer).await.unwrap_or_else(|refusal| refusal),
                Err(reply) => reply,
            };
            drop(charge);
            if wants_reply {
                let mut bytes = Vec::new();
                reply.write(opaque, port.node.config.current().serialize_type.into(), &mut bytes);
                place.send(port.buffered_bytes.hold(bytes));
            }
        });
        Ok(())
    }

    fn idle_deadline(&self) -> Option<Instant> {
        if self.is_spare && self.verified_peer.is_none() {
            return Some(Instant::now() + SPARE_SEAT_TIME);
        }
        let seconds = self.port.node.config.current().server_channel_max_idle_time_seconds;
        (seconds > 0).then(|| Instant::now() + Duration::from_secs(seconds))
    }
}

async fn write_replies(
    mut writer: impl AsyncWrite + Unpin,
    mut replies: mpsc::Receiver<Held>,
    port: &Port,
) -> Result<Infallible, Hangup> {
    loop {
        let reply = replies.recv().await.ok_or(Hangup::Closed)?;
        let send = async {
            writer.write_all(reply.as_ref()).await?;
            writer.flush().await
        };
        within(frame_deadline(port), send).await.ok_or(Hangup::Stalled)??;
    }
}

fn frame_deadline(port: &Port) -> Option<Instant> {
    Some(Instant::now() + Duration::from_secs(port.node.config.current().frame_timeout_seconds))
}

async fn within<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

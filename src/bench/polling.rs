//! A burst from brokers that are registered already, and as impatient as real ones.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::host::{Host, POLL_INTERVAL, POLL_TIMEOUT, dial};
use super::requests::{BrokerRequests, POLL_OPAQUE, REGISTRATION_TIMEOUT};
use super::{BlockingConnection, Failure};
use crate::wire::body::MASTER_ID;
use crate::wire::{Header, frame};

/// Time for a server to act on the last close.
const SETTLING_TIME: Duration = Duration::from_millis(500);

pub struct PollingBroker {
    polls: bool,
    _host: Option<Host>,
    /// `None` once a call has timed out. It would register again only at its next period.
    connection: Option<std::net::TcpStream>,
}

impl PollingBroker {
    /// Every other broker polls, as 5.x ones do. Of either kind, one in four does not answer at its address.
    pub fn join(group: usize, registration: &[u8], server: SocketAddr) -> Result<Self, Failure> {
        let host = (group % 8 < 6).then(|| Host::start(group, MASTER_ID, server)).flatten();
        let connection = dial(host.as_ref(), server)?;
        BlockingConnection::from(connection.try_clone()?).call_within(registration, REGISTRATION_TIMEOUT)?;
        connection.set_nonblocking(true)?;
        Ok(Self { polls: group.is_multiple_of(2), _host: host, connection: Some(connection) })
    }

    /// Gives the codes of the replies that came in time, and when the last sender was done.
    pub fn register_all(brokers: &mut [Self], frames: &[Vec<u8>]) -> Result<(Vec<i32>, Duration), Failure> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let start = Instant::now();
            let codes =
                join_all(brokers.iter_mut().zip(frames).map(|(one, frame)| one.register(frame))).await;
            let elapsed = start.elapsed();
            sleep(SETTLING_TIME).await;
            Ok((codes.into_iter().flatten().collect(), elapsed))
        })
    }

    async fn register(&mut self, registration: &[u8]) -> Option<i32> {
        let mut stream = TcpStream::from_std(self.connection.take()?).ok()?;
        let code = timeout(REGISTRATION_TIMEOUT, exchange(&mut stream, registration, self.polls))
            .await
            .ok()?
            .ok()?;
        self.connection = stream.into_std().ok();
        Some(code)
    }
}

/// A poll is written behind the registration, and its time runs while it waits there.
async fn exchange(stream: &mut TcpStream, registration: &[u8], polls: bool) -> Result<i32, Failure> {
    let (poll, (mut reader, mut writer)) = (BrokerRequests::poll(), stream.split());
    let (mut unsent, mut unsent_poll, mut input) = (registration, &[][..], Vec::new());
    let (mut due, mut is_polling) = (Instant::now() + POLL_INTERVAL.mul_f64(fastrand::f64()), false);
    loop {
        let output = if unsent.is_empty() { &mut unsent_poll } else { &mut unsent };
        tokio::select! {
            written = writer.write_buf(output), if !output.is_empty() => { written?; }
            count = reader.read_buf(&mut input) => if count? == 0 {
                return Err("the server closed the connection".into());
            },
            () = tokio::time::sleep_until(due.into()), if polls => {
                if is_polling {
                    return Err("a poll timed out".into());
                }
                (unsent_poll, due, is_polling) = (&poll, due + POLL_TIMEOUT, true);
            }
        }
        while let Some(frame) = frame::split(&input, usize::MAX)? {
            let (Header { code, opaque, .. }, size) = (Header::decode(&frame)?, frame.size());
            if opaque != POLL_OPAQUE {
                return Ok(code);
            }
            (due, is_polling) = (due + (POLL_INTERVAL - POLL_TIMEOUT), false);
            input.drain(..size);
        }
    }
}

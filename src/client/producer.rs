use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::debug;

use super::queues::{Master, PublishQueues, Queue};
use super::route_cache::NEW_TOPIC_QUEUES;
use super::{Client, Error, Message, identity, names};
use crate::net::remoting::Request;
use crate::wire::body::TEMPLATE_TOPIC;
use crate::wire::code::{request, response};

/// Refusals that another broker may not repeat (`DefaultMQProducer.retryResponseCodes`).
const RETRIED_CODES: [i32; 8] = [
    response::SYSTEM_ERROR,
    response::SYSTEM_BUSY,
    response::SERVICE_NOT_AVAILABLE,
    response::NO_PERMISSION,
    response::TOPIC_NOT_EXIST,
    response::NO_BUYER_ID,
    response::NOT_IN_CURRENT_UNIT,
    response::GO_AWAY,
];

/// Sends messages for one producer group. Any number of tasks may send through it at once.
#[derive(Debug)]
pub struct Producer {
    client: Client,
    group: String,
    send_timeout: Duration,
    retries: usize,
    body_bytes_max: usize,
}

/// A broker's acknowledgement of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The id that consumers see. A copy made by a retry has the same one.
    pub message_id: String,
    /// The broker's own id, which tells where in its log the message is.
    pub offset_message_id: String,
    /// The broker group that took it.
    pub broker_name: String,
    /// The queue on that group; for a static topic, the logical queue.
    pub queue_id: i32,
    /// The message's place in the queue.
    pub queue_offset: i64,
    /// How safely it is stored.
    pub status: SendStatus,
}

/// With any status the master has the message, but only with the first is it as safe as the broker is set to
/// make it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendStatus {
    /// Upstream's `SEND_OK`.
    Stored,
    /// It did not reach the disk in time.
    FlushDiskTimeout,
    /// It did not reach a slave in time.
    FlushSlaveTimeout,
    /// There was no slave to copy it to.
    SlaveNotAvailable,
}

impl Producer {
    /// Joins `group`, which may have one producer on each client. Brokers are told in the background.
    pub fn start(client: &Client, group: &str) -> Result<Self, Error> {
        names::check_group(group)?;
        client.groups.join(group)?;
        Ok(Self {
            client: client.clone(),
            group: group.to_owned(),
            send_timeout: Duration::from_secs(3),
            retries: 2,
            body_bytes_max: 4 << 20,
        })
    }

    /// The time for all attempts of one send, 3 s by default. A topic's first look-up comes on top.
    pub fn set_send_timeout(&mut self, timeout: Duration) {
        self.send_timeout = timeout;
    }

    /// How many attempts may follow a failed one, 2 by default.
    pub fn set_retries(&mut self, retries: usize) {
        self.retries = retries;
    }

    /// The largest body, 4 MiB by default. Brokers have their own limit, `maxMessageSize`.
    pub fn set_max_body_bytes(&mut self, bytes: usize) {
        self.body_bytes_max = bytes;
    }

    /// Sends to the topic's queues in turn, and retries on another broker. A message with a sharding key is
    /// only ever tried on that key's queue in the latest route.
    ///
    /// An attempt that fails may still have stored the message, so consumers can see it twice.
    pub async fn send(&self, message: &Message) -> Result<Receipt, Error> {
        message.check(self.body_bytes_max)?;
        let (id, topic) = (identity::message_id(), &message.topic);
        let request = self.request(message, &id)?;
        let mut route = self.client.routes.for_sending(topic).await?;
        let start = Instant::now();
        let (mut tried, mut failures) = (Vec::new(), Vec::new());
        while let Some(queue) = choose(&route.queues, message, &tried) {
            tried.push(queue.master.clone());
            let is_last = failures.len() == self.retries;
            let mut limit = self.send_timeout.saturating_sub(start.elapsed());
            if !is_last && message.sharding_key.is_none() && route.queues.avoiding(&tried).next().is_some() {
                limit /= 2; // A broker that hangs must leave time for the next.
            }
            match self.attempt(request.clone(), queue, &id, limit).await {
                Err(error) if is_retried(&error) => {
                    debug!("sending to {topic:?} failed: {error}");
                    failures.push(error);
                }
                outcome => return outcome,
            }
            if is_last || start.elapsed() >= self.send_timeout {
                break;
            }
            route = self.client.routes.cached(topic).unwrap_or(route);
        }
        Err(if failures.is_empty() {
            Error::NoWritableQueue(topic.clone())
        } else {
            Error::SendFailed(failures)
        })
    }

    /// Leaves the group and tells the brokers. If the producer is only dropped, they find out when the
    /// connection closes, or within two minutes.
    pub async fn shutdown(self) {
        let groups = self.client.groups.clone();
        let _no_heartbeats = groups.unregister(&self.group).await;
        drop(self);
    }

    /// `SendMessageRequestHeaderV2` has letters for names.
    fn request(&self, message: &Message, id: &str) -> Result<Request, Error> {
        Ok(Request::new(request::SEND_MESSAGE_V2)
            .field("a", &self.group)
            .field("b", &message.topic)
            .field("c", TEMPLATE_TOPIC)
            .field("d", NEW_TOPIC_QUEUES)
            .field("f", 0) // System flags: not compressed, not a transaction.
            .field("g", chrono::Utc::now().timestamp_millis())
            .field("h", 0) // The application's flags.
            .field("i", message.encode_properties(id)?)
            .body(message.body.clone()))
    }

    async fn attempt(
        &self,
        request: Request,
        queue: &Queue,
        id: &str,
        limit: Duration,
    ) -> Result<Receipt, Error> {
        let Master { broker_name, address } = &*queue.master;
        let request = request.field("e", queue.id).field("n", broker_name);
        let response = self.client.remoting.call(address, request, limit).await?;
        let status = match response.code {
            response::SUCCESS => SendStatus::Stored,
            response::FLUSH_DISK_TIMEOUT => SendStatus::FlushDiskTimeout,
            response::FLUSH_SLAVE_TIMEOUT => SendStatus::FlushSlaveTimeout,
            response::SLAVE_NOT_AVAILABLE => SendStatus::SlaveNotAvailable,
            _ => return Err(response.into_refusal().into()),
        };
        Ok(Receipt {
            message_id: id.to_owned(),
            offset_message_id: response.field("msgId")?,
            broker_name: broker_name.clone(),
            queue_id: response.field("queueId")?,
            queue_offset: response.field("queueOffset")?,
            status,
        })
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.client.groups.leave(&self.group);
    }
}

fn choose<'a>(queues: &'a PublishQueues, message: &Message, tried: &[Arc<Master>]) -> Option<&'a Queue> {
    match &message.sharding_key {
        Some(key) => queues.for_key(key),
        None if tried.is_empty() => queues.next_in_turn(),
        None => fastrand::choice(Vec::from_iter(queues.avoiding(tried))).or_else(|| queues.next_in_turn()),
    }
}

fn is_retried(error: &Error) -> bool {
    match error {
        Error::Refused { code, .. } => RETRIED_CODES.contains(code),
        _ => matches!(error, Error::Connection { .. } | Error::Timeout { .. }),
    }
}

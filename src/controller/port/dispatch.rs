//! Who may ask for what, and getting it done.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use super::Port;
use super::connection::Connection;
use crate::client::lock;
use crate::controller::node::Undecided;
use crate::controller::protocol::{self, Request};
use crate::controller::raft::Envelope;
use crate::controller::roster::NodeNumber;
use crate::net::reply::{Body, Reply};
use crate::throttle::throttled;
use crate::wire::code::controller::request::RAFT_MESSAGE;
use crate::wire::code::controller::response::NOT_LEADER;
use crate::wire::code::response::{NO_PERMISSION, SUCCESS, SYSTEM_BUSY};
use crate::wire::{Fields, Header};

/// What is left to do about a request that was admitted.
pub enum Work {
    Raft { sender: NodeNumber, body: Vec<u8> },
    Request(Request),
}

impl Connection {
    /// Does at once what must keep its order with the close of the connection.
    pub fn dispatch(&mut self, header: &Header<'_>, body: &[u8]) -> Result<Work, Reply> {
        if header.code == RAFT_MESSAGE {
            return match self.verify_peer(&header.fields) {
                Ok(sender) => Ok(Work::Raft { sender, body: body.to_vec() }),
                Err(cause) => {
                    throttled!(WARN, "refused a Raft message from {}: {cause:?}", self.address);
                    Err(Reply::new(NO_PERMISSION, format_args!("the Raft message is refused: {cause}")))
                }
            };
        }
        let (node, settings) = (&self.port.node, self.port.node.config.current());
        let request = Request::admit(header, body, self.address.ip(), &settings)?;
        if let Request::Heartbeat(beat) = &request {
            let heard =
                lock(&node.liveness).hear(beat.clone(), self.number, Instant::now(), settings.max_brokers);
            heard.map_err(|refusal| {
                throttled!(WARN, "the Controller ignored a heartbeat from {}: {refusal}", self.address);
                Reply::new(refusal.code(), refusal)
            })?;
        }
        Ok(Work::Request(request))
    }

    fn verify_peer(&mut self, fields: &Fields) -> Result<NodeNumber, String> {
        let sender = Envelope::check(&self.port.node.monitor.roster, fields)?;
        if self.verified_peer != Some(sender) {
            self.port.peers.verify(sender, self.address.ip())?;
            self.verified_peer = Some(sender);
        }
        Ok(sender)
    }
}

impl Work {
    pub async fn perform(self, port: &Port, peer: SocketAddr) -> Result<Reply, Reply> {
        let node = &port.node;
        let with_body = |body| Reply::success().body(Body::Own(body));
        let request = match self {
            Self::Raft { sender, body } => {
                return port.inbox.answer(sender, &body).await.map(with_body).map_err(Reply::error);
            }
            Self::Request(request) => request,
        };
        Ok(match request {
            Request::Heartbeat(_) => Reply::new(SUCCESS, "Heart beat success"),
            Request::Metadata => protocol::metadata(&node.monitor.roster, node.monitor.leader()),
            _ if port.is_overfull() => Reply::new(SYSTEM_BUSY, "maxBufferedBytes is reached"),
            Request::Command { name, command } => {
                protocol::reply_to(&name, &command, &node.execute(&name, &command).await?)
            }
            Request::DescribeGroups(names) => {
                node.confirm_reading().await?;
                let state = node.state.borrow();
                let known = names.iter().filter_map(|name| state.groups.get_key_value(name));
                protocol::describe_groups(known.map(|(name, group)| (name, group, node.alive(name, group))))
            }
            Request::GetSettings => with_body(node.config.to_properties().into_bytes()),
            Request::UpdateSettings(body) => {
                let config = Arc::clone(&node.config);
                let updated = tokio::task::spawn_blocking(move || config.update(&body))
                    .await
                    .map_err(Reply::error)??;
                Reply::updated(updated, peer)
            }
        })
    }
}

impl From<Undecided> for Reply {
    fn from(cause: Undecided) -> Self {
        match cause {
            Undecided::NotLeader => Self::new(NOT_LEADER, cause),
            Undecided::TimedOut | Undecided::TooLarge => Self::error(cause),
        }
    }
}

use std::io;
use std::time::Duration;

use crate::net::remoting;

/// Why a call failed. Each message is complete by itself, and quotes whatever a peer wrote.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing says where the name servers are.
    #[error(
        "no name server is configured: give a list such as 'host1:9876;host2:9876' (-n, or \
         ClientConfig::name_servers), set rocketmq.namesrv.addr or the environment variable NAMESRV_ADDR, \
         or name an address server with rocketmq.namesrv.domain"
    )]
    NotConfigured,
    /// A setting, an address or a name cannot be used.
    #[error("{0}")]
    InvalidConfig(String),
    /// The address server has not yet given a list of name servers.
    #[error("the address server {url} gave no name servers: {cause}")]
    #[non_exhaustive]
    AddressServer {
        /// What was fetched.
        url: String,
        /// What went wrong.
        cause: String,
    },
    /// Every name server was tried. Holds the failure of each.
    #[error("no name server answered: {}", join(.0))]
    NoNameServer(Vec<Error>),
    /// A connection could not be made, or broke. A request that was under way may have been carried out.
    #[error("the connection to {address:?} failed: {cause}")]
    #[non_exhaustive]
    Connection {
        /// The peer.
        address: String,
        /// What went wrong.
        cause: io::Error,
    },
    /// A peer did not answer in time. The request may have been carried out.
    #[error("{address:?} did not answer within {} ms", after.as_millis())]
    #[non_exhaustive]
    Timeout {
        /// The peer.
        address: String,
        /// How long it had.
        after: Duration,
    },
    /// A peer answered with an error.
    #[error("{address:?} answered with code {code}: {remark:?}")]
    #[non_exhaustive]
    Refused {
        /// The peer.
        address: String,
        /// One of upstream's `ResponseCode`s.
        code: i32,
        /// The peer's explanation.
        remark: String,
    },
    /// A peer's answer makes no sense.
    #[error("the answer of {address:?} cannot be read: {cause}")]
    #[non_exhaustive]
    BadReply {
        /// The peer.
        address: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The name server has no route for this topic.
    #[error("the topic {0:?} has no route: check its name, or create it with mqadmin updateTopic")]
    UnknownTopic(String),
    /// The topic has a route, but no master in it takes the message.
    #[error(
        "the topic {0:?} has no queue that takes this message: check that its masters are up and have write \
         permission (waypost route shows both)"
    )]
    NoWritableQueue(String),
    /// The name of a producer group breaks RocketMQ's rules.
    #[error("{0}")]
    InvalidGroup(String),
    /// The client already has a producer of this group.
    #[error("this client already has a producer of the group {0:?}: share that one, or shut it down first")]
    GroupInUse(String),
    /// No broker would take this message, and nothing was sent.
    #[error("the message cannot be sent: {0}")]
    InvalidMessage(String),
    /// The attempts or the time ran out. Holds the failure of each attempt.
    #[error("no broker confirmed the message: {}", join(.0))]
    SendFailed(Vec<Error>),
}

impl From<remoting::Error> for Error {
    fn from(error: remoting::Error) -> Self {
        match error {
            remoting::Error::Connection { address, cause } => Self::Connection { address, cause },
            remoting::Error::Timeout { address, after } => Self::Timeout { address, after },
            remoting::Error::Refused { address, code, remark } => Self::Refused { address, code, remark },
            remoting::Error::BadReply { address, cause } => Self::BadReply { address, cause },
        }
    }
}

fn join(errors: &[Error]) -> String {
    errors.iter().map(Error::to_string).collect::<Vec<_>>().join("; ")
}

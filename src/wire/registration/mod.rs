//! The body of a registration (`RegisterBrokerBody`): a broker's topics, plain or compressed.

mod compressed;
mod digest;
mod plain;
mod scan;
mod topics;

use std::collections::BTreeMap;

pub use digest::{BodyDigest, checksum};
pub use topics::{QueueConfig, TopicTable};

use super::body::{DataVersion, QueueMapping};
use super::json;

/// The first byte of a zlib stream as Java writes it.
const ZLIB_MARK: u8 = 0x78;

/// Bounded, since each appears in all of the broker's routes. Each is a process on its host.
type FilterServers = arrayvec::ArrayVec<String, 128>;

/// A parsed mapping takes up to thirty times its bytes. A real broker fits fewer than half as many into a frame.
const MAX_MAPPINGS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegistrationBody {
    pub data_version: DataVersion,
    pub topics: TopicTable,
    /// By topic.
    pub mappings: BTreeMap<String, QueueMapping>,
    pub filter_servers: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("{}", json::describe(.0))]
    Json(#[from] serde_json::Error),
    #[error("the zlib stream is damaged: {0}")]
    Zlib(#[from] std::io::Error),
    #[error("the field compressed is true, but it is no zlib stream")]
    NotCompressed,
    #[error("it inflates beyond {0} bytes: maxInflatedBytes, or a quarter of maxBufferedBytes")]
    InflatesTooFar(usize),
    #[error("it ends within {0}")]
    CutOff(&'static str),
    #[error("the topic line {0:?} is not `name read write perm filterType`")]
    BadTopicLine(String),
    #[error("a queue mapping has no topic")]
    MappingWithoutTopic,
    #[error("it has more than {MAX_MAPPINGS} queue mappings")]
    TooManyMappings,
}

/// Whether a body is compressed. Many 5.x brokers say `compressed=false` whatever they send.
pub fn is_compressed(body: &[u8]) -> bool {
    body.first() == Some(&ZLIB_MARK)
}

impl RegistrationBody {
    /// Reads the body of a request from a sender of the given release.
    pub fn decode(body: &[u8], version: i32, max_inflated_bytes: usize) -> Result<Self, BodyError> {
        match body {
            [] => Ok(Self::default()),
            _ if is_compressed(body) => compressed::decode(body, version, max_inflated_bytes),
            _ => plain::decode(body, version),
        }
    }
}

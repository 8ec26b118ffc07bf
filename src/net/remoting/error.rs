use std::io::{self, ErrorKind};
use std::time::Duration;

/// Why a call to one address failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the connection to {address:?} failed: {cause}")]
    Connection { address: String, cause: io::Error },
    #[error("{address:?} did not answer within {} ms", after.as_millis())]
    Timeout { address: String, after: Duration },
    #[error("{address:?} answered with code {code}: {remark:?}")]
    Refused { address: String, code: i32, remark: String },
    #[error("the answer of {address:?} cannot be read: {cause}")]
    BadReply { address: String, cause: String },
}

impl Error {
    /// The peer ended a connection that it had accepted.
    pub fn is_cut_off(&self) -> bool {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        matches!(self, Self::Connection { cause, .. }
            if matches!(cause.kind(), ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof))
    }

    pub fn may_have_arrived(&self) -> bool {
        self.is_cut_off() || matches!(self, Self::Timeout { .. })
    }
}

use std::io;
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

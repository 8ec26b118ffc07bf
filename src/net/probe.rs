//! Asking a program whether it runs. A connection that ends says nothing about that, but a new one does.

use std::io::ErrorKind;

use super::remoting::{Error, Response};

/// A connection that was kept may have been reset, and a process that is dying may still accept one more.
const TRIES: usize = 3;

pub(crate) enum Probe<Reply = Response> {
    /// With any code: a broker answers a request that it does not know, or does not allow, as quickly as any other.
    Answered(Reply),
    /// Nothing listens there, so the process is gone.
    Refused,
    /// The process is frozen, or its host is gone, or the fault is in the network or at this end.
    Silent(Error),
}

/// `call` sends the request, and limits the time for it.
pub(crate) async fn probe<Reply, Call: Future<Output = Result<Reply, Error>>>(
    call: impl Fn() -> Call,
) -> Probe<Reply> {
    let mut tries = 1;
    loop {
        let error = match call().await {
            Ok(response) => return Probe::Answered(response),
            Err(error) => error,
        };
        match &error {
            Error::Connection { cause, .. } if cause.kind() == ErrorKind::ConnectionRefused => {
                return Probe::Refused;
            }
            _ if error.is_cut_off() && tries < TRIES => tries += 1,
            _ => return Probe::Silent(error),
        }
    }
}

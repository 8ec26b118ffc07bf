//! Turns on the runtime's blocking threads. Each kind of work has its own line, so that none waits for another.

use std::future::pending;
use std::panic::resume_unwind;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::net::budget::Budget;

/// More would only wait for the one writer.
const MAX_PARSERS: usize = 4;

#[derive(Clone, Copy)]
pub enum Work {
    /// Checksums, digests and signatures.
    Hash,
    Parse,
    /// Parsing a body that inflates far.
    Inflate,
    /// A read that takes up to milliseconds, as brokers ask for.
    Query,
    /// A read that may take long.
    List,
    /// A question that only the writer can answer. Anyone may ask, so the writer gets one at a time.
    AskWriter,
    /// Writing a file. A slow disk then delays only those who write to it.
    Disk,
}

pub struct Pool {
    /// By [`Work`]: its free turns, and how many wait for one.
    lines: [(Arc<Semaphore>, Budget); 7],
}

/// The right to keep one thread busy.
pub struct Turn {
    _permit: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(cores: usize) -> Self {
        let parsers = cores.min(MAX_PARSERS);
        let line = |turns| (Arc::new(Semaphore::new(turns)), Budget::default());
        Self { lines: [parsers, parsers, 1, 1, 1, 1, 1].map(line) }
    }

    /// Turns are given in the order of asking.
    pub async fn turn(&self, work: Work) -> Turn {
        let (turns, waiting) = &self.lines[work as usize];
        let _counted = waiting.charge(1);
        Turn { _permit: Arc::clone(turns).acquire_owned().await.expect("it is never closed") }
    }

    pub fn waiting(&self, works: &[Work]) -> usize {
        works.iter().map(|&work| self.lines[work as usize].1.used()).sum()
    }
}

/// Runs on a blocking thread. The caller has a [`Turn`], unless it is the only one of its kind.
pub async fn blocking<T: Send + 'static>(run: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(run).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => resume_unwind(panic),
        Err(Err(_stopping)) => pending().await,
    }
}

//! A line of large frames. A few are read at a time, over all workers, and TCP holds back the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mio::Token;
use parking_lot::Mutex;

use crate::routes::ConnectionId;
use crate::server::mailbox::{Mailbox, WorkerMessage};

/// Enough to keep a worker, the parsers and the writer busy at once.
const MAX_ADMITTED: usize = 4;

/// The uptime at which a frame began. The oldest goes first, so that slow senders finish one by one.
pub type Seniority = (Duration, ConnectionId);

#[derive(Default)]
pub struct Line(Arc<Mutex<LineState>>);

#[derive(Default)]
struct LineState {
    admitted: usize,
    max_admitted: usize,
    waiting: BTreeMap<Seniority, (Arc<Mailbox>, Token)>,
}

/// A frame's place in the line, and then among the admitted. Dropping it lets the next one in.
pub struct Permit {
    line: Arc<Mutex<LineState>>,
    seniority: Seniority,
}

impl Line {
    /// There is room for `fitting` frames like this one. One is admitted even if none fits.
    pub fn join(&self, fitting: usize, seniority: Seniority, connection: (Arc<Mailbox>, Token)) -> Permit {
        let mut line = self.0.lock();
        line.max_admitted = fitting.clamp(1, MAX_ADMITTED);
        line.waiting.insert(seniority, connection);
        line.admit_next();
        Permit { line: Arc::clone(&self.0), seniority }
    }
}

impl LineState {
    fn admit_next(&mut self) {
        while self.admitted < self.max_admitted
            && let Some((_, (mailbox, token))) = self.waiting.pop_first()
        {
            self.admitted += 1;
            mailbox.send(WorkerMessage::Admitted(token));
        }
    }
}

impl Permit {
    pub fn is_admitted(&self) -> bool {
        !self.line.lock().waiting.contains_key(&self.seniority)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut line = self.line.lock();
        if line.waiting.remove(&self.seniority).is_none() {
            line.admitted -= 1;
            line.admit_next();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::server::budget::{MemoryBudget, Room};

    #[test]
    fn the_oldest_of_a_size_goes_next_and_neither_a_smaller_one_nor_a_clients_waits_for_it() {
        let (budget, (mailbox, receiver)) = (MemoryBudget::new(1), Mailbox::open().unwrap());
        let mut settings = Settings::default();
        settings.max_buffered_bytes = 64 << 20;
        let request = |room, number: usize, size| {
            let seniority = (Duration::ZERO, ConnectionId(number as u64));
            budget.request_permit(room, size, seniority, (mailbox.clone(), Token(number)), &settings)
        };
        let [first, _second, young, old, gone] =
            [1, 2, 5, 4, 3].map(|number| request(Room::Brokers, number, 7 << 20));
        assert!(first.is_admitted() && !old.is_admitted());
        assert!(request(Room::Brokers, 6, 1 << 20).is_admitted());
        assert!(request(Room::Clients, 7, 7 << 20).is_admitted());
        drop(gone);
        assert!(!old.is_admitted());
        drop(first);
        assert!(old.is_admitted() && !young.is_admitted());
        assert!(matches!(receiver.messages.try_iter().last(), Some(WorkerMessage::Admitted(Token(4)))));
    }
}

//! Which large frames may be read. A few are, over all workers, and TCP holds back the others.
//!
//! Each size class has its own line, so a broker with few topics does not wait for those with many.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use mio::Token;
use parking_lot::Mutex;

use crate::routes::ConnectionId;
use crate::server::mailbox::{Mailbox, WorkerMessage};

/// The largest frame of each size class but the last.
const CLASS_LIMITS: [usize; 3] = [512 << 10, 2 << 20, 8 << 20];

/// Enough to keep a worker, the decoders and the writer busy at once.
const MAX_ADMITTED_PER_CLASS: usize = 4;

/// When a frame began. The oldest goes first, so that slow senders finish one by one instead of all buffering at once.
pub type Seniority = (Instant, ConnectionId);

#[derive(Default)]
pub struct LargeFrameAdmission {
    classes: [Arc<Mutex<SizeClass>>; CLASS_LIMITS.len() + 1],
}

#[derive(Default)]
struct SizeClass {
    admitted: usize,
    max_admitted: usize,
    waiting: BTreeMap<Seniority, (Arc<Mailbox>, Token)>,
}

/// A frame's place in the line, and then among the admitted. Dropping it lets the next one in.
pub struct Permit {
    class: Arc<Mutex<SizeClass>>,
    seniority: Seniority,
}

impl LargeFrameAdmission {
    /// A class admits frames for about `class_bytes`, and always one. The connection gets a turn once it is admitted.
    pub fn request(
        &self,
        size: usize,
        class_bytes: usize,
        seniority: Seniority,
        connection: (Arc<Mailbox>, Token),
    ) -> Permit {
        let shared = &self.classes[CLASS_LIMITS.partition_point(|&limit| limit < size)];
        let mut class = shared.lock();
        class.max_admitted = (class_bytes / size).clamp(1, MAX_ADMITTED_PER_CLASS);
        class.waiting.insert(seniority, connection);
        class.admit_next();
        Permit { class: Arc::clone(shared), seniority }
    }
}

impl SizeClass {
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
        !self.class.lock().waiting.contains_key(&self.seniority)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut class = self.class.lock();
        if class.waiting.remove(&self.seniority).is_none() {
            class.admitted -= 1;
            class.admit_next();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_of_a_size_goes_next_and_a_smaller_one_passes() {
        let (admission, (mailbox, receiver), now) =
            (LargeFrameAdmission::default(), Mailbox::open().unwrap(), Instant::now());
        let request = |number: usize, size| {
            admission.request(
                size,
                16 << 20,
                (now, ConnectionId(number as u64)),
                (mailbox.clone(), Token(number)),
            )
        };
        let [first, _second, young, old, gone] = [1, 2, 5, 4, 3].map(|number| request(number, 7 << 20));
        assert!(first.is_admitted() && !old.is_admitted());
        assert!(request(6, 1 << 20).is_admitted());
        drop(gone);
        assert!(!old.is_admitted());
        drop(first);
        assert!(old.is_admitted() && !young.is_admitted());
        assert!(matches!(receiver.messages.try_iter().last(), Some(WorkerMessage::Admitted(Token(4)))));
    }
}

//! What every thread of one server can reach.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};
use mio::Waker;
use parking_lot::Mutex;

use super::budget::Budget;
use super::hoards::Hoards;
use super::job::{Mail, Mailbox, Queues};
use super::journal::Journal;
use super::meters::Meters;
use super::warm_start::Warmth;
use crate::config::{LiveConfig, Settings};
use crate::kv::KvStore;
use crate::net::TlsAcceptor;
use crate::routes::{Drains, Leases, Reader};

pub struct Shared {
    pub config: Arc<LiveConfig>,
    pub kv: KvStore,
    pub tls: Arc<TlsAcceptor>,
    #[cfg(feature = "controller")]
    pub controller: Option<Arc<crate::controller::Monitor>>,
    pub routes: Reader,
    pub leases: Arc<Leases>,
    pub drains: Drains,
    pub queues: Queues,
    /// By worker.
    pub mailboxes: Vec<Arc<Mailbox>>,
    pub connections: Budget,
    /// Frames half received and replies not yet sent. They have half of `maxBufferedBytes`.
    pub buffered_bytes: Budget,
    pub hoards: Hoards,
    /// Requests that wait for a thread. They have the other half, so neither kind can starve the other.
    pub queued_bytes: Budget,
    /// Route watches, from their parking to their reply.
    pub watches: Budget,
    pub meters: Meters,
    pub journal: Journal,
    pub warmth: Warmth,
    pub started: Instant,
    /// A graceful stop has begun.
    pub draining: AtomicBool,
    pub halt: Halt,
}

impl Shared {
    /// The clock of leases. It is monotonic, so a step of the wall clock expires nobody.
    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// Whether routes may be given out yet.
    #[inline]
    pub fn is_ready(&self, settings: &Settings) -> bool {
        let Settings { need_wait_for_service, wait_seconds_for_service, cluster_test, .. } = *settings;
        !need_wait_for_service
            || cluster_test
            || self.uptime() >= Duration::from_secs(wait_seconds_for_service)
    }

    /// Tells every thread to end.
    pub fn halt(&self) {
        if self.halt.sender.lock().take().is_some() {
            self.halt.acceptor.wake().expect("an open waker can be woken");
            self.mailboxes.iter().for_each(|mailbox| mailbox.send(Mail::Halt));
            self.queues.halt_dialer();
        }
    }
}

pub struct Halt {
    /// Disconnects on a halt, which wakes every thread that selects on it.
    pub signal: Receiver<()>,
    sender: Mutex<Option<Sender<()>>>,
    acceptor: Waker,
}

impl Halt {
    pub fn new(acceptor: Waker) -> Self {
        let (sender, signal) = crossbeam_channel::bounded(0);
        Self { signal, sender: Mutex::new(Some(sender)), acceptor }
    }

    pub fn is_signalled(&self) -> bool {
        self.sender.lock().is_none()
    }

    /// Waits for a queue's next item, or gives `None` on a halt.
    pub fn or_next<T>(&self, queue: &Receiver<T>) -> Option<T> {
        select_biased! {
            recv(self.signal) -> _ => None,
            recv(queue) -> item => item.ok(),
        }
    }
}

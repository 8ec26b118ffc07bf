//! The phases of a server that all its threads follow: not yet ready, serving, sending clients away, stopped.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use mio::Waker;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::config::Settings;
use crate::routes::ConnectionId;
use crate::util::unix_millis;

pub struct Lifecycle {
    pub started: Instant,
    pub started_unix_millis: u64,
    pub opened: OnceLock<PortOpened>,
    /// Set when a graceful shutdown begins, to the last connection that had come by then.
    sending_away: OnceLock<ConnectionId>,
    /// Set on a stop, with the failure that caused it, if one did.
    stopped: SetOnce<Option<String>>,
    /// Disconnects on a stop, which wakes the threads that select on it.
    pub stop_signal: Receiver<()>,
    stop_sender: Mutex<Option<Sender<()>>>,
    /// Of the threads that wait in `poll`.
    wakers: Vec<Arc<Waker>>,
}

/// When the port opened, which a warm start delays.
pub struct PortOpened {
    pub at: Instant,
    pub has_copy: bool,
    /// A warm start has read all routes of a peer that was no longer waiting for its brokers to register.
    pub has_whole_copy: bool,
}

impl Lifecycle {
    pub fn new(wakers: Vec<Arc<Waker>>) -> Self {
        let (sender, stop_signal) = crossbeam_channel::bounded(0);
        Self {
            started: Instant::now(),
            started_unix_millis: unix_millis(),
            opened: OnceLock::new(),
            sending_away: OnceLock::new(),
            stopped: SetOnce::new(),
            stop_signal,
            stop_sender: Mutex::new(Some(sender)),
            wakers,
        }
    }

    /// The clock of leases. It is monotonic, so a step of the wall clock expires nobody.
    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn time_open(&self) -> Duration {
        self.opened.get().map_or(Duration::ZERO, |opened| opened.at.elapsed())
    }

    /// How much longer live brokers may need to register.
    pub fn seconds_to_register(&self, settings: &Settings) -> u64 {
        settings.wait_seconds_for_service.saturating_sub(self.time_open().as_secs())
    }

    /// Whether the routes may still lack live brokers.
    pub fn is_filling(&self, settings: &Settings) -> bool {
        self.seconds_to_register(settings) > 0
            && !self.opened.get().is_some_and(|opened| opened.has_whole_copy)
    }

    /// Whether routes may be given out yet.
    #[inline]
    pub fn is_ready(&self, settings: &Settings) -> bool {
        !settings.need_wait_for_service || settings.cluster_test || self.seconds_to_register(settings) == 0
    }

    /// Begins a graceful shutdown: the clients up to `last` are closed once idle, and watches get `GO_AWAY`.
    pub fn send_clients_away(&self, last: ConnectionId) {
        self.sending_away.get_or_init(|| last);
    }

    /// A client that comes later may be starting, and has no route to fall back on. It is served to the end.
    pub fn sends_away(&self, connection: ConnectionId) -> bool {
        self.sending_away.get().is_some_and(|&last| connection <= last)
    }

    #[inline]
    pub fn is_sending_away(&self) -> bool {
        self.sending_away.get().is_some()
    }

    /// Tells every thread to end. Only the first call counts.
    pub fn stop(&self, failure: Option<String>) {
        if self.stopped.set(failure).is_ok() {
            self.stop_sender.lock().take();
            self.wakers.iter().for_each(|waker| waker.wake().expect("an open waker can be woken"));
        }
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.initialized()
    }

    /// Stops the server, since `what` has ended or panicked.
    pub fn fail(&self, what: &str, panic: Option<Box<dyn Any + Send>>) {
        let message = panic.as_deref().and_then(|payload| {
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied())
        });
        self.stop(Some(format!("{what} died: {}", message.unwrap_or("no cause is known"))));
    }

    pub async fn stopped(&self) {
        self.stopped.wait().await;
    }

    pub fn failure(&self) -> Option<&str> {
        self.stopped.get()?.as_deref()
    }
}

//! Holds the parked route watches, so that neither the workers nor the writer ever go through them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select};
use hashbrown::HashMap;

use crate::config::LiveConfig;
use crate::server::lifecycle::Lifecycle;
use crate::server::lookup::RouteSource;
use crate::server::mailbox::{Mailboxes, ParkedWatch};
use crate::server::watch::Watch;

/// How often deadlines, closed connections and a graceful stop are looked for.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// After comparing, the thread rests this many times as long. However fast routes change, it then takes at
/// most a quarter of one core.
const REST_FACTOR: u32 = 3;

pub struct Watcher {
    pub config: Arc<LiveConfig>,
    pub source: RouteSource,
    pub mailboxes: Mailboxes,
}

impl Watcher {
    pub fn run(self, arrivals: &Receiver<ParkedWatch>, changes: &Receiver<()>, lifecycle: &Lifecycle) {
        let mut parked = Vec::new();
        let (mut next_sweep, mut rested) = (Instant::now(), Instant::now());
        while !lifecycle.is_stopped() {
            let mut select = Select::new();
            select.recv(&lifecycle.stop_signal);
            select.recv(arrivals);
            if Instant::now() < rested {
                let _ = select.ready_deadline(rested);
            } else if parked.is_empty() {
                select.ready();
            } else {
                select.recv(changes);
                let _ = select.ready_deadline(next_sweep);
            }

            // A change may have come since the worker compared a watch, so newcomers are compared too.
            let mut newcomers: Vec<_> = arrivals.try_iter().take(arrivals.len()).collect();
            self.release_changed(&mut newcomers);
            parked.append(&mut newcomers);

            let now = Instant::now();
            if now >= rested && changes.try_recv().is_ok() {
                self.release_changed(&mut parked);
                rested = Instant::now() + now.elapsed() * REST_FACTOR;
            }
            if now >= next_sweep {
                next_sweep = now + SWEEP_INTERVAL;
                parked.retain(|one| !one.connection.is_closed());
                let refusing = Watch::refusal(lifecycle, &self.config.current()).is_some();
                let overdue = parked.extract_if(.., |one| refusing || now >= one.watch.deadline);
                ParkedWatch::hand_back(overdue.collect(), &self.mailboxes);
            }
        }
    }

    /// Assembles each route once, however many watch it.
    fn release_changed(&self, parked: &mut Vec<ParkedWatch>) {
        let settings = self.config.current();
        let view = self.source.view(&settings);
        let (mut digests, mut body) = (HashMap::with_capacity(parked.len()), Vec::new());
        let is_outdated = parked.iter().map(|ParkedWatch { watch, .. }| {
            let digest =
                digests.entry(&watch.lookup).or_insert_with(|| watch.current_digest(&view, &mut body));
            watch.digest != Some(*digest)
        });
        let mut outdated = is_outdated.collect::<Vec<_>>().into_iter();
        drop(digests);
        let changed = parked.extract_if(.., |_| outdated.next() == Some(true)).collect();
        ParkedWatch::hand_back(changed, &self.mailboxes);
    }
}

//! Holds the parked route watches, so that neither the workers nor the writer ever go through them.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select};
use hashbrown::HashMap;

use crate::server::job::Parked;
use crate::server::shared::Shared;
use crate::server::watch::Present;

/// How often deadlines, closed connections and a graceful stop are looked for.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// After comparing, the thread rests this many times as long. However fast routes change, it then takes at
/// most a quarter of one core.
const REST_FACTOR: u32 = 3;

pub fn run(shared: &Shared, arrivals: &Receiver<Parked>, changes: &Receiver<()>) {
    let mut parked = Vec::new();
    let (mut next_sweep, mut rested) = (Instant::now(), Instant::now());
    while !shared.halt.is_signalled() {
        let mut select = Select::new();
        select.recv(&shared.halt.signal);
        select.recv(arrivals);
        if Instant::now() < rested {
            let _ = select.ready_deadline(rested);
        } else if parked.is_empty() {
            select.ready();
        } else {
            select.recv(changes);
            let _ = select.ready_deadline(next_sweep);
        }

        // A change may have come between a worker's look and the arrival, so newcomers are compared too.
        let mut newcomers: Vec<_> = arrivals.try_iter().take(arrivals.len()).collect();
        release_changed(&mut newcomers, shared);
        parked.append(&mut newcomers);

        let now = Instant::now();
        if now >= rested && changes.try_recv().is_ok() {
            release_changed(&mut parked, shared);
            rested = Instant::now() + now.elapsed() * REST_FACTOR;
        }
        if now >= next_sweep {
            next_sweep = now + SWEEP_INTERVAL;
            parked.retain(|one| !one.link.is_closed());
            let refusing = Present::load(shared, &shared.config.current()).refusal().is_some();
            let overdue = parked.extract_if(.., |one| refusing || now >= one.watch.deadline);
            Parked::hand_back(overdue.collect(), &shared.mailboxes);
        }
    }
}

fn release_changed(parked: &mut Vec<Parked>, shared: &Shared) {
    let mut outdated = find_outdated(parked, shared).into_iter();
    Parked::hand_back(parked.extract_if(.., |_| outdated.next() == Some(true)).collect(), &shared.mailboxes);
}

/// Assembles each route once, however many watch it.
fn find_outdated(parked: &[Parked], shared: &Shared) -> Vec<bool> {
    let settings = shared.config.current();
    let present = Present::load(shared, &settings);
    let (mut digests, mut body) = (HashMap::with_capacity(parked.len()), Vec::new());
    let is_outdated = parked.iter().map(|Parked { watch, .. }| {
        let query = present.query(watch);
        let subject = (query.topic, query.zone, query.form as u8);
        watch.digest != Some(*digests.entry(subject).or_insert_with(|| present.digest(&query, &mut body)))
    });
    is_outdated.collect()
}

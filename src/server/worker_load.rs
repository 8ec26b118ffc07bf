//! Which worker gets the next connection.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::net::budget::Budget;

#[derive(Default)]
pub struct WorkerLoad {
    pub connections: Budget,
    busy_percent: AtomicUsize,
}

impl WorkerLoad {
    /// `share` is that of a core which the worker has lately used.
    pub fn note_busy(&self, share: f64) {
        self.busy_percent.store((100.0 * share.min(1.0)) as usize, Relaxed);
    }

    /// The lightest worker is next. One that is always busy gets half as many as an idle one: going by that alone
    /// would send a whole crowd to one worker, since it is known only a second later.
    pub fn weight(&self) -> usize {
        (self.connections.used() + 1) * (100 + self.busy_percent.load(Relaxed))
    }
}

#[cfg(test)]
#[test]
fn connections_fill_the_gaps_that_others_left_and_spare_a_busy_worker() {
    let loads: [WorkerLoad; 3] = Default::default();
    let _stayed = loads[0].connections.charge(30);
    loads[2].note_busy(1.0);
    let lightest = || loads.iter().min_by_key(|load| load.weight()).unwrap();
    let _dealt = Vec::from_iter((0..70).map(|_| lightest().connections.charge(1)));
    assert_eq!(loads.each_ref().map(|load| load.connections.used()), [40, 40, 20]);
}

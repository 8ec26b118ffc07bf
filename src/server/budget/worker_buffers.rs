//! What one worker's connections have buffered. A frame that comes in two reads writes to no counter of other workers.

use super::{MemoryBudget, Room};
use crate::config::Settings;
use crate::net::budget::{Budget, Charge};

/// A room's count may be off by one part in so many of `maxBufferedBytes` for each worker: 32 kB by default.
const SLACK_ONE_IN: usize = 32 << 10;

/// By [`Room`]: the worker's own count, and what the room has been told of it.
pub struct WorkerBuffers([(Budget, Charge); 2]);

impl WorkerBuffers {
    pub fn new(budget: &MemoryBudget) -> Self {
        Self(budget.rooms.each_ref().map(|room| (Budget::default(), room.buffers.charge(0))))
    }

    pub fn of(&self, room: Room) -> &Budget {
        &self.0[room as usize].0
    }

    /// Tells the rooms of a large change.
    #[inline]
    pub fn report_drift(&mut self, settings: &Settings) {
        let slack = settings.max_buffered_bytes / SLACK_ONE_IN;
        if self.0.iter().any(|(own, told)| own.used().abs_diff(told.amount()) > slack) {
            self.report();
        }
    }

    pub fn report(&mut self) {
        self.0.iter_mut().for_each(|(own, told)| told.set(own.used()));
    }
}

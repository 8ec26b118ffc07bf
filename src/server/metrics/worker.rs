//! A worker's counts of requests, and how long they took.

use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::values::{Counter, Histogram, LastProgress};
use crate::wire::code::response;

/// Look-ups have the first row of the request table.
const LOOKUP_ROW: usize = 0;

pub const RESULTS: [&str; 7] =
    ["success", "not_found", "busy", "forbidden", "unsupported", "go_away", "error"];

/// The place of a response code in [`RESULTS`].
const fn result_of(code: i32) -> usize {
    match code {
        response::SUCCESS => 0,
        response::TOPIC_NOT_EXIST | response::QUERY_NOT_FOUND => 1,
        response::SYSTEM_BUSY => 2,
        response::NO_PERMISSION => 3,
        response::REQUEST_CODE_NOT_SUPPORTED => 4,
        response::GO_AWAY => 5,
        _ => 6,
    }
}

pub struct WorkerMetrics {
    /// By row of the request table. A peer can send any code, so those without a row share one more.
    pub requests: Box<[CachePadded<RequestMetrics>]>,
    pub lookup_rounds: Histogram,
    pub progress: LastProgress,
}

#[derive(Default)]
pub struct RequestMetrics {
    /// By place in [`RESULTS`].
    pub results: [Counter; RESULTS.len()],
    /// Of the requests that another thread answered.
    pub queued: Histogram,
}

/// Times a request that goes to another thread.
#[derive(Clone, Copy)]
pub struct RequestTimer {
    row: usize,
    start: Instant,
}

impl RequestTimer {
    pub fn start(row: usize) -> Self {
        Self { row, start: Instant::now() }
    }
}

impl WorkerMetrics {
    pub(super) fn new(request_rows: usize) -> Self {
        let requests = (0..=request_rows).map(|_| CachePadded::default()).collect();
        Self { requests, lookup_rounds: Histogram::default(), progress: LastProgress::default() }
    }

    #[inline]
    pub fn count_lookups(&self, found: u64, missing: u64) {
        let results = &self.requests[LOOKUP_ROW].results;
        results[result_of(response::SUCCESS)].add(found);
        results[result_of(response::TOPIC_NOT_EXIST)].add(missing);
    }

    pub fn count_request(&self, row: usize, response_code: i32) {
        self.requests[row].results[result_of(response_code)].add(1);
    }

    pub fn count_job(&self, timer: RequestTimer, response_code: i32) {
        self.count_request(timer.row, response_code);
        self.requests[timer.row].queued.record(timer.start.elapsed());
    }

    fn lookups(&self) -> u64 {
        self.requests[LOOKUP_ROW].results.iter().map(Counter::get).sum()
    }
}

/// Times a round of events, from waking to the last reply: no look-up of that round took longer.
///
/// Reading the clock costs a fair part of a look-up, so a busy worker times one round in each interval.
pub struct RoundTimer<'a> {
    metrics: &'a WorkerMetrics,
    next_sample: Instant,
    /// The number of look-ups when a timed round began.
    lookups_before: Option<u64>,
}

impl<'a> RoundTimer<'a> {
    const INTERVAL: Duration = Duration::from_millis(1);

    pub fn new(metrics: &'a WorkerMetrics, now: Instant) -> Self {
        Self { metrics, next_sample: now, lookups_before: None }
    }

    #[inline]
    pub fn begin(&mut self, woke: Instant) {
        self.lookups_before = (woke >= self.next_sample).then(|| self.metrics.lookups());
    }

    #[inline]
    pub fn end(&mut self, woke: Instant) {
        if self.lookups_before.is_some_and(|before| before != self.metrics.lookups()) {
            self.metrics.lookup_rounds.record(woke.elapsed());
            self.next_sample = woke + Self::INTERVAL;
        }
    }
}

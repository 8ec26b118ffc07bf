//! A worker's counts of requests, and how long they took.

use std::time::{Duration, Instant};

use super::{Count, Pulse, Timings};
use crate::wire::code::request::*;
use crate::wire::code::response;

/// The request codes that have counts of their own. A peer can send any number, so the rest share one.
pub const CODES: &[i32] = &[
    GET_ROUTEINFO_BY_TOPIC,
    WATCH_ROUTE,
    BROKER_HEARTBEAT,
    QUERY_DATA_VERSION,
    REGISTER_BROKER,
    UNREGISTER_BROKER,
    GET_BROKER_MEMBER_GROUP,
    GET_BROKER_CLUSTER_INFO,
    PUT_KV_CONFIG,
    GET_KV_CONFIG,
    DELETE_KV_CONFIG,
    GET_KVLIST_BY_NAMESPACE,
    WIPE_WRITE_PERM_OF_BROKER,
    ADD_WRITE_PERM_OF_BROKER,
    REGISTER_TOPIC_IN_NAMESRV,
    DELETE_TOPIC_IN_NAMESRV,
    GET_ALL_TOPIC_LIST_FROM_NAMESERVER,
    GET_TOPICS_BY_CLUSTER,
    GET_SYSTEM_TOPIC_LIST_FROM_NS,
    GET_UNIT_TOPIC_LIST,
    GET_HAS_UNIT_SUB_TOPIC_LIST,
    GET_HAS_UNIT_SUB_UNUNIT_TOPIC_LIST,
    UPDATE_NAMESRV_CONFIG,
    GET_NAMESRV_CONFIG,
];
/// The place of look-ups in [`CODES`].
const LOOKUP: usize = 0;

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

fn place_of(code: i32) -> usize {
    CODES.iter().position(|&known| known == code).unwrap_or(CODES.len())
}

#[derive(Default)]
pub struct WorkerMeter {
    /// By place in [`CODES`], with all other codes last; then by place in [`RESULTS`].
    pub requests: [[Count; RESULTS.len()]; CODES.len() + 1],
    /// By code, for requests that another thread answered.
    pub jobs: [Timings; CODES.len() + 1],
    pub lookup_rounds: Timings,
    pub pulse: Pulse,
}

/// Travels with a job, to be counted when its reply comes back.
#[derive(Clone, Copy)]
pub struct Receipt {
    code: i32,
    at: Instant,
}

impl Receipt {
    pub fn new(code: i32) -> Self {
        Self { code, at: Instant::now() }
    }
}

impl WorkerMeter {
    #[inline]
    pub fn count_lookups(&self, found: u64, missing: u64) {
        self.requests[LOOKUP][result_of(response::SUCCESS)].add(found);
        self.requests[LOOKUP][result_of(response::TOPIC_NOT_EXIST)].add(missing);
    }

    pub fn count_request(&self, code: i32, response_code: i32) {
        self.requests[place_of(code)][result_of(response_code)].add(1);
    }

    pub fn count_job(&self, receipt: Receipt, response_code: i32) {
        self.count_request(receipt.code, response_code);
        self.jobs[place_of(receipt.code)].record(receipt.at.elapsed());
    }

    fn lookups(&self) -> u64 {
        self.requests[LOOKUP].iter().map(Count::get).sum()
    }
}

/// Times a round of events, from waking to the last reply: no look-up of that round took longer.
///
/// Reading the clock costs a fair part of a look-up, so a busy worker times one round in each interval.
pub struct RoundTimer<'a> {
    meter: &'a WorkerMeter,
    next_sample: Instant,
    /// The number of look-ups when a timed round began.
    lookups_before: Option<u64>,
}

impl<'a> RoundTimer<'a> {
    const INTERVAL: Duration = Duration::from_millis(1);

    pub fn new(meter: &'a WorkerMeter, now: Instant) -> Self {
        Self { meter, next_sample: now, lookups_before: None }
    }

    #[inline]
    pub fn begin(&mut self, woke: Instant) {
        self.lookups_before = (woke >= self.next_sample).then(|| self.meter.lookups());
    }

    #[inline]
    pub fn end(&mut self, woke: Instant) {
        if self.lookups_before.is_some_and(|before| before != self.meter.lookups()) {
            self.meter.lookup_rounds.record(woke.elapsed());
            self.next_sample = woke + Self::INTERVAL;
        }
    }
}

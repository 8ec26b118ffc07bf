//! The limits on what peers make the server hold.
//!
//! Brokers and clients each have a room of half of `maxBufferedBytes`, so neither can crowd the other out. Whatever
//! is held for a connection is charged to its room, and both rooms follow the same rules:
//!
//! | What is held | When there is no more room |
//! |---|---|
//! | A request that waits | The next one gets code 2 |
//! | A parked route watch | The next client has to poll |
//! | Half a frame, or unsent replies | The connections that have been stuck longest are closed |
//! | A frame of several reads | It waits in TCP for a permit from its [`mod@line`] |
//!
//! [`Shares`] has the sizes. Connections themselves take [`seats`].

mod line;
mod seats;
mod worker_buffers;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use mio::Token;

use self::line::Line;
pub use self::line::{Permit, Seniority};
pub use self::seats::Seats;
pub use self::worker_buffers::WorkerBuffers;
use super::mailbox::Mailbox;
use crate::config::Settings;
use crate::net::budget::{Budget, Charge};

/// The largest frame of each of the brokers' lines but the last. A broker with few topics does not wait for those
/// with many. Clients have one line.
const LINE_LIMITS: [usize; 3] = [512 << 10, 2 << 20, 8 << 20];

/// One connection may park one in this many of the watches that there is room for.
const WATCHERS_AT_LEAST: usize = 4;

const NOT_STUCK: u64 = u64::MAX;

/// How `maxBufferedBytes` is divided.
struct Shares {
    /// For all that one room holds.
    room: usize,
    /// Of a room, for requests that wait.
    requests: usize,
    /// Anyone may send queries and leave them waiting, so those stop early enough to leave room for writes.
    queries: usize,
    /// Of the clients' room.
    watches: usize,
    /// What is left for buffers when the others are full. They may also use what the others do not.
    buffers: usize,
    /// Beside the rooms: for the frames that one line has admitted, and for the one body that is being inflated.
    large: usize,
}

impl Shares {
    fn of(settings: &Settings) -> Self {
        let room = settings.max_buffered_bytes / 2;
        let (half, quarter) = (room / 2, room / 4);
        Self { room, requests: half, queries: quarter, watches: quarter, buffers: quarter, large: half }
    }
}

/// The most that a compressed registration may inflate to.
pub fn inflation_limit(settings: &Settings) -> usize {
    settings.max_inflated_bytes.min(Shares::of(settings).large)
}

/// A connection is in the brokers' room once it has been allowed a broker's request, or has begun a large one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Brokers,
    Clients,
}

/// What a request may make the server hold, and what it may overtake. Every row of the request table states one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Answered in its connection's turn, so it holds nothing.
    Immediate,
    /// Waits for a change of its route, and holds up nothing else.
    Parked,
    /// A write that may give its connection a lease. A large one keeps its permit until it is applied.
    Registration,
    /// Runs after its connection's earlier writes, even if that has closed by then.
    Write,
    /// Changes nothing, and sees its connection's earlier writes.
    Read,
    /// Changes nothing, and overtakes its connection's writes: a broker's must not wait for its own registration.
    Query,
}

impl Class {
    pub fn writes(self) -> bool {
        matches!(self, Self::Registration | Self::Write)
    }
}

pub struct MemoryBudget {
    /// By [`Room`].
    rooms: [RoomUse; 2],
    pub watch_count: Budget,
    watch_bytes: Budget,
    /// The frames that have a permit.
    admitted: Budget,
    broker_lines: [Line; LINE_LIMITS.len() + 1],
    client_line: Line,
}

struct RoomUse {
    buffers: Budget,
    requests: Budget,
    /// By worker: since when its oldest buffer has been stuck, in microseconds of uptime. An entry moves later only
    /// when its worker looks for a connection to close, so it may overstate the age.
    stuck_since: Box<[CachePadded<AtomicU64>]>,
}

/// A request's place in the budget, from its arrival to its reply.
pub struct Reservation {
    charge: Charge,
    /// With the account that the request moves to when it gives the permit up.
    permit: Option<(Permit, Budget)>,
}

impl Reservation {
    /// Lets the next large frame in, before a wait that may be long.
    pub fn release_permit(&mut self) {
        if let Some((_, requests)) = self.permit.take() {
            self.charge.move_to(&requests);
        }
    }
}

impl MemoryBudget {
    pub fn new(worker_count: usize) -> Self {
        let room = || RoomUse {
            buffers: Budget::default(),
            requests: Budget::default(),
            stuck_since: (0..worker_count).map(|_| AtomicU64::new(NOT_STUCK).into()).collect(),
        };
        Self {
            rooms: [room(), room()],
            watch_count: Budget::default(),
            watch_bytes: Budget::default(),
            admitted: Budget::default(),
            broker_lines: Default::default(),
            client_line: Line::default(),
        }
    }

    /// `None` if there is no room. A frame that has a permit is never refused.
    pub fn reserve(
        &self,
        room: Room,
        class: Class,
        bytes: usize,
        permit: Option<Permit>,
        settings: &Settings,
    ) -> Option<Reservation> {
        let (requests, shares) = (&self.rooms[room as usize].requests, Shares::of(settings));
        if let Some(permit) = permit {
            let permit = Some((permit, requests.clone()));
            return Some(Reservation { charge: self.admitted.charge(bytes), permit });
        }
        let limit = if class.writes() { shares.requests } else { shares.queries };
        (requests.used() <= limit).then(|| Reservation { charge: requests.charge(bytes), permit: None })
    }

    /// Room for one more watch of a connection that has `own` of them, in number and in bytes, or the setting that
    /// forbids it.
    pub fn reserve_watch(
        &self,
        bytes: usize,
        own: [usize; 2],
        settings: &Settings,
    ) -> Result<[Charge; 2], &'static str> {
        let reserve = |all: &Budget, amount, own, limit: usize, setting| {
            let charge = all.charge(amount);
            if all.used() <= limit && own < limit.div_ceil(WATCHERS_AT_LEAST) {
                Ok(charge)
            } else {
                Err(setting)
            }
        };
        Ok([
            reserve(&self.watch_count, 1, own[0], settings.max_route_watches, "maxRouteWatches")?,
            reserve(&self.watch_bytes, bytes, own[1], Shares::of(settings).watches, "maxBufferedBytes")?,
        ])
    }

    /// Puts a large frame in its line. The connection gets a turn once it is admitted.
    pub fn request_permit(
        &self,
        room: Room,
        size: usize,
        seniority: Seniority,
        connection: (Arc<Mailbox>, Token),
        settings: &Settings,
    ) -> Permit {
        let line = match room {
            Room::Brokers => &self.broker_lines[LINE_LIMITS.partition_point(|&limit| limit < size)],
            Room::Clients => &self.client_line,
        };
        line.join(Shares::of(settings).large / size, seniority, connection)
    }

    /// What buffers are charged to. Without a permit, a connection's go through its [`WorkerBuffers`].
    #[inline]
    pub fn buffers(&self, room: Room, has_permit: bool) -> &Budget {
        if has_permit { &self.admitted } else { &self.rooms[room as usize].buffers }
    }

    /// Whether someone would have to be closed if a room's buffers grew by `more`.
    pub fn is_overfull(&self, room: Room, more: usize, settings: &Settings) -> bool {
        let (RoomUse { buffers, requests, .. }, shares) = (&self.rooms[room as usize], Shares::of(settings));
        let (buffers, watches) =
            (buffers.used() + more, (room == Room::Clients).then_some(&self.watch_bytes));
        buffers > shares.buffers && buffers + requests.used() + watches.map_or(0, Budget::used) > shares.room
    }

    /// Whether to read in small steps, so that more frames need a permit and wait in TCP.
    pub fn is_short(&self, room: Room, settings: &Settings) -> bool {
        let RoomUse { buffers, requests, .. } = &self.rooms[room as usize];
        buffers.used() + requests.used() > Shares::of(settings).buffers
    }

    /// One of a worker's connections has held buffers since this uptime.
    pub fn note_stuck(&self, room: Room, worker: usize, since: Duration) {
        self.rooms[room as usize].stuck_since[worker].fetch_min(since.as_micros() as u64, Relaxed);
    }

    /// Records a worker's true oldest, and names another worker that may have an older one.
    pub fn older_elsewhere(&self, room: Room, worker: usize, since: Option<Duration>) -> Option<usize> {
        let (all, own) = (
            &self.rooms[room as usize].stuck_since,
            since.map_or(NOT_STUCK, |since| since.as_micros() as u64),
        );
        all[worker].store(own, Relaxed);
        let (oldest, holder) = all.iter().map(|since| since.load(Relaxed)).zip(0..).min()?;
        (oldest < own).then_some(holder)
    }

    /// Bytes, under the label values of `waypost_buffered_bytes`.
    pub fn uses(&self) -> [(&'static str, usize); 4] {
        [
            ("connections", self.rooms.iter().map(|room| room.buffers.used()).sum()),
            ("queues", self.rooms.iter().map(|room| room.requests.used()).sum()),
            ("admitted", self.admitted.used()),
            ("watches", self.watch_bytes.used()),
        ]
    }
}

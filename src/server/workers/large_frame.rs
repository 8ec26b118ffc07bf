//! A frame that takes several reads. It is read while it has a [`Permit`], and keeps that while its sender keeps up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::Token;

use super::context::WorkerContext;
use crate::routes::ConnectionId;
use crate::server::budget::{Permit, Room, Seniority};

/// How often an admitted frame has to show progress. It is also what a stalled one costs those behind it.
pub const PACE_INTERVAL: Duration = Duration::from_millis(50);

/// What has to arrive in each interval. A slower frame makes way for others, whose bytes then add to its own.
const FAST_PACE_BYTES: usize = 256 << 10;
/// When memory is short, it is enough to finish within a broker's `registerBrokerTimeoutMills`.
const SLOW_PACE_INTERVALS: usize = (24_000 / PACE_INTERVAL.as_millis()) as usize;

/// If the buffers have no room for a frame that loses its permit, someone is closed. A hiccup must not cause that.
const INTERVALS_BEFORE_SHEDDING: u32 = 20;

pub struct LargeFrame {
    size: usize,
    pub room: Room,
    seniority: Seniority,
    state: AdmissionState,
}

enum AdmissionState {
    /// So many bytes may be read without a permit, so a slow sender seldom queues for one.
    Unadmitted {
        up_to: usize,
    },
    /// It would only occupy a permit until the connection's earlier write is done.
    BehindWrite,
    Waiting(Permit),
    /// With the time and the bytes received at the last check of its pace.
    Admitted(Permit, Instant, usize),
}

impl LargeFrame {
    pub fn new(size: usize, room: Room, id: ConnectionId, context: &WorkerContext) -> Self {
        Self {
            size,
            room,
            seniority: (context.uptime, id),
            state: AdmissionState::Unadmitted { up_to: context.read_limit },
        }
    }

    pub fn is_held_back(&self) -> bool {
        matches!(self.state, AdmissionState::BehindWrite | AdmissionState::Waiting(_))
    }

    pub fn is_admitted(&self) -> bool {
        matches!(self.state, AdmissionState::Admitted(..))
    }

    /// Joins the line when it has to, and notices when it is admitted.
    pub fn advance(&mut self, received: usize, is_writing: bool, token: Token, context: &mut WorkerContext) {
        let permit = match std::mem::replace(&mut self.state, AdmissionState::BehindWrite) {
            kept @ AdmissionState::Admitted(..) => return self.state = kept,
            kept @ AdmissionState::Unadmitted { up_to } if received < up_to => return self.state = kept,
            AdmissionState::Waiting(permit) => permit,
            _ if is_writing => return,
            _ => {
                let (server, connection) = (context.server, (Arc::clone(context.mailbox), token));
                server.budget.request_permit(
                    self.room,
                    self.size,
                    self.seniority,
                    connection,
                    &server.config.current(),
                )
            }
        };
        self.state = if permit.is_admitted() {
            context.admitted.insert(token);
            AdmissionState::Admitted(permit, context.now, received)
        } else {
            AdmissionState::Waiting(permit)
        };
    }

    /// Gives up the permit if the sender is slow. Call it only when the worker has read all that has come.
    pub fn check_pace(&mut self, received: usize, context: &WorkerContext) {
        let AdmissionState::Admitted(_, checked_at, received_then) = &mut self.state else { return };
        let (budget, settings) = (&context.server.budget, context.server.config.current());
        let slow_pace = self.size.div_ceil(SLOW_PACE_INTERVALS);
        let (intervals, pace) = if budget.is_overfull(self.room, received, &settings) {
            (INTERVALS_BEFORE_SHEDDING, INTERVALS_BEFORE_SHEDDING as usize * slow_pace)
        } else {
            (1, if budget.is_short(self.room, &settings) { slow_pace } else { FAST_PACE_BYTES })
        };
        if context.now < *checked_at + PACE_INTERVAL * intervals {
            return;
        }
        if received < *received_then + pace {
            self.state = AdmissionState::Unadmitted { up_to: received + context.read_limit };
        } else {
            (*checked_at, *received_then) = (context.now, received);
        }
    }

    pub fn into_permit(self) -> Option<Permit> {
        match self.state {
            AdmissionState::Admitted(permit, ..) => Some(permit),
            _ => None,
        }
    }
}

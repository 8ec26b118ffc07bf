//! Whether a broker runs, judged from its own connection and from its answers at its address.
//!
//! | What happens | A broker that has answered | One that has not |
//! |---|---|---|
//! | Its connection closes | Is asked, and goes only if it refuses | Goes, unless the server had kept it waiting |
//! | It falls silent | Is hidden until it answers or speaks | Is hidden once keep-alive ends its connection |
//!
//! No answer renews a lease, so all of this lasts only as long as the broker's own last word does.
//! A lent broker counts as one whose connection has closed. No broker is hidden while a peer hears it.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::offer::FRESH_TIME;

/// Where a registration came from. No other host is dialled for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sender {
    pub host: IpAddr,
    pub is_tls: bool,
}

/// How a broker's own connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Close {
    Plain,
    /// The server had kept the broker waiting, or closed it to make room. That says nothing of the broker.
    OurFault,
    /// At this time its host had acknowledged nothing for [`keep_alive_time`].
    TimedOut(Duration),
}

/// What came of asking a broker at its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Given,
    /// It answered with an exception, which it also logs. So it is asked again only after a close.
    Complaint,
    Refused,
    Missing,
    /// The address is not on the sender's host, or no descriptor is free.
    NotAsked,
}

/// It is shorter than `limit`, so that a server that is cut off has lost all connections before it hides anyone.
pub fn keep_alive_time(limit: Duration) -> Duration {
    limit * 4 / 5
}

/// It lasts over a broker's registrations, while they come from one sender.
#[derive(Clone, Copy, Debug)]
pub struct Contact {
    link: Link,
    reach: Reach,
    /// Silence before this time does not hide the broker, since the server did not listen.
    counted_from: Duration,
    /// When a peer last said that it hears the broker.
    pub(super) heard_by_peer: Option<Duration>,
    /// It is lent, and hidden where it is registered. That decides if we have no word of our own.
    pub(super) is_hidden_by_peer: bool,
    pub is_hidden: bool,
    /// Whether its connection is to have TCP keep-alive. For one that answers, a short outage would only end it.
    pub has_keep_alive: bool,
}

/// The connection of its last registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Link {
    Open,
    /// It closed before the broker had ever answered, so the next answer decides.
    InDoubt,
    Closed,
    TimedOut(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reach {
    Unknown,
    AnsweredAt(Duration),
    /// The broker speaks, but nothing answers at its address.
    Unreachable,
    NotAsked,
}

/// What was known when a question was sent. Whatever happens after that, its failure cannot speak for.
#[derive(Clone, Copy, Debug)]
pub struct Question {
    link: Link,
    spoke: Duration,
}

/// `spoke` is the time of the broker's last heartbeat or registration, and `limit` is `brokerSilenceMillis`.
impl Contact {
    pub fn new(may_ask: bool) -> Self {
        let reach = if may_ask { Reach::Unknown } else { Reach::NotAsked };
        Self {
            link: Link::Open,
            reach,
            counted_from: Duration::ZERO,
            heard_by_peer: None,
            is_hidden_by_peer: false,
            is_hidden: false,
            has_keep_alive: true,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.link == Link::Open
    }

    pub fn has_answered(&self) -> bool {
        matches!(self.reach, Reach::AnsweredAt(_))
    }

    pub fn is_unreachable(&self) -> bool {
        self.reach == Reach::Unreachable
    }

    pub fn may_ask(&self) -> bool {
        self.reach != Reach::NotAsked
    }

    /// Its connection has closed, and the broker stays for now.
    pub fn is_disconnected(&self) -> bool {
        matches!(self.link, Link::Closed | Link::TimedOut(_))
    }

    pub(super) fn note_registration(&mut self) {
        (self.link, self.is_hidden, self.has_keep_alive) = (Link::Open, false, !self.has_answered());
        self.is_hidden_by_peer = false;
    }

    pub(super) fn note_loan(&mut self) {
        self.link = Link::Closed;
    }

    /// Says whether the broker stays.
    pub(super) fn note_close(&mut self, close: Close) -> bool {
        self.link = match (self.reach, close) {
            (_, Close::TimedOut(at)) => Link::TimedOut(at),
            (Reach::AnsweredAt(_), _) | (_, Close::OurFault) => Link::Closed,
            (Reach::Unknown, Close::Plain) => Link::InDoubt,
            (Reach::Unreachable | Reach::NotAsked, Close::Plain) => return false,
        };
        true
    }

    pub(super) fn question(&self, spoke: Duration) -> Question {
        Question { link: self.link, spoke }
    }

    /// Says whether the broker stays.
    pub(super) fn note_answer(
        &mut self,
        to: Question,
        answer: Answer,
        now: Duration,
        limit: Duration,
    ) -> bool {
        let is_gone = match (to.link, answer) {
            (_, Answer::NotAsked) => self.link == Link::InDoubt,
            (Link::Open, _) | (_, Answer::Given | Answer::Complaint) => false,
            (Link::InDoubt, _) => true,
            (Link::Closed | Link::TimedOut(_), _) => answer == Answer::Refused && self.has_answered(),
        };
        if self.link == Link::InDoubt && matches!(answer, Answer::Given | Answer::Complaint) {
            self.link = Link::Closed;
        }
        self.reach = match (answer, self.reach) {
            (Answer::Given, _) => Reach::AnsweredAt(now),
            (Answer::Complaint, _) => Reach::Unknown,
            (Answer::NotAsked, _) => Reach::NotAsked,
            // If it still speaks long after its last answer, the fault is in the way to it. To go on counting
            // would hide it between any two registrations.
            (_, Reach::AnsweredAt(at)) if to.spoke < at + limit => self.reach,
            _ => Reach::Unreachable,
        };
        !is_gone
    }

    /// When it was last heard, if its silence since then means anything.
    pub(super) fn last_heard(&self, spoke: Duration, limit: Duration) -> Option<Duration> {
        match (self.reach, self.link) {
            (Reach::AnsweredAt(at), _) => Some(at.max(spoke)),
            (_, Link::TimedOut(at)) if spoke < at => Some(at.saturating_sub(keep_alive_time(limit))),
            _ => None,
        }
    }

    /// Whether it shows that the server can hear. Keep-alive vouches for an open connection.
    pub(super) fn is_heard(&self, spoke: Duration, now: Duration, limit: Duration) -> bool {
        match self.last_heard(spoke, limit) {
            None if self.is_connected() && self.has_keep_alive => true,
            heard => now < heard.unwrap_or(spoke) + limit / 2,
        }
    }

    pub(super) fn should_hide(&self, spoke: Duration, now: Duration, limit: Duration) -> bool {
        let counted_from = if self.is_hidden { Duration::ZERO } else { self.counted_from };
        let is_overruled = self.heard_by_peer.is_some_and(|at| now < at + FRESH_TIME.max(limit / 2));
        let is_silent = |heard: Duration| now >= heard.max(counted_from) + limit;
        !is_overruled && self.last_heard(spoke, limit).map_or(self.is_hidden_by_peer, is_silent)
    }

    /// Takes a time off its silence.
    pub(super) fn excuse(&mut self, unheard: Duration, spoke: Duration, now: Duration) {
        let answered = if let Reach::AnsweredAt(at) = self.reach { at } else { Duration::ZERO };
        self.counted_from = now.min(self.counted_from.max(spoke).max(answered) + unheard);
    }

    /// The server hears nobody, so the fault may be its own.
    pub(super) fn forgive(&mut self, now: Duration) {
        self.counted_from = now;
        if !self.is_hidden && matches!(self.link, Link::TimedOut(_)) {
            self.link = Link::Closed;
        }
    }
}

//! Following one route: by a parked request where the server has that, and by polling where it has not.

use std::fmt;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::name_servers::{CALL_TIME, read_route};
use super::{Error, NameServers};
use crate::net::remoting::Request;
use crate::wire::body::Route;
use crate::wire::code::{request, response};
use crate::wire::watch::{DIGEST_FIELD, HOLD_FIELD};

/// A server that vanishes without closing the connection goes unnoticed for this long.
const MAX_HOLD: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// The route of one topic, and then each change to it. Made by [`Client::watch`](super::Client::watch).
pub struct RouteWatch {
    name_servers: NameServers,
    topic: String,
    poll_interval: Duration,
    /// The server's name for the answer that it last gave.
    digest: Option<String>,
    not_before: Instant,
    pause_after_error: Duration,
    reported: Option<Option<Route>>,
}

impl RouteWatch {
    pub(super) fn new(name_servers: NameServers, topic: &str, poll_interval: Duration) -> Self {
        Self {
            name_servers,
            topic: topic.to_owned(),
            poll_interval,
            digest: None,
            not_before: Instant::now(),
            pause_after_error: FIRST_PAUSE,
            reported: None,
        }
    }

    /// Returns the route at once the first time, and after that when it has changed. `None` says that the
    /// topic has no route. Changes in quick succession may come as one.
    ///
    /// After an error, call it again: it pauses, and then carries on. Cancelling it loses no change.
    pub async fn next(&mut self) -> Result<Option<Route>, Error> {
        loop {
            let route = self.next_answer().await?;
            if self.reported.as_ref() != Some(&route) {
                self.reported = Some(route.clone());
                return Ok(route);
            }
        }
    }

    /// Returns on a change, and also after each poll interval without one.
    pub(super) async fn next_answer(&mut self) -> Result<Option<Route>, Error> {
        sleep_until(self.not_before).await;
        let answer = self.ask().await;
        if answer.is_ok() {
            self.pause_after_error = FIRST_PAUSE;
        } else {
            // At random, so that a server that comes back is not met by all of its clients at once.
            let pause = self.pause_after_error.min(self.poll_interval);
            self.not_before = Instant::now() + pause.mul_f32(0.5 + fastrand::f32() / 2.0);
            self.pause_after_error = pause * 2;
            self.digest = None;
        }
        answer
    }

    async fn ask(&mut self) -> Result<Option<Route>, Error> {
        let start = Instant::now();
        if self.name_servers.may_have_watch() {
            let mut request = Request::new(request::WATCH_ROUTE).field("topic", &self.topic);
            let mut hold = Duration::ZERO;
            if let Some(digest) = &self.digest {
                hold = self.poll_interval.min(MAX_HOLD);
                request = request.field(DIGEST_FIELD, digest).field(HOLD_FIELD, hold.as_millis());
            }
            let response = self.name_servers.call_within(request, hold + CALL_TIME).await?;
            if response.code != response::REQUEST_CODE_NOT_SUPPORTED {
                let digest = response.fields.get(DIGEST_FIELD).cloned();
                if digest.is_none() {
                    self.not_before = start + self.poll_interval; // The server has no room to park it.
                } else if digest == self.digest {
                    self.not_before = start + hold.min(FIRST_PAUSE); // Never a busy loop.
                }
                self.digest = digest;
                return read_route(response);
            }
            self.name_servers.note_lacks_watch(response.address);
        }
        self.digest = None;
        let route = self.name_servers.look_up(&self.topic).await?;
        self.not_before = Instant::now() + self.poll_interval;
        Ok(route)
    }
}

impl fmt::Debug for RouteWatch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("RouteWatch").field("topic", &self.topic).finish_non_exhaustive()
    }
}

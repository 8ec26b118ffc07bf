//! Following routes: by a parked request where the server has that, and by polling where it has not.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::name_servers::{CALL_TIME, read_route};
use super::{Error, NameServers};
use crate::net::remoting::Request;
use crate::wire::body::Route;
use crate::wire::code::{request, response};
use crate::wire::watch::{self, DIGEST_FIELD, HOLD_FIELD, MAX_TOPICS, UNKNOWN_DIGEST};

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
    async fn next_answer(&mut self) -> Result<Option<Route>, Error> {
        sleep_until(self.not_before).await;
        let answer = self.ask().await;
        if answer.is_ok() {
            self.pause_after_error = FIRST_PAUSE;
        } else {
            self.not_before = after_pause(&mut self.pause_after_error, self.poll_interval);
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

/// Tells which of many routes have changed, with one parked request.
pub(super) struct ChangedTopics {
    name_servers: NameServers,
    digests: HashMap<String, String>,
    not_before: Instant,
    pause_after_error: Duration,
}

impl ChangedTopics {
    pub fn new(name_servers: NameServers) -> Self {
        Self {
            name_servers,
            digests: HashMap::new(),
            not_before: Instant::now(),
            pause_after_error: FIRST_PAUSE,
        }
    }

    /// A topic that is new to it counts as changed. It gives none after a hold or an error, and can be cancelled.
    pub async fn next(&mut self, topics: &[String]) -> Vec<String> {
        sleep_until(self.not_before).await;
        if !self.name_servers.may_have_watch() {
            sleep(MAX_HOLD).await;
            return Vec::new();
        }
        let start = Instant::now();
        let Some(changed) = self.ask(topics).await else {
            self.not_before = after_pause(&mut self.pause_after_error, MAX_HOLD);
            self.digests.clear();
            return Vec::new();
        };
        self.pause_after_error = FIRST_PAUSE;
        if changed.is_empty() {
            self.not_before = start + FIRST_PAUSE; // Never a busy loop.
        }
        changed
    }

    async fn ask(&mut self, topics: &[String]) -> Option<Vec<String>> {
        let digest = |topic| self.digests.get(topic).map_or(UNKNOWN_DIGEST, String::as_str);
        let body: String =
            topics.iter().take(MAX_TOPICS).map(|topic| watch::line(digest(topic), topic)).collect();
        let request = Request::new(request::WATCH_ROUTES).field(HOLD_FIELD, MAX_HOLD.as_millis()).body(body);
        let response = self.name_servers.call_within(request, MAX_HOLD + CALL_TIME).await.ok()?;
        if response.code == response::REQUEST_CODE_NOT_SUPPORTED {
            self.name_servers.note_lacks_watch(response.address);
            return None;
        }
        let body = response.success().ok()?.body;
        let mut changed = Vec::new();
        for (digest, topic) in watch::lines(str::from_utf8(&body).ok()?).flatten() {
            if self.digests.insert(topic.to_owned(), digest.to_owned()).is_none_or(|old| old != digest) {
                changed.push(topic.to_owned());
            }
        }
        Some(changed)
    }
}

/// Doubles `pause` too. At random, so that a server that comes back is not met by all of its clients at once.
fn after_pause(pause: &mut Duration, longest: Duration) -> Instant {
    let this = (*pause).min(longest);
    *pause = this * 2;
    Instant::now() + this.mul_f32(0.5 + fastrand::f32() / 2.0)
}

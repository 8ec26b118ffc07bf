//! What route watches have beyond a look-up. The bodies of `WATCH_ROUTES` and of its reply are lines of `DIGEST TOPIC`.

/// In a reply to `WATCH_ROUTE`, a name for that answer; in the request, the answer that the watcher already has.
pub const DIGEST_FIELD: &str = "routeDigest";
/// How long the request may stay parked.
pub const HOLD_FIELD: &str = "holdMillis";

/// In one `WATCH_ROUTES`. A Proxy caches up to 20,000.
pub const MAX_TOPICS: usize = 32_768;
/// Differs from every digest.
pub const UNKNOWN_DIGEST: &str = "-";

pub fn line(digest: &str, topic: &str) -> String {
    format!("{digest} {topic}\n")
}

/// Each line's digest and topic, or `None` for a line that lacks one.
pub fn lines(body: &str) -> impl Iterator<Item = Option<(&str, &str)>> {
    body.split_terminator('\n').map(|line| line.split_once(' '))
}

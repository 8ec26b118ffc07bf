//! `drain --wait`: until a group's master takes no more messages, and its consumers have read what it has.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::SOME_FAILED;
use super::broker_load::{BrokerLoad, Reader};
use crate::cli::servers::{Outcome, Servers};
use crate::cli::table::{count, sentence};
use crate::wire::body::MASTER_ID;

const PAUSE: Duration = Duration::from_secs(1);
const READERS_NAMED: usize = 5;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Return only when its master takes no more messages, and its consumers have caught up
    #[arg(long, conflicts_with = "even_if_absent")]
    pub wait: bool,
    /// How long it must have taken no message. The default outlasts a stock producer's poll of its routes
    #[arg(long, value_name = "SECONDS", default_value_t = 35, requires = "wait")]
    quiet_for: u64,
    /// When to give up waiting. The group stays drained
    #[arg(long, value_name = "SECONDS", default_value_t = 600, requires = "wait")]
    timeout: u64,
}

/// What the rounds so far have shown.
#[derive(Default)]
struct Progress {
    /// The master's address, the end of its log, and since when that is known to be the end.
    log: Option<(String, String, Instant)>,
    /// By group and topic.
    first_positions: BTreeMap<(String, String), i64>,
}

impl Progress {
    /// Says whether the wait is over, and how things stand.
    fn note(&mut self, master: &str, load: BrokerLoad, quiet_for: u64, now: Instant) -> (bool, String) {
        self.log.take_if(|(address, end, _)| (&**address, &*end) != (master, &load.log_end));
        let quiet = (now - self.log.get_or_insert((master.to_owned(), load.log_end, now)).2).as_secs();
        let (mut behind, mut absent) = (Vec::new(), Vec::new());
        for reader in load.readers {
            let key = (reader.group.clone(), reader.topic.clone());
            // A broker does not list the consumers behind a Proxy, but their offsets move.
            let has_moved = *self.first_positions.entry(key).or_insert(reader.position) != reader.position;
            if reader.unread > 0 {
                if reader.is_subscribed || has_moved { &mut behind } else { &mut absent }.push(reader);
            }
        }
        let is_over = quiet >= quiet_for && behind.is_empty();
        let mut text = format!("no message for {quiet} s of {quiet_for}; ");
        text += &if behind.is_empty() {
            "consumers have caught up".into()
        } else {
            format!("behind: {}", list(behind))
        };
        if !absent.is_empty() {
            text += &format!("; not connected, and not waited for: {}", list(absent));
        }
        (is_over, text)
    }
}

fn list(mut readers: Vec<Reader>) -> String {
    readers.sort_by_key(|reader| Reverse(reader.unread));
    let name =
        |one: &Reader| format!("{:?} with {} of {:?}", one.group, count(one.unread, "message"), one.topic);
    let more = (readers.len() > READERS_NAMED).then(|| format!("{} more", readers.len() - READERS_NAMED));
    Vec::from_iter(readers.iter().take(READERS_NAMED).map(name).chain(more)).join(", ")
}

/// It reports on standard error, so that `--json` stays one line.
pub async fn until_idle(name: &str, options: &Options, servers: &Servers) -> Outcome<ExitCode> {
    let (name_servers, remoting) = (servers.any().await?, servers.options.remoting()?);
    let (start, mut progress, mut shown) = (Instant::now(), Progress::default(), String::new());
    let say = |text: &str| _ = writeln!(io::stderr(), "{}", sentence(text));
    loop {
        let round = async {
            // Each time, since a fail-over may come between.
            let group = name_servers.clusters().await?.broker_addr_table.remove(name);
            let master = group
                .and_then(|mut group| group.broker_addrs.remove(&MASTER_ID))
                .ok_or("it has no master")?;
            let load = BrokerLoad::ask(&remoting, &master).await?;
            Outcome::Ok(progress.note(&master, load, options.quiet_for, Instant::now()))
        };
        let (is_over, text) = round.await.unwrap_or_else(|error| (false, format!("cannot tell: {error}")));
        if is_over {
            say(&format!("{name:?} is idle: {text}"));
            return Ok(ExitCode::SUCCESS);
        }
        if start.elapsed().as_secs() >= options.timeout {
            say(&format!("gave up on {name:?} after {} s: {text}", options.timeout));
            return Ok(SOME_FAILED.into());
        }
        if text != shown {
            say(&text);
            shown = text;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_needs_quiet_and_every_consumer_that_is_there() {
        let (mut progress, start) = (Progress::default(), Instant::now());
        let mut note = |second, master, log_end: &str, position: i64, is_subscribed| {
            let unread = 10 - position as u64;
            let reader = Reader { group: "g".into(), topic: "t".into(), position, unread, is_subscribed };
            let load = BrokerLoad { log_end: log_end.into(), readers: vec![reader] };
            progress.note(master, load, 5, start + Duration::from_secs(second))
        };
        assert!(!note(0, "a", "1", 0, false).0);
        assert!(!note(5, "a", "2", 0, false).0, "it took a message");
        assert!(!note(10, "b", "2", 0, false).0, "another master may have taken some");
        let (is_over, text) = note(15, "b", "2", 0, false);
        assert!(is_over && text.ends_with(r#"not waited for: "g" with 10 messages of "t""#), "{text}");
        assert!(!note(16, "b", "2", 0, true).0, "it has connected");
        let behind = r#"no message for 7 s of 5; behind: "g" with 1 message of "t""#;
        assert_eq!(note(17, "b", "2", 9, false), (false, behind.into()));
        assert!(note(18, "b", "2", 10, true).0);
    }
}

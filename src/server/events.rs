//! What has happened of late. Each event is also a line of the log.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use parking_lot::Mutex;
use serde::Serialize;
use tracing::Level;

use super::broker_history::RefusedBroker;
use crate::net::Peer;
use crate::routes::{Broker, Cause, PermEdit, Turn};
use crate::util::throttle::Throttle;
use crate::util::{listed, unix_millis};

const CAPACITY: usize = 500;
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Clone)]
pub enum ServerEvent {
    Joined(Broker),
    Lent {
        name: String,
        address: String,
    },
    Left {
        name: String,
        id: i64,
        address: String,
        cause: Cause,
    },
    Turned {
        name: String,
        address: String,
        turn: Turn,
    },
    Refused(RefusedBroker),
    Outranked(Broker),
    NameClash(String),
    PermEdited {
        by: Peer,
        name: String,
        edit: PermEdit,
        topics: usize,
    },
    DrainAdopted {
        peer: String,
        name: String,
        is_held: bool,
    },
    DrainUndone {
        name: String,
        only_topic: Option<String>,
    },
    TopicRegistered {
        by: Peer,
        topic: String,
    },
    TopicDeleted {
        by: Peer,
        topic: String,
        cluster: Option<String>,
    },
    TopicReturned {
        topic: String,
        name: String,
    },
    WarmStart {
        sources: Vec<String>,
        millis: u128,
        groups: usize,
    },
    #[cfg(feature = "controller")]
    Election(String),
}

impl ServerEvent {
    /// Its released name in `/api/v1/changes`, and its level in the log.
    fn kind(&self) -> (&'static str, Level) {
        match self {
            Self::Joined(_) => ("joined", Level::INFO),
            Self::Lent { .. } => ("lent", Level::INFO),
            Self::Left { cause: Cause::Expired, .. } => ("expired", Level::INFO),
            Self::Left { .. } => ("left", Level::INFO),
            Self::Turned { turn: Turn::Disconnected, .. } => ("disconnected", Level::INFO),
            Self::Turned { turn: Turn::Hidden, .. } => ("hidden", Level::WARN),
            Self::Turned { turn: Turn::HeardAgain, .. } => ("heardAgain", Level::INFO),
            Self::Refused(_) => ("refused", Level::WARN),
            Self::Outranked(_) => ("outranked", Level::WARN),
            Self::NameClash(_) => ("nameClash", Level::WARN),
            Self::PermEdited { edit: PermEdit::WipeWrite, .. } | Self::DrainAdopted { is_held: true, .. } => {
                ("drained", Level::INFO)
            }
            Self::PermEdited { .. } | Self::DrainAdopted { .. } => ("undrained", Level::INFO),
            Self::DrainUndone { .. } => ("drainUndone", Level::WARN),
            Self::TopicRegistered { .. } => ("topicRegistered", Level::INFO),
            Self::TopicDeleted { .. } => ("topicDeleted", Level::INFO),
            Self::TopicReturned { .. } => ("topicReturned", Level::INFO),
            Self::WarmStart { .. } => ("warmStart", Level::INFO),
            #[cfg(feature = "controller")]
            Self::Election(_) => ("election", Level::INFO),
        }
    }

    /// Only an admin is told the address of an admin.
    pub fn message(&self, is_for_admin: bool) -> String {
        let who = |by: &Peer| if is_for_admin { by.to_string() } else { "an admin".to_owned() };
        abridged(match self {
            Self::Joined(Broker { cluster, name, id, address, .. }) => {
                format!("broker {address:?} joined {name:?} of cluster {cluster:?} with id {id}")
            }
            Self::Lent { name, address } => {
                format!("broker {address:?} is in {name:?} on a peer's word alone")
            }
            Self::Left { name, id, address, cause } => {
                format!("broker {address:?} with id {id} left {name:?}: {cause}")
            }
            Self::Turned { name, address, turn } => {
                let what = match turn {
                    Turn::Disconnected => "lost its connection, which alone does not end its routes",
                    Turn::Hidden => "is silent, so routes leave it out",
                    Turn::HeardAgain => "was heard again, and is back in the routes",
                };
                format!("broker {address:?} of {name:?} {what}")
            }
            Self::Refused(refused) => refused.to_string(),
            Self::Outranked(Broker { name, id, address, .. }) => {
                format!("ignored the claim of {address:?} to id {id} of {name:?}: its state version is older")
            }
            Self::NameClash(clash) => clash.clone(),
            Self::PermEdited { by, name, edit, topics } => {
                let verb = match edit {
                    PermEdit::WipeWrite => "wiped",
                    PermEdit::AddWrite => "added",
                    PermEdit::Restore => "restored",
                };
                format!("{} {verb} the write permission of {name:?} (topics: {topics})", who(by))
            }
            Self::DrainAdopted { peer, name, is_held } => {
                format!(
                    "{name:?} was {} at the peer {peer}, and so is here",
                    if *is_held { "drained" } else { "undrained" }
                )
            }
            Self::DrainUndone { name, only_topic } => format!(
                "a registration made the drained {name:?} writable {}; holdWipedWritePerm=true prevents that",
                only_topic.as_ref().map_or("again".into(), |topic| format!("for the topic {topic:?} alone"))
            ),
            Self::TopicRegistered { by, topic } => format!("{} registered the topic {topic:?}", who(by)),
            Self::TopicDeleted { by, topic, cluster } => {
                let scope = cluster.as_ref().map(|cluster| format!(" from cluster {cluster:?}"));
                format!("{} deleted the topic {topic:?}{}", who(by), scope.unwrap_or_default())
            }
            Self::TopicReturned { topic, name } => {
                format!("a registration for {name:?} brought back the deleted topic {topic:?}")
            }
            Self::WarmStart { sources, millis, groups } => {
                format!("copied the routes of {} in {millis} ms (broker groups: {groups})", listed(sources))
            }
            #[cfg(feature = "controller")]
            Self::Election(line) => line.clone(),
        })
    }
}

/// A message may quote any number of names that peers chose.
pub fn abridged(message: String) -> String {
    if message.len() <= MAX_MESSAGE_BYTES {
        return message;
    }
    format!("{}...", &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)])
}

/// One item of `/api/v1/changes`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EventReport {
    unix_millis: u64,
    kind: &'static str,
    message: String,
    /// A broker has left without unregistering.
    is_fault: bool,
}

#[derive(Default)]
pub struct EventLog {
    /// The newest first, each with its Unix time in milliseconds.
    ring: Mutex<VecDeque<(u64, ServerEvent)>>,
    /// By kind, since peers can cause most events at will.
    throttles: Mutex<BTreeMap<&'static str, Throttle>>,
}

impl EventLog {
    pub fn record(&self, event: ServerEvent) {
        self.log(&event);
        let mut ring = self.ring.lock();
        if ring.len() == CAPACITY {
            // The commonest kind gives way, so that a fleet that joins does not push out the one event that matters.
            let mut counts = BTreeMap::<_, usize>::new();
            ring.iter().for_each(|(_, event)| *counts.entry(event.kind()).or_default() += 1);
            let commonest = counts.into_iter().max_by_key(|&(_, count)| count).map(|(kind, _)| kind);
            let oldest = ring.iter().rposition(|(_, event)| Some(event.kind()) == commonest);
            oldest.map(|oldest| ring.remove(oldest));
        }
        ring.push_front((unix_millis(), event));
    }

    pub fn latest(&self, is_wanted: impl Fn(&ServerEvent) -> bool) -> Option<(u64, ServerEvent)> {
        self.ring.lock().iter().find(|(_, event)| is_wanted(event)).cloned()
    }

    pub fn newest_first(&self) -> Vec<EventReport> {
        let report = |(unix_millis, event): (u64, ServerEvent)| EventReport {
            unix_millis,
            kind: event.kind().0,
            is_fault: matches!(event, ServerEvent::Left { cause, .. } if cause != Cause::Unregistered),
            message: event.message(true),
        };
        let ring = self.ring.lock().clone();
        ring.into_iter().map(report).collect()
    }

    fn log(&self, event: &ServerEvent) {
        let (kind, level) = event.kind();
        let admitted =
            self.throttles.lock().entry(kind).or_insert_with(|| Throttle::new(level)).admit(Instant::now());
        let Some(similar_dropped) = admitted.map(|dropped| (dropped > 0).then_some(dropped)) else { return };
        match level {
            Level::WARN => tracing::warn!(similar_dropped, "{}", event.message(true)),
            _ => tracing::info!(similar_dropped, "{}", event.message(true)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_kind_pushes_out_only_its_own() {
        let events = EventLog::default();
        events.record(ServerEvent::WarmStart { sources: Vec::new(), millis: 0, groups: 0 });
        (0..2 * CAPACITY).for_each(|number| events.record(ServerEvent::NameClash(number.to_string())));
        let kept = events.newest_first();
        assert_eq!((kept.len(), &*kept[0].message, kept[CAPACITY - 1].kind), (CAPACITY, "999", "warmStart"));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(abridged("主".repeat(5000)), "主".repeat(1365) + "...");
        assert_eq!(abridged("short".into()), "short");
    }
}

//! What peers say to each other: JSON bodies in remoting frames, on the port that brokers use.

use serde::{Deserialize, Serialize};

use super::format::{Ballot, Position, Record, SnapshotHeader, encode};
use super::{NodeNumber, Roster};
use crate::controller::roster::Member;
use crate::net::remoting::Request;
use crate::wire::Fields;
use crate::wire::code::controller::request::RAFT_MESSAGE;

const VERSION: &str = "1";

/// Who says it to whom. It is in the header, so that a stranger's body is never parsed.
pub struct Envelope;

impl Envelope {
    pub(super) fn seal(roster: &Roster, to: &Member, call: &Call) -> Request {
        let request = Request::new(RAFT_MESSAGE).field("from", &roster.own().id).body(encode(call));
        Self::agreed(roster, to)
            .into_iter()
            .fold(request, |request, (name, value)| request.field(name, value))
    }

    /// Gives the node that the message claims to be from.
    pub fn check(roster: &Roster, fields: &Fields) -> Result<NodeNumber, String> {
        let field = |name| fields.get(name).map_or("", |value| value);
        for (name, expected) in Self::agreed(roster, roster.own()) {
            if field(name) != expected {
                return Err(format!("its {name} is \"{:.200}\", but here it is {expected:?}", field(name)));
            }
        }
        let sender = roster.others().find(|&number| roster.member(number).id == field("from"));
        sender.ok_or_else(|| "its sender is not another member".to_owned())
    }

    fn agreed(roster: &Roster, to: &Member) -> [(&'static str, String); 4] {
        [
            ("raftVersion", VERSION.to_owned()),
            ("group", roster.group.clone()),
            ("members", roster.ids().join(";")),
            ("to", to.id.clone()),
        ]
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Call {
    /// Asks how far the log goes, and changes nothing.
    Probe,
    Vote {
        ballot: Ballot,
        last: Option<Position>,
    },
    Append {
        ballot: Ballot,
        after: Option<Position>,
        records: Vec<Record>,
        committed: Option<Position>,
    },
    Snapshot {
        ballot: Ballot,
        header: SnapshotHeader,
        offset: u64,
        base64: String,
        done: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ProbeAnswer {
    pub last: Option<Position>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct VoteAnswer {
    pub ballot: Ballot,
    pub granted: bool,
    pub last: Option<Position>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum AppendAnswer {
    Stored,
    StoredThrough(Option<Position>),
    Conflict,
    Outvoted(Ballot),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum SnapshotAnswer {
    Seen(Ballot),
    /// The earlier pieces are gone, as after a restart.
    StartOver,
}

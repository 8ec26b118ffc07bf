//! What other threads can see of a running Controller.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Serialize;
use tokio::sync::watch;

use super::leadership::Standing;
use super::roster::{Member, Roster};

pub struct Monitor {
    pub roster: Arc<Roster>,
    pub standing: watch::Receiver<Standing>,
    pub elections: Elections,
}

/// The elections of masters that this node has decided, by result.
#[derive(Default, Serialize)]
pub struct Elections<Count = AtomicU64> {
    pub elected: Count,
    pub kept: Count,
    pub failed: Count,
}

/// For the metrics and the status page.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub id: String,
    pub leader: Option<String>,
    pub term: u64,
    pub stopped: bool,
    pub elections: Elections<u64>,
}

impl Monitor {
    pub fn status(&self) -> Status {
        let Standing { term, has_failed, .. } = *self.standing.borrow();
        let Elections { elected, kept, failed } = &self.elections;
        let [elected, kept, failed] = [elected, kept, failed].map(|count| count.load(Relaxed));
        Status {
            id: self.roster.own().id.clone(),
            leader: self.leader().map(|leader| leader.id.clone()),
            term,
            stopped: has_failed,
            elections: Elections { elected, kept, failed },
        }
    }

    /// A node names itself only while it serves.
    pub fn leader(&self) -> Option<&Member> {
        let standing = *self.standing.borrow();
        let number = if standing.is_leading() { Some(self.roster.own_number) } else { standing.following };
        number.map(|number| self.roster.member(number))
    }
}

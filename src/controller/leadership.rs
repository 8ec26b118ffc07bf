//! Following Raft's view of who leads, and making a new leader ready to serve.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use openraft::Vote;
use tokio::sync::watch;
use tracing::{error, info, warn};

use super::raft::{Proposal, Raft, State};
use super::roster::{NodeNumber, Roster};
use crate::util::Task;

/// What this node knows of its group.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    pub term: u64,
    /// The leader, if that is another node.
    pub following: Option<NodeNumber>,
    /// Set on a leader that is ready. Until then no follower that it has heard from votes for another.
    pub lease_end: Option<Instant>,
    /// Raft has stopped for good, as after a disk error.
    pub has_failed: bool,
}

impl Standing {
    /// A leader that is cut off never learns that it was replaced, so it stops serving by the clock.
    pub fn is_leading(&self) -> bool {
        self.lease_end.is_some_and(|end| Instant::now() < end)
    }
}

/// What a group that has never held anything starts with.
pub enum Import {
    NotAsked,
    Ready(Proposal),
    Unreadable(String),
}

pub struct Leadership {
    pub raft: Raft,
    pub roster: Arc<Roster>,
    pub state: watch::Receiver<State>,
    pub import: Import,
    pub standing: watch::Sender<Standing>,
}

/// One spell as leader.
struct Reign {
    vote: Vote<NodeNumber>,
    is_ready: Arc<AtomicBool>,
    _preparing: Task,
}

impl Leadership {
    /// Wakes those who watch the standing when this node starts or stops leading.
    pub async fn follow(self) {
        let this = Arc::new(self);
        let lease = Duration::from_millis(this.raft.config().election_timeout_max);
        let (mut reports, mut reign, mut was_leading) = (this.raft.metrics(), None::<Reign>, false);
        let cause = loop {
            let report = reports.borrow_and_update().clone();
            if let Err(fatal) = report.running_state {
                break fatal.to_string();
            }
            reign = report.state.is_leader().then(|| {
                reign
                    .filter(|reign| reign.vote == report.vote)
                    .unwrap_or_else(|| this.begin_reign(report.vote))
            });
            let is_ready = reign.as_ref().is_some_and(|reign| reign.is_ready.load(Relaxed));
            let since_quorum = report.millis_since_quorum_ack.filter(|_| is_ready).map(Duration::from_millis);
            let standing = Standing {
                term: report.current_term,
                following: report.current_leader.filter(|&leader| leader != this.roster.own_number),
                lease_end: since_quorum.map(|since| Instant::now() + lease.saturating_sub(since)),
                has_failed: false,
            };
            this.publish(standing, &mut was_leading);
            if reports.changed().await.is_err() {
                break "Raft has ended".to_owned();
            }
        };
        error!("the Controller has stopped until the next start, and routes are still served: {cause}");
        this.standing.send_modify(|last| {
            *last = Standing { term: last.term, has_failed: true, ..Standing::default() }
        });
    }

    fn publish(&self, next: Standing, was_leading: &mut bool) {
        self.standing.send_if_modified(|standing| {
            let (previous, term) = (std::mem::replace(standing, next), next.term);
            let is_leading = next.is_leading();
            let has_changed = std::mem::replace(was_leading, is_leading) != is_leading;
            match next.following {
                Some(leader) if previous.following != next.following => {
                    info!("Controller {} leads in term {term}", self.roster.member(leader).id);
                }
                None if has_changed && is_leading => info!("this Controller leads in term {term}"),
                None if has_changed => warn!("this Controller no longer leads a majority"),
                _ => {}
            }
            has_changed
        });
    }

    fn begin_reign(self: &Arc<Self>, vote: Vote<NodeNumber>) -> Reign {
        let is_ready = Arc::<AtomicBool>::default();
        let (this, ready) = (Arc::clone(self), Arc::clone(&is_ready));
        // A failure means that the reign is over, or must not serve.
        let preparing = Task::spawn(async move { ready.store(this.prepare().await.is_some(), Relaxed) });
        Reign { vote, is_ready, _preparing: preparing }
    }

    async fn prepare(&self) -> Option<()> {
        // Once an empty proposal is applied, so is all that earlier leaders committed.
        self.raft.client_write(Proposal::default()).await.ok()?;
        let is_blank = self.state.borrow().revision == 0;
        let import = match &self.import {
            Import::NotAsked => return Some(()),
            _ if !is_blank => {
                warn!(
                    "controllerImportPath is ignored, since the group has a state of its own: remove the setting"
                );
                return Some(());
            }
            // The first change that it served would rule out the import for good.
            Import::Unreadable(complaint) => {
                error!(
                    "this Controller does not serve until it is restarted with a file to import: {complaint}"
                );
                return None;
            }
            Import::Ready(import) => import,
        };
        self.raft.client_write(import.clone()).await.ok()?;
        info!("imported {} broker groups from controllerImportPath", import.groups.len());
        Some(())
    }
}

//! The state machine. It lives in memory, and a restart rebuilds it from the snapshot and the log.

use std::io;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tokio::sync::watch;

use super::format::{LogId, Members, SnapshotHeader, SnapshotMeta, StoredMembership};
use super::rows::Change;
use super::store::{SNAPSHOT_HEADER, Store};
use super::{Snapshot, State, Types};

const SNAPSHOT: &str = "snapshot";

pub struct Machine {
    store: Store,
    /// The last entry that is applied, and the members as of then.
    applied: SnapshotMeta,
    state: watch::Sender<State>,
}

/// A copy of the state, to be saved while the machine goes on.
pub struct SnapshotBuilder {
    store: Store,
    snapshot: Snapshot,
}

impl Machine {
    pub fn restore(store: Store) -> io::Result<Self> {
        let (applied, state) =
            store.load_snapshot()?.map(|saved| (saved.meta, saved.snapshot)).unwrap_or_default();
        Ok(Self { store, applied, state: watch::Sender::new(state) })
    }

    pub fn subscribe(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = State;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<Entries>(&mut self, mut entries: Entries) -> io::Result<()>
    where
        Entries: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let took_effect = match entry.payload {
                EntryPayload::Blank => false,
                EntryPayload::Normal(proposal) => self.state.send_if_modified(|state| state.apply(proposal)),
                EntryPayload::Membership(membership) => {
                    // A group exists once its first stores are committed.
                    if let Some(group_id) = Members::from(&membership).group_id() {
                        self.store.join(group_id).await?;
                    }
                    self.applied.last_membership = StoredMembership::new(Some(entry.log_id), membership);
                    false
                }
            };
            self.applied.last_log_id = Some(entry.log_id);
            if let Some(responder) = responder {
                responder.send(took_effect);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        let snapshot = Snapshot { meta: self.applied.clone(), snapshot: self.state.borrow().clone() };
        SnapshotBuilder { store: self.store.clone(), snapshot }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, state: State) -> io::Result<()> {
        self.store.save_snapshot(meta, &state).await?;
        self.applied = meta.clone();
        self.state.send_replace(state);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.store.load_snapshot()
    }
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = State;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.store.save_snapshot(&self.snapshot.meta, &self.snapshot.snapshot).await?;
        Ok(self.snapshot.clone())
    }
}

impl Store {
    fn load_snapshot(&self) -> io::Result<Option<Snapshot>> {
        let rows = self.rows();
        let saved = rows.get::<SnapshotHeader>(SNAPSHOT_HEADER)?.zip(rows.get(SNAPSHOT)?);
        Ok(saved.map(|(header, state)| Snapshot { meta: header.into(), snapshot: state }))
    }

    async fn save_snapshot(&self, meta: &SnapshotMeta, state: &State) -> io::Result<()> {
        let header = SnapshotHeader::from(meta.clone());
        self.write(|rows| {
            // A snapshot from the leader can overtake one that is being built here.
            let is_overtaken = rows
                .get::<SnapshotHeader>(SNAPSHOT_HEADER)?
                .is_some_and(|saved| saved.through > header.through);
            Ok(if is_overtaken {
                Vec::new()
            } else {
                vec![Change::put(SNAPSHOT_HEADER, &header), Change::put(SNAPSHOT, state)]
            })
        })
        .await
    }
}

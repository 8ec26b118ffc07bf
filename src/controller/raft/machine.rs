//! The state machine. It lives in memory, and a restart rebuilds it from the snapshot and the log.

use std::io::Cursor;

use openraft::storage::RaftStateMachine;
use openraft::{
    EmptyNode, EntryPayload, LogIdOptionExt, RaftSnapshotBuilder, Snapshot, StorageIOError, StoredMembership,
};
use tokio::sync::watch;

use super::format::{Entry, LogId, SnapshotHeader, SnapshotMeta, encode};
use super::store::{Store, Stored, VALUES, get, put};
use super::{NodeNumber, State, Types};

const HEADER: &str = "snapshotHeader";
const SNAPSHOT: &str = "snapshot";

type Members = StoredMembership<NodeNumber, EmptyNode>;
type Bytes = Box<Cursor<Vec<u8>>>;

pub struct Machine {
    store: Store,
    applied: Option<LogId>,
    members: Members,
    state: watch::Sender<State>,
}

/// A copy of the state, to be saved while the machine goes on.
pub struct Image {
    store: Store,
    meta: SnapshotMeta,
    state: State,
}

impl Machine {
    pub async fn restore(store: Store) -> Stored<Self> {
        let (meta, state) = store.load_snapshot().await?.unwrap_or_default();
        Ok(Self {
            store,
            applied: meta.last_log_id,
            members: meta.last_membership,
            state: watch::Sender::new(state),
        })
    }

    pub fn subscribe(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotBuilder = Image;

    async fn applied_state(&mut self) -> Stored<(Option<LogId>, Members)> {
        Ok((self.applied, self.members.clone()))
    }

    async fn apply<Entries>(&mut self, entries: Entries) -> Stored<Vec<bool>>
    where
        Entries: IntoIterator<Item = Entry> + Send,
    {
        let apply = |entry: Entry| {
            self.applied = Some(entry.log_id);
            match entry.payload {
                EntryPayload::Normal(proposal) => {
                    return self.state.send_if_modified(|state| state.apply(proposal));
                }
                EntryPayload::Membership(members) => self.members = Members::new(self.applied, members),
                EntryPayload::Blank => {}
            }
            false
        };
        Ok(entries.into_iter().map(apply).collect())
    }

    async fn get_snapshot_builder(&mut self) -> Image {
        // The same entries give the same bytes on every node, so their number is name enough.
        let snapshot_id = self.applied.next_index().to_string();
        let meta =
            SnapshotMeta { last_log_id: self.applied, last_membership: self.members.clone(), snapshot_id };
        Image { store: self.store.clone(), meta, state: self.state.borrow().clone() }
    }

    async fn begin_receiving_snapshot(&mut self) -> Stored<Bytes> {
        // The snapshot on disk covers no more than what is applied, and the one to come covers more.
        self.store.purgeable.send_replace(self.applied.next_index());
        Ok(Box::default())
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, bytes: Bytes) -> Stored<()> {
        let state: State = serde_json::from_slice(bytes.get_ref())
            .map_err(|error| StorageIOError::read_snapshot(Some(meta.signature()), &error))?;
        self.store.save_snapshot(meta.clone(), state.clone()).await?;
        (self.applied, self.members) = (meta.last_log_id, meta.last_membership.clone());
        self.state.send_replace(state);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> Stored<Option<Snapshot<Types>>> {
        Ok(self.store.load_snapshot().await?.map(|(meta, state)| snapshot(meta, &state)))
    }
}

impl RaftSnapshotBuilder<Types> for Image {
    async fn build_snapshot(&mut self) -> Stored<Snapshot<Types>> {
        self.store.save_snapshot(self.meta.clone(), self.state.clone()).await?;
        Ok(snapshot(self.meta.clone(), &self.state))
    }
}

fn snapshot(meta: SnapshotMeta, state: &State) -> Snapshot<Types> {
    Snapshot { meta, snapshot: Box::new(Cursor::new(encode(state))) }
}

impl Store {
    async fn load_snapshot(&self) -> Stored<Option<(SnapshotMeta, State)>> {
        self.read(|transaction| {
            let values = transaction.open_table(VALUES)?;
            Ok(get::<SnapshotHeader>(&values, HEADER)?.map(SnapshotMeta::from).zip(get(&values, SNAPSHOT)?))
        })
        .await
    }

    async fn save_snapshot(&self, meta: SnapshotMeta, state: State) -> Stored<()> {
        let end = meta.last_log_id.next_index();
        self.write(move |transaction| {
            // A snapshot from the leader can overtake one that is being built here.
            let saved =
                get::<SnapshotHeader>(&transaction.open_table(VALUES)?, HEADER)?.map(SnapshotMeta::from);
            if saved.is_some_and(|saved| saved.last_log_id > meta.last_log_id) {
                return Ok(());
            }
            put(transaction, HEADER, &SnapshotHeader::from(meta))?;
            put(transaction, SNAPSHOT, &state)
        })
        .await?;
        self.purgeable.send_modify(|purgeable| *purgeable = end.max(*purgeable));
        Ok(())
    }
}

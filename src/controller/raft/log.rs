//! The vote and the log, as openraft asks for them.

use std::ops::{Bound, RangeBounds};

use openraft::storage::{LogFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use redb::ReadableTable;

use super::format::{Ballot, Entry, LogId, Position, Record, Vote, encode};
use super::store::{LOG, Store, StoreError, Stored, VALUES, get, put};
use super::{BATCH_BYTES, Types};

const VOTE: &str = "vote";
const PURGED: &str = "purged";

impl Store {
    pub(super) async fn last_position(&self) -> Stored<Option<Position>> {
        Ok(self.clone().get_log_state().await?.last_log_id.map(Into::into))
    }

    /// Gives the first entry in the range whatever its size.
    async fn entries(&self, range: (Bound<u64>, Bound<u64>), bytes_max: usize) -> Stored<Vec<Entry>> {
        self.read(move |transaction| {
            let (mut entries, mut bytes) = (Vec::new(), 0);
            for row in transaction.open_table(LOG)?.range(range)? {
                let (_, json) = row?;
                bytes += json.value().len();
                if bytes > bytes_max && !entries.is_empty() {
                    break;
                }
                entries.push(decode(json.value())?);
            }
            Ok(entries)
        })
        .await
    }
}

fn decode(json: &[u8]) -> Result<Entry, StoreError> {
    Ok(serde_json::from_slice::<Record>(json)?.into())
}

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<Range>(&mut self, range: Range) -> Stored<Vec<Entry>>
    where
        Range: RangeBounds<u64> + Send,
    {
        let bounds = (range.start_bound().cloned(), range.end_bound().cloned());
        self.entries(bounds, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> Stored<Vec<Entry>> {
        self.entries((Bound::Included(start), Bound::Excluded(end)), BATCH_BYTES).await
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Self;

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn get_log_state(&mut self) -> Stored<LogState<Types>> {
        self.read(|transaction| {
            let purged = get::<Position>(&transaction.open_table(VALUES)?, PURGED)?.map(LogId::from);
            let log = transaction.open_table(LOG)?;
            let last = log.last()?.map(|(_, json)| decode(json.value())).transpose()?;
            Ok(LogState {
                last_purged_log_id: purged,
                last_log_id: last.map(|entry| entry.log_id).or(purged),
            })
        })
        .await
    }

    async fn save_vote(&mut self, vote: &Vote) -> Stored<()> {
        let ballot = Ballot::from(*vote);
        self.write(move |transaction| put(transaction, VOTE, &ballot)).await
    }

    async fn read_vote(&mut self) -> Stored<Option<Vote>> {
        self.read(|transaction| Ok(get::<Ballot>(&transaction.open_table(VALUES)?, VOTE)?.map(Vote::from)))
            .await
    }

    async fn append<Entries>(&mut self, entries: Entries, flushed: LogFlushed<Types>) -> Stored<()>
    where
        Entries: IntoIterator<Item = Entry> + Send,
    {
        let rows: Vec<_> =
            entries.into_iter().map(|entry| (entry.log_id.index, Record::from(entry))).collect();
        self.write(move |transaction| {
            let mut log = transaction.open_table(LOG)?;
            for (index, record) in rows {
                log.insert(index, &*encode(&record))?;
            }
            Ok(())
        })
        .await?;
        flushed.log_io_completed(Ok(()));
        Ok(())
    }

    async fn truncate(&mut self, first: LogId) -> Stored<()> {
        self.write(move |transaction| {
            Ok(transaction.open_table(LOG)?.retain_in(first.index.., |_, _| false)?)
        })
        .await
    }

    async fn purge(&mut self, last: LogId) -> Stored<()> {
        // openraft purges while a received snapshot is still being saved. A crash then would leave neither.
        let _ = self.purgeable.subscribe().wait_for(|&end| last.index < end).await;
        self.write(move |transaction| {
            transaction.open_table(LOG)?.retain_in(..=last.index, |_, _| false)?;
            put(transaction, PURGED, &Position::from(last))
        })
        .await
    }
}

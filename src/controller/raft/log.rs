//! The vote and the log, as openraft asks for them.

use std::io;
use std::ops::RangeBounds;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};

use super::format::{Ballot, Entry, LogId, Position, Record, Vote, encode};
use super::rows::Change;
use super::store::{PURGED, Store, VOTE};
use super::{BATCH_BYTES, Types};

impl Store {
    /// Gives the first entry in the range whatever its size.
    fn entries(&self, range: impl RangeBounds<u64>, bytes_max: usize) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for (_, json) in self.rows().log.iter().filter(|(index, _)| range.contains(index)) {
            bytes += json.len();
            if bytes > bytes_max && !entries.is_empty() {
                break;
            }
            entries.push(decode(json)?);
        }
        Ok(entries)
    }
}

fn decode(json: &[u8]) -> io::Result<Entry> {
    Ok(serde_json::from_slice::<Record>(json)?.into())
}

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<Range>(&mut self, range: Range) -> io::Result<Vec<Entry>>
    where
        Range: RangeBounds<u64> + Send,
    {
        self.entries(range, usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.entries(start..end, BATCH_BYTES)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.rows().get::<Option<Ballot>>(VOTE)?.flatten().map(Vote::from))
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Self;

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let rows = self.rows();
        let purged = rows.get::<Position>(PURGED)?.map(LogId::from);
        let last = rows.log.last_key_value().map(|(_, json)| decode(json)).transpose()?;
        Ok(LogState { last_purged_log_id: purged, last_log_id: last.map(|entry| entry.log_id).or(purged) })
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(|_| Ok(vec![Change::put(VOTE, &Ballot::from(*vote))])).await
    }

    async fn append<Entries>(&mut self, entries: Entries, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        Entries: IntoIterator<Item = Entry> + Send,
    {
        let records = entries.into_iter().map(Record::from);
        let changes = records.map(|record| Change::Append(record.at.index, encode(&record))).collect();
        self.write(|_| Ok(changes)).await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.write(|_| Ok(vec![Change::RemoveEntries(last.next_index()..=u64::MAX)])).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let changes = [Change::RemoveEntries(0..=last.index), Change::put(PURGED, &Position::from(last))];
        self.write(|_| Ok(changes.into())).await
    }
}

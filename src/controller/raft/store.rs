//! The one file that holds a node's vote, log and snapshot. Every write is synced before it returns.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use openraft::{StorageError, StorageIOError};
use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::format::encode;
use super::{NodeNumber, Roster};
use crate::util::durable;

const FILE_NAME: &str = "waypost-controller.redb";
const FORMAT: u32 = 1;
/// The whole state is in memory anyway.
const CACHE_BYTES: usize = 4 << 20;

/// Entries by index, and everything else by name. Values are JSON.
pub(super) const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
pub(super) const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");

pub(super) type Stored<T> = Result<T, StorageError<NodeNumber>>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "it holds the data of a Java Controller ({0}), which Waypost cannot use and has left untouched: \
         name a new directory, and carry the state over with `waypost export-controller`"
    )]
    Java(String),
    #[error("{FILE_NAME} has format {0}, and this release of Waypost reads format {FORMAT}")]
    Format(u32),
    #[error("it belongs to {found}, but the settings describe {expected}")]
    Foreign { found: Box<Owner>, expected: Box<Owner> },
    #[error("{FILE_NAME} is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("{FILE_NAME}: {0}")]
    Database(Box<redb::Error>),
    #[error("{0}")]
    Io(#[from] io::Error),
}

macro_rules! from_redb {
    ($($error:ident),*) => {$(
        impl From<redb::$error> for StoreError {
            fn from(error: redb::$error) -> Self {
                Self::Database(Box::new(error.into()))
            }
        }
    )*};
}
from_redb!(DatabaseError, TransactionError, TableError, StorageError, CommitError);

/// A vote counts only for the node that cast it, and a majority only among the same members.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    group: String,
    /// By node number, for good: votes and entries name nodes by their place here.
    members: Vec<String>,
    id: String,
}

impl std::fmt::Display for Owner {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "node {:?} of {:?} in group {:?}", self.id, self.members, self.group)
    }
}

#[derive(Clone)]
pub struct Store {
    database: Arc<Database>,
    /// Entries below this index may be purged. It holds purges back while a snapshot is being received.
    pub(super) purgeable: watch::Sender<u64>,
}

impl Store {
    pub fn exists(directory: &Path) -> bool {
        directory.join(FILE_NAME).exists()
    }

    /// Gives `roster` the store's numbering.
    pub fn open(directory: &Path, roster: &mut Roster) -> Result<Self, StoreError> {
        let path = std::path::absolute(directory.join(FILE_NAME))?;
        durable::create_parents(&path)?;
        for entry in fs::read_dir(directory)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.starts_with("dledger-") || name == "raft_meta" {
                return Err(StoreError::Java(name));
            }
        }
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(&path)?;
        claim(&database, roster)?;
        File::open(directory)?.sync_all()?;
        Ok(Self { database: Arc::new(database), purgeable: watch::Sender::new(u64::MAX) })
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ReadTransaction) -> Result<T, StoreError> + Send + 'static,
    ) -> Stored<T> {
        let outcome = self.off_the_runtime(|database| work(&database.begin_read()?)).await;
        outcome.map_err(|error| StorageIOError::read(&error).into())
    }

    pub(super) async fn write(
        &self,
        work: impl FnOnce(&WriteTransaction) -> Result<(), StoreError> + Send + 'static,
    ) -> Stored<()> {
        let outcome = self.off_the_runtime(|database| {
            let transaction = database.begin_write()?;
            work(&transaction)?;
            Ok(transaction.commit()?)
        });
        outcome.await.map_err(|error| StorageIOError::write(&error).into())
    }

    /// A slow disk must not delay the brokers' heartbeats.
    async fn off_the_runtime<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let database = Arc::clone(&self.database);
        tokio::task::spawn_blocking(move || work(&database)).await.map_err(io::Error::from)?
    }
}

fn claim(database: &Database, roster: &mut Roster) -> Result<(), StoreError> {
    let transaction = database.begin_write()?;
    let format = get(&transaction.open_table(VALUES)?, "format")?;
    if let Some(other) = format.filter(|&format| format != FORMAT) {
        return Err(StoreError::Format(other));
    }
    let owner: Option<Owner> = get(&transaction.open_table(VALUES)?, "owner")?;
    if let Some(found) = &owner {
        roster.renumber(&found.members);
    }
    let expected = Owner { group: roster.group.clone(), members: roster.ids(), id: roster.own().id.clone() };
    match owner {
        Some(found) if found == expected => Ok(()),
        Some(found) => Err(StoreError::Foreign { found: found.into(), expected: expected.into() }),
        None => {
            transaction.open_table(LOG)?;
            put(&transaction, "format", &FORMAT)?;
            put(&transaction, "owner", &expected)?;
            Ok(transaction.commit()?)
        }
    }
}

pub(super) fn get<T: DeserializeOwned>(
    values: &impl ReadableTable<&'static str, &'static [u8]>,
    name: &str,
) -> Result<Option<T>, StoreError> {
    Ok(values.get(name)?.map(|json| serde_json::from_slice(json.value())).transpose()?)
}

pub(super) fn put(
    transaction: &WriteTransaction,
    name: &str,
    value: &impl Serialize,
) -> Result<(), StoreError> {
    transaction.open_table(VALUES)?.insert(name, &*encode(value))?;
    Ok(())
}

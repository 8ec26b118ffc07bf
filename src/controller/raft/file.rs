//! The redb file that holds a node's [`Rows`], and its place under `controllerStorePath`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use super::rows::{Change, Disk, Rows};
use super::store::StoreError;
use crate::controller::peer_list::PeerList;
use crate::util::durable;

const FILE_NAME: &str = "waypost-controller.redb";
/// Each node has a folder of its own, since upstream's sample files give three nodes one path.
const FOLDER_PREFIX: &str = "waypost-";
/// All rows are in memory anyway.
const CACHE_BYTES: usize = 1 << 20;

const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");

pub struct StoreFile {
    path: PathBuf,
    database: Arc<Database>,
}

impl StoreFile {
    /// Where this node's store is, or is to be.
    pub fn locate(directory: &Path, list: &PeerList) -> Result<PathBuf, StoreError> {
        // Format 1 put it here.
        let outer = directory.join(FILE_NAME);
        let path =
            if outer.exists() { outer } else { directory.join(folder(&list.own_name)).join(FILE_NAME) };
        for entry in fs::read_dir(directory).into_iter().flatten() {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.starts_with("dledger-") || name == "raft_meta" {
                return Err(StoreError::Java(name));
            }
            // After a slip in its id, a lone node would otherwise found a new group beside its own store.
            let is_listed = list.addresses.keys().any(|listed| folder(listed) == name);
            if !path.exists() && !is_listed && directory.join(&name).join(FILE_NAME).exists() {
                return Err(StoreError::Unlisted(name));
            }
        }
        Ok(path)
    }

    /// Verifies every checksum. redb would otherwise serve a flipped bit.
    pub fn open(path: &Path) -> Result<(Self, Rows), StoreError> {
        let path = std::path::absolute(path)?;
        if !path.exists() {
            create(&path)?;
        }
        let mut builder = Database::builder();
        let database = builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).open(&path);
        let database = database.map_err(redb::Error::from)?;
        let rows = read(&database)?;
        Ok((Self { path, database: Arc::new(database) }, rows))
    }
}

impl Disk for StoreFile {
    fn write(&self, changes: Arc<[Change]>) -> BoxFuture<'_, io::Result<()>> {
        let database = Arc::clone(&self.database);
        Box::pin(async move {
            // A slow disk must not delay the brokers' heartbeats.
            let written = tokio::task::spawn_blocking(move || write(&database, &changes)).await?;
            written
                .map_err(|error| io::Error::other(format!("cannot write {}: {error}", self.path.display())))
        })
    }
}

fn folder(name: &str) -> String {
    FOLDER_PREFIX.to_owned() + &String::from_iter(form_urlencoded::byte_serialize(name.as_bytes()))
}

/// Under another name until it is whole, so that a full disk leaves nothing that a later start would refuse.
fn create(path: &Path) -> Result<(), StoreError> {
    durable::create_parents(path)?;
    let unfinished = path.with_added_extension("new");
    File::create(&unfinished)?;
    write(&Database::create(&unfinished).map_err(redb::Error::from)?, &[])?;
    fs::rename(unfinished, path)?;
    Ok(path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())?)
}

fn read(database: &Database) -> Result<Rows, redb::Error> {
    let (transaction, mut rows) = (database.begin_read()?, Rows::default());
    for row in transaction.open_table(LOG)?.iter()? {
        let (index, json) = row?;
        rows.log.insert(index.value(), json.value().to_vec());
    }
    for row in transaction.open_table(VALUES)?.iter()? {
        let (name, json) = row?;
        rows.values.insert(name.value().to_owned(), json.value().to_vec());
    }
    Ok(rows)
}

fn write(database: &Database, changes: &[Change]) -> Result<(), redb::Error> {
    let mut transaction = database.begin_write()?;
    // With one phase, redb takes damage to the last commit for a torn write, and goes back to the one before.
    transaction.set_two_phase_commit(true);
    let (mut log, mut values) = (transaction.open_table(LOG)?, transaction.open_table(VALUES)?);
    for change in changes {
        match change {
            Change::Put(name, json) => drop(values.insert(*name, &**json)?),
            Change::Append(index, json) => drop(log.insert(index, &**json)?),
            Change::RemoveEntries(range) => log.retain_in(range.clone(), |_, _| false)?,
        }
    }
    drop((log, values));
    Ok(transaction.commit()?)
}

//! A node's store: whose it is, and the one way to change it. Reads come from memory.

use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::format::{GroupId, NodeNumber, StoreId, random_id};
use super::format_1;
use super::rows::{Change, Disk, Rows};
use crate::controller::peer_list::PeerList;
use crate::controller::tasks::Tasks;

pub(super) const LATEST_FORMAT: u32 = 2;

pub(super) const FORMAT: &str = "format";
pub(super) const GROUP_ID: &str = "groupId";
pub(super) const VOTE: &str = "vote";
pub(super) const PURGED: &str = "purged";
pub(super) const SNAPSHOT_HEADER: &str = "snapshotHeader";
pub(super) const OWNER: &str = "owner";
pub(super) const STORE_ID: &str = "storeId";

const SHARING_HINT: &str = ". If nodes share this path, move the file into the folder waypost-ID of its node";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "it holds the data of a Java Controller ({0}), which Waypost cannot use and has left untouched: \
         name a new directory, and carry the state over with `waypost export-controller`"
    )]
    Java(String),
    #[error("it holds the store {0:?}, of a node that the peer list does not name")]
    Unlisted(String),
    #[error("it has format 1, and converting it needs the address of {0:?} in the peer list")]
    UnlistedFounder(String),
    #[error("it has format {0}, and this release of Waypost reads formats up to {LATEST_FORMAT}")]
    Format(u32),
    #[error("it belongs to {found}, but the settings describe {expected}{SHARING_HINT}")]
    Foreign { found: String, expected: String },
    #[error("another process has it open{SHARING_HINT}")]
    InUse,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("{0}")]
    Io(#[from] io::Error),
}

impl StoreError {
    /// The disk is at fault, and not the settings.
    pub fn is_fault(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Io(_))
    }
}

impl From<redb::Error> for StoreError {
    fn from(error: redb::Error) -> Self {
        match error {
            redb::Error::DatabaseAlreadyOpen => Self::InUse,
            redb::Error::Io(error) => Self::Io(error),
            error => Self::Damaged(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Owner {
    pub group: String,
    /// The founders by node number, if the store began in format 1.
    pub members: Vec<String>,
    pub id: String,
}

impl Owner {
    fn new(list: &PeerList) -> Self {
        Self { group: list.group.clone(), members: Vec::new(), id: list.own_name.clone() }
    }

    fn describe(&self) -> String {
        format!("node {:?} of group {:?}", self.id, self.group)
    }
}

/// What a store starts with.
pub(super) fn empty(list: &PeerList) -> Vec<Change> {
    vec![
        Change::put(FORMAT, &LATEST_FORMAT),
        Change::put(OWNER, &Owner::new(list)),
        Change::put(STORE_ID, &random_id()),
    ]
}

#[derive(Clone)]
pub struct Store(Arc<Inner>);

#[derive(Default)]
struct Inner {
    id: StoreId,
    number: NodeNumber,
    group_id: OnceLock<GroupId>,
    /// Never ahead of the disk.
    rows: Mutex<Rows>,
    /// `None` if the store did not open.
    disk: Option<tokio::sync::Mutex<Box<dyn Disk>>>,
    last_write_began: Mutex<Option<Instant>>,
}

impl Store {
    /// Checks that the rows are this node's, and brings them to the latest format.
    pub async fn open(mut rows: Rows, disk: Box<dyn Disk>, list: &PeerList) -> Result<Self, StoreError> {
        let format = rows.get(FORMAT)?;
        if let Some(later) = format.filter(|&format| format > LATEST_FORMAT) {
            return Err(StoreError::Format(later));
        }
        let changes = match rows.get::<Owner>(OWNER)? {
            None => empty(list),
            Some(found) if (&found.group, &found.id) != (&list.group, &list.own_name) => {
                return Err(StoreError::Foreign {
                    found: found.describe(),
                    expected: Owner::new(list).describe(),
                });
            }
            Some(owner) if format == Some(1) => format_1::convert(&rows, &owner, list)?,
            Some(_) => Vec::new(),
        };
        if !changes.is_empty() {
            rows.apply(&changes);
            disk.write(changes.into()).await?;
        }
        let id = rows.get(STORE_ID)?.unwrap_or_default();
        let place = rows
            .get::<Owner>(OWNER)?
            .and_then(|owner| owner.members.iter().position(|name| *name == owner.id));
        Ok(Self(Arc::new(Inner {
            id,
            number: place.map_or(id, |place| place as NodeNumber),
            group_id: rows.get::<GroupId>(GROUP_ID)?.map_or_else(OnceLock::new, OnceLock::from),
            rows: Mutex::new(rows),
            disk: Some(tokio::sync::Mutex::new(disk)),
            last_write_began: Mutex::default(),
        })))
    }

    /// Stands in for a store that did not open, so that the stopped node can still say what is wrong.
    pub fn unusable() -> Self {
        let id = random_id();
        Self(Arc::new(Inner { id, number: id, ..Inner::default() }))
    }

    pub fn id(&self) -> StoreId {
        self.0.id
    }

    pub fn number(&self) -> NodeNumber {
        self.0.number
    }

    pub fn group_id(&self) -> Option<GroupId> {
        self.0.group_id.get().copied()
    }

    /// Until then it has acknowledged nothing that a broker was told, and any group may take it.
    pub fn has_history(&self) -> bool {
        self.group_id().is_some()
    }

    /// Ties the store to a group for good, unless it has one. Gives the group that it then has.
    pub async fn join(&self, group_id: GroupId) -> io::Result<GroupId> {
        if let Some(own) = self.group_id() {
            return Ok(own);
        }
        self.write(|rows| {
            Ok(if rows.values.contains_key(GROUP_ID) {
                Vec::new()
            } else {
                vec![Change::put(GROUP_ID, &group_id)]
            })
        })
        .await?;
        let stored = self.rows().get(GROUP_ID)?.unwrap_or(group_id);
        Ok(*self.0.group_id.get_or_init(|| stored))
    }

    /// When the write began that the disk has not finished.
    pub fn writing_since(&self) -> Option<Instant> {
        let is_writing = self.0.disk.as_ref()?.try_lock().is_err();
        self.0.last_write_began.lock().filter(|_| is_writing)
    }

    pub(super) fn rows(&self) -> MutexGuard<'_, Rows> {
        self.0.rows.lock()
    }

    /// `plan` sees every earlier write. A disk error stops the node.
    pub(super) async fn write(&self, plan: impl FnOnce(&Rows) -> io::Result<Vec<Change>>) -> io::Result<()> {
        let Some(disk) = &self.0.disk else { return Err(io::Error::other("the store is not open")) };
        let disk = disk.lock().await;
        *self.0.last_write_began.lock() = Some(Instant::now());
        let changes: Arc<[Change]> = plan(&self.rows())?.into();
        disk.write(Arc::clone(&changes))
            .await
            .inspect_err(|error| Tasks::current().fail(error.to_string()))?;
        self.rows().apply(&changes);
        Ok(())
    }
}

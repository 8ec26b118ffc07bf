//! A disk that takes time, may keep a write that was never confirmed, and fails on demand.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::sleep;

use super::world::Hardware;
use crate::controller::raft::rows::{Change, Disk};

/// A disk error hits the next write of a kind.
pub type WriteFilter = fn(&Change) -> bool;

impl Disk for Hardware {
    fn write(&self, changes: Arc<[Change]>) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            for change in &*changes {
                if let Change::Append(_, json) = change {
                    self.world.check_entry(self.node, json);
                }
            }
            if self.world.machine(self.node, |machine| machine.is_disk_hung) {
                std::future::pending::<()>().await;
            }
            let sync_time = self.world.machine(self.node, |machine| machine.sync_time);
            sleep(Duration::from_millis(fastrand::u64(..4)) + sync_time).await;
            self.world.machine(self.node, |machine| {
                if machine.failing_writes.take_if(|fails| changes.iter().any(*fails)).is_some() {
                    return Err(io::Error::other("the disk is broken"));
                }
                machine.disk.apply(&changes);
                Ok(())
            })?;
            sleep(Duration::from_millis(fastrand::u64(..4))).await;
            Ok(())
        })
    }
}

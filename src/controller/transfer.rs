//! Carrying the state from one Controller group to another: read over the wire, kept in a file, imported once.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::protocol::body::{ReplicasInfo, SyncStateData};
use super::raft::Proposal;
use super::rules::{BrokerId, FIRST_ID, Group, Groups, Replica};
use crate::client::{Error, Remoting, Request};
use crate::config::Settings;
use crate::durable;
use crate::wire::JsonForm;
use crate::wire::code::controller::request::{GET_NEXT_BROKER_ID, GET_SYNC_STATE_DATA};

const FORMAT: u32 = 1;
const CALL_TIME: Duration = Duration::from_secs(3);
/// Leaves room for a billion elections.
const EPOCH_MAX: i32 = i32::MAX / 2;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Export<Content = Groups> {
    format: u32,
    pub groups: Content,
}

impl Export {
    /// Reads the groups in `clusters`, which gives the cluster of each broker name. Only a leader answers.
    pub async fn fetch(
        remoting: &Remoting,
        address: &str,
        clusters: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let call = async |request| remoting.call(address, request, CALL_TIME).await?.success();
        let names = JsonForm::Legacy.encode(&Vec::from_iter(clusters.keys()));
        let mut data: SyncStateData = call(Request::new(GET_SYNC_STATE_DATA).body(names)).await?.json()?;
        let mut groups = Groups::new();
        for (name, cluster) in clusters {
            let Some(info) = data.replicas_info_table.remove(name) else { continue };
            let next_id =
                Request::new(GET_NEXT_BROKER_ID).field("clusterName", cluster).field("brokerName", name);
            groups.insert(name.clone(), group(cluster, info, call(next_id).await?.field("nextBrokerId")?));
        }
        Ok(Self { format: FORMAT, groups })
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        durable::replace(path, None, &serde_json::to_vec_pretty(self)?)
    }
}

fn group(cluster: &str, info: ReplicasInfo, next_id: BrokerId) -> Group {
    let in_sync = info.in_sync_replicas.iter().map(|replica| replica.broker_id).collect();
    let replicas: BTreeMap<_, _> = (info.in_sync_replicas.into_iter().chain(info.not_in_sync_replicas))
        .map(|replica| (replica.broker_id, Replica { address: replica.broker_address, check_code: None }))
        .collect();
    Group {
        cluster: cluster.to_owned(),
        // Upstream's next id can be one that is taken, and its master one that was cleaned.
        next_id: replicas.keys().fold(next_id, |next, id| next.max(id.saturating_add(1))),
        master: info.master_broker_id.filter(|id| replicas.contains_key(id)),
        replicas,
        master_epoch: info.master_epoch,
        in_sync,
        in_sync_epoch: info.sync_state_set_epoch,
    }
}

/// The first proposal of a new group.
pub fn import(path: &Path, settings: &Settings) -> Result<Proposal, Box<dyn std::error::Error>> {
    let bytes = fs::read(path)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let Export::<serde::de::IgnoredAny> { format, .. } = serde_json::from_str(&text)?;
    if format != FORMAT {
        return Err(
            format!("it has format {format}, and this release of Waypost reads format {FORMAT}").into()
        );
    }
    let Export::<Groups> { groups, .. } = serde_json::from_str(&text)?;
    if let Some((name, flaw)) = groups.iter().find_map(|(name, group)| Some((name, flaw(group)?))) {
        return Err(format!("in the group {name:?}, {flaw}").into());
    }
    let proposal = Proposal {
        revision: 0,
        groups: groups.into_iter().map(|(name, group)| (name, Some(group))).collect(),
    };
    if !proposal.fits(settings) {
        return Err("it exceeds half of frameMaxLength: raise that on every node".into());
    }
    Ok(proposal)
}

/// The file may have been edited.
fn flaw(group: &Group) -> Option<&'static str> {
    if ![group.master_epoch, group.in_sync_epoch].iter().all(|epoch| (0..=EPOCH_MAX).contains(epoch)) {
        Some("an epoch is out of range")
    } else if !group.replicas.keys().all(|id| (FIRST_ID..group.next_id).contains(id)) {
        Some("a replica's id is below 1, or not below nextId")
    } else if !group.in_sync.iter().all(|id| group.replicas.contains_key(id)) {
        Some("inSync names an unknown replica")
    } else if group.master.is_some_and(|master| !group.in_sync.contains(&master) || group.master_epoch == 0) {
        Some("the master is not in sync, or has epoch 0")
    } else {
        None
    }
}

//! Carrying the state from one Controller group to another: read over the wire, kept in a file, imported once.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::protocol::body::{ReplicasInfo, SyncStateData};
use super::raft::format::encode;
use super::raft::{Proposal, State};
use super::rules::{BrokerId, FIRST_ID, Groups, MAX_EPOCH, Replica, ReplicaGroup};
use crate::config::Settings;
use crate::net::remoting::{Error, Remoting, Request};
use crate::util::durable;
use crate::wire::JsonForm;
use crate::wire::code::controller::request::{GET_NEXT_BROKER_ID, GET_SYNC_STATE_DATA};

const FORMAT: u32 = 1;
const CALL_TIME: Duration = Duration::from_secs(3);
/// Keeps a request well within the limit on its body.
const NAMES_PER_CALL: usize = 100;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Export<Content = Groups> {
    format: u32,
    pub groups: Content,
}

impl Export {
    /// What an earlier export left in the file, which is nothing if the file is missing or empty.
    pub fn resume(path: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        match fs::read(path) {
            Ok(bytes) if !bytes.is_empty() => Self::parse(&bytes),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(Self { format: FORMAT, groups: Groups::new() }),
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self, Box<dyn std::error::Error>> {
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let Export::<serde::de::IgnoredAny> { format, .. } = serde_json::from_str(&text)?;
        if format != FORMAT {
            return Err(
                format!("it has format {format}, and this release of Waypost reads format {FORMAT}").into()
            );
        }
        let export: Self = serde_json::from_str(&text)?;
        export.check()?;
        Ok(export)
    }

    /// Fails on what an import would refuse.
    pub fn check(&self) -> Result<(), String> {
        let flawed = self.groups.iter().find_map(|(name, group)| Some((name, flaw(group)?)));
        flawed.map_or(Ok(()), |(name, flaw)| Err(format!("in the group {name:?}, {flaw}")))
    }

    /// Takes in a later reading, but loses no group and lowers no epoch. Says what it kept instead.
    pub fn update(&mut self, latest: Self) -> Vec<String> {
        let vanished = self.groups.keys().filter(|name| !latest.groups.contains_key(*name));
        let mut kept: Vec<_> = vanished
            .map(|name| format!("the file keeps {name:?}, which the Controller does not know"))
            .collect();
        for (name, group) in latest.groups {
            match self.groups.get(&name) {
                Some(saved)
                    if group.master_epoch < saved.master_epoch
                        || group.in_sync_epoch < saved.in_sync_epoch =>
                {
                    kept.push(format!("the file keeps {name:?}, for which the Controller has a lower epoch"));
                }
                saved => {
                    let next_id = saved.map_or(group.next_id, |saved| saved.next_id.max(group.next_id));
                    self.groups.insert(name, ReplicaGroup { next_id, ..group });
                }
            }
        }
        kept
    }

    /// Reads the groups in `clusters`, which gives the cluster of each broker name. Only a leader answers.
    pub async fn fetch(
        remoting: &Remoting,
        address: &str,
        clusters: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let call = async |request| remoting.call(address, request, CALL_TIME).await?.success();
        let mut known = BTreeMap::new();
        for names in Vec::from_iter(clusters.keys()).chunks(NAMES_PER_CALL) {
            let request = Request::new(GET_SYNC_STATE_DATA).body(JsonForm::Legacy.encode(&names));
            known.extend(call(request).await?.json::<SyncStateData>()?.replicas_info_table);
        }
        let mut groups = Groups::new();
        for (name, cluster) in clusters {
            let Some(info) = known.remove(name) else { continue };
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

fn group(cluster: &str, info: ReplicasInfo, next_id: BrokerId) -> ReplicaGroup {
    let in_sync = info.in_sync_replicas.iter().map(|replica| replica.broker_id).collect();
    let replicas: BTreeMap<_, _> = (info.in_sync_replicas.into_iter().chain(info.not_in_sync_replicas))
        .map(|replica| (replica.broker_id, Replica { address: replica.broker_address, check_code: None }))
        .collect();
    ReplicaGroup {
        cluster: cluster.to_owned(),
        // Upstream's next id can be one that is taken, and its master one that was cleaned.
        next_id: replicas.keys().fold(next_id, |next, id| next.max(id.saturating_add(1))),
        master: info.master_broker_id.filter(|id| replicas.contains_key(id)),
        replicas,
        master_epoch: info.master_epoch,
        in_sync,
        in_sync_epoch: info.sync_state_set_epoch,
        in_doubt: false,
    }
}

/// The first proposal of a new group. Nothing tells how old the file is.
pub fn import(path: &Path, settings: &Settings) -> Result<Proposal, Box<dyn std::error::Error>> {
    let Export { groups, .. } = Export::parse(&fs::read(path)?)?;
    let proposal = State { revision: 0, groups }.put_in_doubt();
    if encode(&proposal).len() > Proposal::room(settings) {
        return Err("it exceeds half of frameMaxLength: raise that on every node".into());
    }
    Ok(proposal)
}

/// A file may have been edited, and upstream's rules allow more than these.
fn flaw(group: &ReplicaGroup) -> Option<&'static str> {
    if ![group.master_epoch, group.in_sync_epoch].iter().all(|epoch| (0..=MAX_EPOCH).contains(epoch)) {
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

//! Bodies, with their fields in the order in which fastjson writes them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::controller::rules::{BrokerId, BrokerRole, ReplicaGroup};
use crate::wire::body::MemberGroup;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SyncStateSet {
    pub sync_state_set: BTreeSet<BrokerId>,
    #[serde(default)]
    pub sync_state_set_epoch: i32,
}

impl From<&ReplicaGroup> for SyncStateSet {
    fn from(group: &ReplicaGroup) -> Self {
        Self { sync_state_set: group.in_sync.clone(), sync_state_set_epoch: group.in_sync_epoch }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Elected<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker_member_group: Option<MemberGroup<'a>>,
    pub sync_state_set: &'a BTreeSet<BrokerId>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SyncStateData {
    pub replicas_info_table: BTreeMap<String, ReplicasInfo>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicasInfo {
    pub in_sync_replicas: Vec<ReplicaInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master_address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master_broker_id: Option<BrokerId>,
    pub master_epoch: i32,
    pub not_in_sync_replicas: Vec<ReplicaInfo>,
    pub sync_state_set_epoch: i32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaInfo {
    #[serde(default)]
    pub alive: bool,
    pub broker_address: String,
    pub broker_id: BrokerId,
    pub broker_name: String,
}

/// A broker's `EpochEntryCache`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EpochCache {
    pub broker_name: String,
    /// As in a route. Until the broker has a role, it is the one in its file.
    pub broker_id: i64,
    pub epoch_list: Vec<EpochEntry>,
    pub max_offset: i64,
}

#[derive(Deserialize)]
pub struct EpochEntry {
    pub epoch: i32,
}

/// A broker's `HARuntimeInfo`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HaStatus {
    master: bool,
    in_sync_slave_nums: i32,
    ha_client_runtime_info: HaClient,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HaClient {
    last_read_timestamp: i64,
    last_write_timestamp: i64,
}

impl HaStatus {
    /// A connected slave writes every 5 to 6 s.
    const WRITE_MILLIS: u64 = 7000;

    pub fn role(&self) -> BrokerRole {
        let HaClient { last_read_timestamp: read, last_write_timestamp: written } =
            self.ha_client_runtime_info;
        match (self.master, usize::try_from(self.in_sync_slave_nums)) {
            (true, Ok(slaves)) => BrokerRole::Master { in_sync: slaves + 1 },
            // Its file makes it a master, but it has no set.
            (true, Err(_)) => BrokerRole::None,
            // A failed attempt to connect counts as a read too.
            (false, _) => {
                BrokerRole::Slave { fed_at: (read.abs_diff(written) < Self::WRITE_MILLIS).then_some(read) }
            }
        }
    }
}

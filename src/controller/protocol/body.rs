//! Bodies, with their fields in the order in which fastjson writes them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::controller::rules::{BrokerId, Group};
use crate::wire::body::MemberGroup;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SyncStateSet {
    pub sync_state_set: BTreeSet<BrokerId>,
    #[serde(default)]
    pub sync_state_set_epoch: i32,
}

impl From<&Group> for SyncStateSet {
    fn from(group: &Group) -> Self {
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

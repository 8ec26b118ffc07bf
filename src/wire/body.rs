//! The JSON bodies of requests and replies. Fields stand in alphabetical order, as Java writes them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::json;

/// The broker id of a group's master.
pub const MASTER_ID: i64 = 0;

/// The KV namespace whose values are the `orderTopicConf` of ordered topics.
pub const ORDER_TOPIC_NAMESPACE: &str = "ORDER_TOPIC_CONFIG";

/// Brokers that create topics on demand publish this one, and its route stands in for a new topic's.
pub const TEMPLATE_TOPIC: &str = "TBW102";

/// Bits of a topic's `perm`.
pub mod perm {
    pub const WRITE: i32 = 2;
    pub const READ: i32 = 4;
}

/// Where a topic lives: the answer to a look-up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Route {
    /// The broker groups that hold the topic.
    #[serde(deserialize_with = "json::or_default")]
    pub broker_datas: Vec<BrokerData>,
    /// Filter servers by broker address. Only 4.x brokers have any.
    #[serde(deserialize_with = "json::or_default")]
    pub filter_server_table: BTreeMap<String, Vec<String>>,
    /// For an ordered topic, its queues as `group:count;group:count`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_topic_conf: Option<String>,
    /// The topic's queues on each group.
    #[serde(deserialize_with = "json::or_default")]
    pub queue_datas: Vec<QueueData>,
    /// For a static topic, its logical queues by broker name.
    #[serde(deserialize_with = "json::or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub topic_queue_mapping_by_broker: BTreeMap<String, QueueMapping>,
}

/// A broker group: a master and its slaves, under one broker name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct BrokerData {
    /// Addresses by broker id. Id 0 is the master.
    pub broker_addrs: BTreeMap<i64, String>,
    /// The name of the group.
    pub broker_name: String,
    /// The cluster that the group belongs to.
    pub cluster: String,
    /// Whether a slave may stand in for a missing master.
    pub enable_acting_master: bool,
    /// The zone that the group announced, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone_name: Option<String>,
}

/// A topic's queues on one broker group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueData {
    /// The name of the group.
    pub broker_name: String,
    /// Permission bits: 1 inherit, 2 write, 4 read, 8 priority.
    #[serde(default, deserialize_with = "json::integer")]
    pub perm: i32,
    /// How many queues consumers read.
    #[serde(default, deserialize_with = "json::integer")]
    pub read_queue_nums: i32,
    /// Unit bits: 1 unit, 2 has a unit subscription.
    #[serde(default, deserialize_with = "json::integer")]
    pub topic_sys_flag: i32,
    /// How many queues producers write.
    #[serde(default, deserialize_with = "json::integer")]
    pub write_queue_nums: i32,
}

/// The logical queues of a static topic that one broker group holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueMapping {
    /// The name of the group.
    pub bname: String,
    /// Physical queue ids by logical queue id.
    #[serde(default, deserialize_with = "json::or_default")]
    pub curr_id_map: BTreeMap<i32, i32>,
    /// Whether the mapping is being changed.
    #[serde(default)]
    pub dirty: bool,
    /// Of two mappings that claim a logical queue, the higher epoch holds it.
    #[serde(default, deserialize_with = "json::integer")]
    pub epoch: i64,
    /// The space in which the logical ids count.
    #[serde(default = "global_scope")]
    pub scope: String,
    /// The static topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// The number of logical queues over all groups.
    #[serde(default, deserialize_with = "json::integer")]
    pub total_queues: i32,
}

fn global_scope() -> String {
    "__global__".to_owned()
}

/// Every broker group that a name server knows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterInfo {
    /// Groups by broker name.
    pub broker_addr_table: BTreeMap<String, BrokerData>,
    /// Broker names by cluster.
    pub cluster_addr_table: BTreeMap<String, BTreeSet<String>>,
}

impl ClusterInfo {
    /// More than one only where two clusters use the same broker name.
    pub(crate) fn clusters_of(&self, name: &str) -> impl Iterator<Item = &String> {
        self.cluster_addr_table
            .iter()
            .filter(move |(_, names)| names.contains(name))
            .map(|(cluster, _)| cluster)
    }
}

/// The edition of a broker's topic table. Upstream compares versions only for equality.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DataVersion {
    #[serde(deserialize_with = "json::integer")]
    pub counter: i64,
    /// Rises with each change of master, so it tells a deposed master from its successor.
    #[serde(deserialize_with = "json::integer")]
    pub state_version: i64,
    #[serde(deserialize_with = "json::integer")]
    pub timestamp: i64,
}

impl DataVersion {
    /// Orders what several servers have been told by one broker.
    pub fn rank(self) -> [i64; 3] {
        [self.state_version, self.timestamp, self.counter]
    }
}

/// Topic names, in any collection that serializes as a list.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicList<Names = Vec<String>> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker_addr: Option<String>,
    pub topic_list: Names,
}

/// One namespace of the KV store, owned or borrowed.
#[derive(Debug, Serialize, Deserialize)]
pub struct KvList<Table = BTreeMap<String, String>> {
    pub table: Table,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberGroupReply<'a> {
    pub broker_member_group: MemberGroup<'a>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberGroup<'a> {
    pub broker_addrs: &'a BTreeMap<i64, String>,
    pub broker_name: &'a str,
    pub cluster: &'a str,
}

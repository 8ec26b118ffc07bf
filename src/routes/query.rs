//! What readers can ask.

use super::group::Group;
use super::{AddressMap, ClientAddress};
use crate::config::Settings;
use crate::wire::JsonForm;
use crate::wire::registration::QueueConfig;

/// Brokers look such a topic up to learn their own group's members, so it shows the true ids and addresses.
const MEMBER_SYNC_PREFIX: &str = "rmq_sys_SYNC_BROKER_MEMBER_";

const UNIT_FLAG: i32 = 1;
const UNIT_SUBSCRIPTION_FLAG: i32 = 2;

#[derive(Clone, Copy, Debug)]
pub struct RouteQuery<'a> {
    pub topic: &'a str,
    pub form: JsonForm,
    /// Keep only the groups that serve this zone.
    pub zone: Option<&'a str>,
    /// Show a slave as the master of a read-only group that has none.
    pub acting_master: bool,
    pub order_topic_conf: Option<&'a str>,
    pub client: ClientAddress,
}

impl<'a> RouteQuery<'a> {
    #[inline]
    pub fn new(topic: &'a str, form: JsonForm, settings: &Settings) -> Self {
        let acting_master = settings.support_acting_master && !topic.starts_with(MEMBER_SYNC_PREFIX);
        Self {
            topic,
            form,
            zone: None,
            acting_master,
            order_topic_conf: None,
            client: ClientAddress::default(),
        }
    }

    pub(super) fn plain(topic: &'a str) -> Self {
        let (form, client) = (JsonForm::Standard, ClientAddress::default());
        Self { topic, form, zone: None, acting_master: false, order_topic_conf: None, client }
    }

    #[inline]
    pub(super) fn network(&self, map: &AddressMap) -> usize {
        match map.network_of(self.client) {
            1.. if self.topic.starts_with(MEMBER_SYNC_PREFIX) => 0,
            network => network,
        }
    }

    /// Whether the route leaves out hidden brokers. `entries` are those that it would have otherwise.
    ///
    /// Suspicion may be wrong, so it never takes a topic's last group, nor the last that takes writes. This is Envoy's
    /// panic threshold. A static topic's queues are bound to their groups, so none of those can be spared.
    pub(super) fn hides<'g>(&self, entries: impl TopicEntries<'g>, is_static: bool) -> bool {
        if is_static || self.topic.starts_with(MEMBER_SYNC_PREFIX) {
            return false;
        }
        let (mut has_group_left, mut takes_writes) = (false, false);
        for (group, queues) in entries {
            if queues.is_writable() && queues.write > 0 && group.has_master() {
                if group.has_heard_master() {
                    return true;
                }
                takes_writes = true;
            }
            has_group_left |= !group.is_wholly_hidden();
        }
        has_group_left && !takes_writes
    }
}

/// The groups that have a topic, in name order, each with its queues.
pub(super) trait TopicEntries<'a>: Iterator<Item = (&'a Group, QueueConfig)> {}

impl<'a, T: Iterator<Item = (&'a Group, QueueConfig)>> TopicEntries<'a> for T {}

/// Which topics a list has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TopicFilter {
    All,
    InCluster(String),
    Unit,
    WithUnitSubscription,
    WithUnitSubscriptionOnly,
}

impl TopicFilter {
    /// Judges a topic by its entries. Upstream reads the flags of an arbitrary one; here it is the first.
    pub(super) fn admits<'a>(&self, mut entries: impl TopicEntries<'a>) -> bool {
        let (mask, wanted) = match self {
            Self::InCluster(cluster) => return entries.any(|(group, _)| group.clusters.contains(cluster)),
            Self::All => (0, 0),
            Self::Unit => (UNIT_FLAG, UNIT_FLAG),
            Self::WithUnitSubscription => (UNIT_SUBSCRIPTION_FLAG, UNIT_SUBSCRIPTION_FLAG),
            Self::WithUnitSubscriptionOnly => (UNIT_FLAG | UNIT_SUBSCRIPTION_FLAG, UNIT_SUBSCRIPTION_FLAG),
        };
        entries.next().is_some_and(|(_, queues)| queues.sys_flag & mask == wanted)
    }
}

//! What a peer may add to the route table.
//!
//! A limit that was lowered refuses only growth, so the brokers that are there keep their leases, and
//! those that leave can return.

use std::borrow::Cow;

use hashbrown::HashMap;

use super::store::RouteStore;
use super::{Broker, Refusal};
use crate::config::Settings;
use crate::wire::body::QueueMapping;
use crate::wire::registration::{RegistrationBody, TopicTable};

/// Twice the most that `maxBrokers` can be.
const MAX_REMEMBERED: usize = 1 << 17;

/// A broker that returns with no more topics than it had is held to the highest limits that there have been. So it
/// gets back in under a lowered limit, and the table still never outgrows one that was set.
#[derive(Default)]
pub struct Returns {
    highest: [usize; 6],
    /// By broker name and id.
    topic_counts: HashMap<(String, i64), usize>,
}

impl Returns {
    /// Call it for each registration that is accepted. `is_registered` says which brokers must not be forgotten.
    pub fn remember(
        &mut self,
        broker: &Broker,
        topic_count: usize,
        settings: &Settings,
        is_registered: impl Fn(&str, i64) -> bool,
    ) {
        if self.topic_counts.len() == MAX_REMEMBERED {
            self.topic_counts.retain(|(name, id), _| is_registered(name, *id));
        }
        self.topic_counts.insert((broker.name.clone(), broker.id), topic_count);
        self.highest = self.raised(settings);
    }

    /// The settings to hold a broker to that is not registered now.
    pub fn settings_for<'a>(
        &self,
        broker: &Broker,
        topic_count: usize,
        settings: &'a Settings,
    ) -> Cow<'a, Settings> {
        let (mut settings, raised) = (Cow::Borrowed(settings), self.raised(settings));
        let had = || self.topic_counts.get(&(broker.name.clone(), broker.id));
        if raised != limits(&settings) && had().is_some_and(|&had| topic_count <= had) {
            let own = settings.to_mut();
            [
                own.max_name_length,
                own.max_topics,
                own.max_topic_group_pairs,
                own.max_queue_configs,
                own.max_queue_mappings,
                own.max_brokers,
            ] = raised;
        }
        settings
    }

    fn raised(&self, settings: &Settings) -> [usize; 6] {
        std::array::from_fn(|index| self.highest[index].max(limits(settings)[index]))
    }
}

fn limits(settings: &Settings) -> [usize; 6] {
    [
        settings.max_name_length,
        settings.max_topics,
        settings.max_topic_group_pairs,
        settings.max_queue_configs,
        settings.max_queue_mappings,
        settings.max_brokers,
    ]
}

pub fn check_names(
    what: &'static str,
    names: impl IntoIterator<Item: AsRef<str>>,
    settings: &Settings,
) -> Result<(), Refusal> {
    let too_long = names.into_iter().any(|name| name.as_ref().len() > settings.max_name_length);
    if too_long { Err(Refusal::NameTooLong(what)) } else { Ok(()) }
}

/// All names but those of the topics, which count only if the broker supplies them.
pub fn check_broker(broker: &Broker, body: &RegistrationBody, settings: &Settings) -> Result<(), Refusal> {
    let Broker { cluster, name, address, ha_address, zone, .. } = broker;
    check_names("clusterName", [cluster], settings)?;
    check_names("brokerName", [name], settings)?;
    check_names("brokerAddr", [address], settings)?;
    check_names("haServerAddr", ha_address, settings)?;
    check_names("__ZONE_NAME", zone, settings)?;
    check_names("a filter server", &body.filter_servers, settings)?;
    body.mappings.iter().try_for_each(|(topic, QueueMapping { bname, scope, topic: own_topic, .. })| {
        check_names("a name in a queue mapping", [topic, bname, scope].into_iter().chain(own_topic), settings)
    })
}

pub fn check_topics(
    store: &mut dyn RouteStore,
    topics: &TopicTable,
    settings: &Settings,
) -> Result<(), Refusal> {
    check_names("a topic name", topics.iter().map(|(name, _)| name), settings)?;
    if store.topic_count(false) + topics.count() <= settings.max_topics {
        return Ok(());
    }
    let new = topics.iter().filter(|(name, _)| !store.has_topic(name)).count();
    if new == 0 || store.topic_count(true) + new <= settings.max_topics {
        Ok(())
    } else {
        Err(Refusal::TooManyTopics)
    }
}

/// Whether these groups may each be given these topics.
pub fn check_entries<'a>(
    store: &dyn RouteStore,
    groups: impl Iterator<Item = (&'a str, &'a TopicTable)> + Clone,
    settings: &Settings,
) -> Result<(), Refusal> {
    let room = settings.max_topic_group_pairs.saturating_sub(store.pair_count());
    let new_pairs = |(group, topics): (&str, &TopicTable)| {
        topics.iter().filter(|(topic, _)| !store.has_entry(topic, group)).count()
    };
    if groups.clone().map(|(_, topics)| topics.count()).sum::<usize>() > room
        && groups.clone().map(new_pairs).sum::<usize>() > room
    {
        return Err(Refusal::TooManyPairs);
    }
    let room = settings.max_queue_configs.saturating_sub(store.placement_count());
    let check = |exact| {
        let new = groups.clone().map(|(group, topics)| store.new_placements(group, topics, exact));
        let new = new.sum::<Option<usize>>().ok_or(Refusal::TooManyQueueConfigsInGroup)?;
        if new > room { Err(Refusal::TooManyQueueConfigs) } else { Ok(()) }
    };
    check(false).or_else(|_| check(true))
}

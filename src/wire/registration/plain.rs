//! The JSON form of a registration.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{BodyError, FilterServers, MAX_MAPPINGS, QueueConfig, RegistrationBody, TopicTable, scan};
use crate::wire::body::{DataVersion, QueueMapping};
use crate::wire::json::{self, Text};
use crate::wire::version;

/// What Java's `TopicConfig` starts with.
const DEFAULT_QUEUE_COUNT: i32 = 16;

pub(super) fn decode(body: &[u8], version: i32) -> Result<RegistrationBody, BodyError> {
    if version >= version::WRAPPED_REGISTRATION
        && let Some((topics, rest)) = scan::extract_topics(body)
        && let Ok(registration) = parse(&rest, version)
    {
        return Ok(RegistrationBody { topics, ..registration });
    }
    parse(body, version)
}

/// Reads any body with serde.
pub(super) fn parse(body: &[u8], version: i32) -> Result<RegistrationBody, BodyError> {
    let Outer { filter_server_list, topic_config_serialize_wrapper: inner } =
        if version < version::WRAPPED_REGISTRATION {
            Outer { topic_config_serialize_wrapper: json::parse(body)?, ..Outer::default() }
        } else {
            json::parse(body)?
        };
    Ok(RegistrationBody {
        data_version: inner.data_version,
        topics: inner.topic_config_table,
        mappings: inner.topic_queue_mapping_info_map.0,
        filter_servers: filter_server_list.to_vec(),
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Outer {
    #[serde(deserialize_with = "json::or_default")]
    filter_server_list: FilterServers,
    topic_config_serialize_wrapper: Inner,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Inner {
    #[serde(deserialize_with = "json::or_default")]
    data_version: DataVersion,
    #[serde(deserialize_with = "json::or_default")]
    topic_config_table: TopicTable,
    #[serde(deserialize_with = "json::or_default")]
    topic_queue_mapping_info_map: Mappings,
}

#[derive(Deserialize)]
#[serde(default)]
struct TopicConfig<'a> {
    #[serde(rename = "topicName", borrow)]
    name: Option<Text<'a>>,
    #[serde(rename = "readQueueNums", deserialize_with = "json::integer")]
    read: i32,
    #[serde(rename = "writeQueueNums", deserialize_with = "json::integer")]
    write: i32,
    #[serde(deserialize_with = "json::integer")]
    perm: i32,
    #[serde(rename = "topicSysFlag", deserialize_with = "json::integer")]
    sys_flag: i32,
}

impl Default for TopicConfig<'_> {
    fn default() -> Self {
        let QueueConfig { read, write, perm, sys_flag, .. } = QueueConfig::read_write(DEFAULT_QUEUE_COUNT);
        Self { name: None, read, write, perm, sys_flag }
    }
}

impl<'de> Deserialize<'de> for TopicTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for TopicTable {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object of topic configs")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        // A route is filed under `topicName`, whatever the key says.
        while let Some((IgnoredAny, TopicConfig { name, read, write, perm, sys_flag })) = map.next_entry()? {
            let Text(name) = name.ok_or_else(|| de::Error::missing_field("topicName"))?;
            self.push(&name, QueueConfig::new(read, write, perm, sys_flag));
        }
        Ok(self)
    }
}

#[derive(Default)]
struct Mappings(BTreeMap<String, QueueMapping>);

impl<'de> Deserialize<'de> for Mappings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Mappings {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object of queue mappings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((topic, mapping)) = map.next_entry()? {
            if self.0.len() == MAX_MAPPINGS {
                return Err(de::Error::custom(BodyError::TooManyMappings));
            }
            self.0.insert(topic, mapping);
        }
        Ok(self)
    }
}

//! The compressed form of a registration: one zlib stream of length-prefixed blobs.

use std::io::Read;

use bytes::Buf;
use flate2::bufread::ZlibDecoder;

use super::{BodyError, FilterServers, MAX_MAPPINGS, QueueConfig, RegistrationBody};
use crate::wire::body::QueueMapping;
use crate::wire::{json, version};

pub(super) fn decode(body: &[u8], version: i32, limit: usize) -> Result<RegistrationBody, BodyError> {
    let mut inflated = Vec::new();
    if ZlibDecoder::new(body).take((limit as u64).saturating_add(1)).read_to_end(&mut inflated)? > limit {
        return Err(BodyError::InflatesTooFar(limit));
    }
    let mut blobs = Blobs(&inflated);
    let data_version = json::parse(blobs.next("the data version")?)?;
    let mut registration = RegistrationBody { data_version, ..RegistrationBody::default() };
    for _ in 0..blobs.count("the topics")? {
        let line = String::from_utf8_lossy(blobs.next("the topics")?);
        let (name, queues) =
            parse_topic(&line).ok_or_else(|| BodyError::BadTopicLine(format!("{line:.200}")))?;
        registration.topics.push(name, queues);
    }
    registration.filter_servers =
        json::parse::<Option<FilterServers>>(blobs.next("the filter servers")?)?.unwrap_or_default().to_vec();
    if version >= version::COMPRESSED_MAPPINGS {
        for number in 0..blobs.count("the queue mappings")? {
            if number as usize == MAX_MAPPINGS {
                return Err(BodyError::TooManyMappings);
            }
            let mapping: QueueMapping = json::parse(blobs.next("the queue mappings")?)?;
            registration
                .mappings
                .insert(mapping.topic.clone().ok_or(BodyError::MappingWithoutTopic)?, mapping);
        }
    }
    Ok(registration)
}

/// `TopicConfig.decode`. The line has no `topicSysFlag`; what follows the filter type is of no use here.
fn parse_topic(line: &str) -> Option<(&str, QueueConfig)> {
    let mut words = line.split(' ');
    let name = words.next()?;
    let mut number = || words.next()?.parse().ok();
    let queues = QueueConfig::new(number()?, number()?, number()?, 0);
    words.next().map(|_filter_type| (name, queues))
}

struct Blobs<'a>(&'a [u8]);

impl<'a> Blobs<'a> {
    fn count(&mut self, part: &'static str) -> Result<u32, BodyError> {
        self.0.try_get_u32().map_err(|_| BodyError::CutOff(part))
    }

    fn next(&mut self, part: &'static str) -> Result<&'a [u8], BodyError> {
        let length = self.count(part)? as usize;
        self.0.split_off(..length).ok_or(BodyError::CutOff(part))
    }
}

//! The fast path for a plain registration, whose topics are nearly all of its bytes.
//!
//! It knows the one shape in which Java brokers write a topic, and gives up on any other. Tests and a fuzzer hold
//! it equal to serde.

use super::{QueueConfig, TopicTable};
use crate::wire::json::Scanner;

/// The topics, and the body with an empty table in their place.
pub(super) fn extract_topics(body: &[u8]) -> Option<(TopicTable, Vec<u8>)> {
    let mut scanner = Scanner(body);
    scanner.expect(r#"{"filterServerList":[],"topicConfigSerializeWrapper":{"#)?;
    while !scanner.eat(r#""topicConfigTable":"#) {
        // The data versions come first.
        scanner.string()?;
        scanner.expect(":")?;
        scanner.object(|_, value| value.integer::<i64>().map(drop))?;
        scanner.expect(",")?;
    }
    let before = &body[..body.len() - scanner.0.len()];
    let mut topics = TopicTable::default();
    scanner.object(|_, config| topic(config).map(|(name, queues)| topics.push(name, queues)))?;
    Some((topics, [before, b"{}", scanner.0].concat()))
}

#[inline(always)]
fn topic<'a>(config: &mut Scanner<'a>) -> Option<(&'a str, QueueConfig)> {
    config.expect("{")?;
    if config.eat(r#""attributes":"#) {
        config.object(|_, value| value.string().map(drop))?;
        config.expect(",")?;
    }
    config.expect(r#""order":false,"perm":"#).or_else(|| config.expect(r#""order":true,"perm":"#))?;
    let perm = config.integer()?;
    config.expect(r#","readQueueNums":"#)?;
    let read = config.integer()?;
    // In two parts, since a token beyond 32 bytes costs a call to `memcmp`.
    config.expect(r#","topicFilterType":"SINGLE_TAG""#)?;
    config.expect(r#","topicName":"#)?;
    let name = str::from_utf8(config.string()?).ok()?;
    config.expect(r#","topicSysFlag":"#)?;
    let sys_flag = config.integer()?;
    config.expect(r#","writeQueueNums":"#)?;
    let write = config.integer()?;
    config.expect("}")?;
    Some((name, QueueConfig::new(read, write, perm, sys_flag)))
}

#[cfg(test)]
mod tests {
    use super::super::plain;
    use super::*;
    use crate::wire::version;

    #[test]
    fn bodies_that_the_official_classes_wrote_take_the_fast_path() {
        for seed in [
            &include_bytes!("../../../fuzz/corpus/registrations/seeds/official-4")[1..],
            &include_bytes!("../../../fuzz/corpus/registrations/seeds/official-5")[1..],
        ] {
            let (topics, _) = extract_topics(seed).unwrap();
            assert!(topics.count() > 1);
            assert_eq!(topics, plain::parse(seed, version::OWN).unwrap().topics);
        }
    }
}

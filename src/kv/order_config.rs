//! The values of `ORDER_TOPIC_CONFIG`, as Java clients read them (`topicRouteData2TopicPublishInfo`).

use super::KvTable;
use crate::wire::body::ORDER_TOPIC_NAMESPACE;

/// A script that is wrong is wrong for every topic, and more say nothing new.
const MAX_REPORTED: usize = 20;

/// Fails where Java throws, and where a space would become part of a broker's name.
pub(crate) fn check_order_config(value: &str) -> Result<(), String> {
    let is_usable = |entry: &str| {
        let mut parts = entry.split(':');
        parts.next().is_some_and(|name| !name.is_empty() && name.trim() == name)
            && parts.next().is_some_and(|count| count.parse::<i32>().is_ok())
    };
    match value.trim_end_matches(';').split_terminator(';').find(|entry| !is_usable(entry)) {
        Some(entry) => Err(format!("{:?} is not brokerName:queueCount", format!("{entry:.80}"))),
        None => Ok(()),
    }
}

impl KvTable {
    /// A sentence for each of the first few.
    pub(crate) fn bad_order_configs(&self) -> impl Iterator<Item = String> {
        let values = self.namespace(ORDER_TOPIC_NAMESPACE).into_iter().flat_map(|values| values.iter());
        let faults = values.filter_map(|(topic, value)| {
            let cause = check_order_config(value).err()?;
            Some(format!("Java clients cannot use the {ORDER_TOPIC_NAMESPACE} of {topic:?}: {cause}"))
        });
        faults.take(MAX_REPORTED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_passes_if_java_can_use_it() {
        for value in ["", ";", "b:4", "b:4;c:0", "b:4;;", "b:+4", "b:4:x"] {
            assert_eq!(check_order_config(value), Ok(()), "{value}");
        }
        for value in [
            "b",
            "b:",
            ":4",
            "b:4,c:4",
            ";b:4",
            "b:4;;c:4",
            "b: 4",
            "b:4; c:4",
            "b:4; ",
            "b：4",
            "b:2147483648",
        ] {
            assert!(check_order_config(value).is_err(), "{value}");
        }
    }
}

//! The rules for the names of groups and topics (`Validators`).

use super::Error;

/// Upstream's own topics, which a broker refuses from producers.
const RESERVED_TOPICS: [&str; 6] = [
    "SCHEDULE_TOPIC_XXXX",
    "RMQ_SYS_TRANS_HALF_TOPIC",
    "RMQ_SYS_TRANS_OP_HALF_TOPIC",
    "TRANS_CHECK_MAX_TIME_TOPIC",
    "SELF_TEST_TOPIC",
    "OFFSET_MOVED_EVENT",
];

pub(super) fn check_group(group: &str) -> Result<(), Error> {
    check("group", group, 120, &["DEFAULT_PRODUCER"]).map_err(Error::InvalidGroup)
}

pub(super) fn check_topic(topic: &str) -> Result<(), Error> {
    check("topic", topic, 127, &RESERVED_TOPICS).map_err(Error::InvalidMessage)
}

fn check(kind: &str, name: &str, length_max: usize, reserved: &[&str]) -> Result<(), String> {
    if let Some(stray) = name.chars().find(|&c| !c.is_ascii_alphanumeric() && !"%|_-".contains(c)) {
        Err(format!("the {kind} {name:?} has {stray:?} in it; use only a-z, A-Z, 0-9 and % | _ -"))
    } else if name.is_empty() || name.len() > length_max {
        Err(format!("a {kind} needs 1 to {length_max} characters, and {name:?} has {}", name.len()))
    } else if reserved.contains(&name) {
        Err(format!("the {kind} {name:?} is reserved by RocketMQ; choose another"))
    } else {
        Ok(())
    }
}

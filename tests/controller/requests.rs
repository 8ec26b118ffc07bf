//! What the brokers of one group send.

use serde_json::json;

use crate::common::Request;

pub const NAME: &str = "broker-a";
/// The Controller dials the brokers that it hears. Nothing listens here.
pub const NOWHERE: &str = "127.0.0.1:1";

fn about(code: i32, name: &str) -> Request {
    Request::new(code).field("clusterName", "c").field("brokerName", name)
}

pub fn apply_id(name: &str, id: i64, address: &str) -> Request {
    about(1013, name).field("appliedBrokerId", id).field("registerCheckCode", format!("{address};0"))
}

pub fn next_id(name: &str) -> Request {
    about(1012, name)
}

pub fn register(id: i64, address: &str) -> Request {
    about(1003, NAME).field("brokerId", id).field("brokerAddress", address)
}

/// With a lease that no test outlasts.
pub fn heartbeat(id: i64) -> Request {
    about(904, NAME).field("brokerId", id).field("heartbeatTimeoutMills", 3_600_000)
}

pub fn elect(id: i64) -> Request {
    about(1002, NAME).field("brokerId", id).field("designateElect", false)
}

/// From the first master, in its first epoch.
pub fn widen(members: &[i64]) -> Request {
    let body = json!({"syncStateSet": members, "syncStateSetEpoch": 1}).to_string();
    about(1001, NAME).field("masterBrokerId", 1).field("masterEpoch", 1).body(body)
}

pub fn replica_info() -> Request {
    about(1004, NAME)
}

pub fn metadata() -> Request {
    Request::new(1005)
}

pub fn status() -> Request {
    Request::new(23010)
}

pub fn clean() -> Request {
    about(1011, NAME)
}

pub fn update_config(line: &str) -> Request {
    Request::new(1009).body(line)
}

/// From n1 to n0.
pub fn peer_message(body: impl ToString) -> Request {
    let request = Request::new(23000).field("raftVersion", 2).field("group", "test");
    request.field("from", "n1").field("to", "n0").body(body.to_string())
}

pub fn probe() -> Request {
    peer_message(r#""probe""#)
}

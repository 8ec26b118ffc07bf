//! The ids of clients and messages, in the forms that RocketMQ's tools take apart.

use std::net::{IpAddr, Ipv4Addr};
use std::process;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use chrono::{Datelike, Local, NaiveTime};

/// Only a label: nobody dials it.
static HOST: LazyLock<Ipv4Addr> = LazyLock::new(|| {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let outward = interfaces.iter().find_map(|interface| match interface.ip() {
        IpAddr::V4(ip) if !ip.is_loopback() => Some(ip),
        _ => None,
    });
    outward.unwrap_or(Ipv4Addr::LOCALHOST)
});

/// `IP@PID#NUMBER`, then `@UNIT` (`ClientConfig.buildMQClientId`). No two are alike.
pub(super) fn client_id(unit: Option<&str>) -> String {
    let unit = unit.map(|unit| format!("@{unit}")).unwrap_or_default();
    format!("{}@{}#{}{unit}", *HOST, process::id(), fastrand::i64(0..))
}

/// A `UNIQ_KEY` (`MessageClientIDSetter`). A query by id reads from it when the message was sent.
pub(super) fn message_id() -> String {
    static PREFIX: LazyLock<String> = LazyLock::new(|| {
        format!("{:08X}{:04X}{:08X}", HOST.to_bits(), process::id() as u16, fastrand::u32(..))
    });
    static COUNTER: AtomicU16 = AtomicU16::new(0);
    format!("{}{:08X}{:04X}", *PREFIX, millis_into_month(), COUNTER.fetch_add(1, Ordering::Relaxed))
}

fn millis_into_month() -> u32 {
    let now = Local::now();
    let start = now.date_naive().with_day(1).and_then(|first| {
        first.and_time(NaiveTime::MIN).and_local_timezone(Local).earliest() // None if the clocks skip midnight.
    });
    start.map_or(now.timestamp_millis(), |start| (now - start).num_milliseconds()) as u32
}

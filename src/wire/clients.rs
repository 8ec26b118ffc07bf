//! The reply to `GET_CLIENTS`, which `/api/v1/clients` gives too.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClientReport {
    /// Also of those that `addresses` has no room for.
    pub address_count: usize,
    /// The busiest first.
    pub addresses: Vec<AddressReport>,
    /// The most asked for first.
    pub missing_topics: Vec<MissingTopic>,
    /// The latest first.
    pub unauthorized: Vec<Unauthorized>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddressReport {
    pub address: IpAddr,
    pub connections: usize,
    pub tls_connections: usize,
    /// Parked route watches. Release 0.1.1 does not tell.
    #[serde(default)]
    pub watches: usize,
    pub software: Vec<SoftwareReport>,
    /// Averaged over about a minute.
    pub lookups_per_second: f64,
    /// A connection waits for `maxLookupsPerSecondPerAddress`.
    pub slowed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SoftwareReport {
    pub language: String,
    pub version: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MissingTopic {
    pub topic: String,
    /// It may fall short while many other names are asked for in vain.
    pub count: u64,
    pub last_caller: IpAddr,
    /// Who has asked most often, by a sample. `None` while there are too few look-ups to tell.
    pub main_caller: Option<IpAddr>,
}

/// The requests of one code from one address that lacked credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unauthorized {
    pub address: IpAddr,
    pub code: i32,
    pub cause: String,
    pub count: u64,
}

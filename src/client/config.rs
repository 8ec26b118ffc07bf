use std::time::Duration;

use crate::config::Config;
use crate::net::remoting::Credentials;

/// Timers faster than this would be a busy loop.
const INTERVAL_MIN: Duration = Duration::from_millis(10);
const MAX_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

/// How a [`Client`](super::Client) finds the name servers and talks to its peers.
///
/// The default takes the list of name servers from the environment variable `NAMESRV_ADDR`.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientConfig {
    pub(super) name_servers: Option<String>,
    pub(super) properties: Config,
    pub(super) unit_name: Option<String>,
    pub(super) credentials: Option<Credentials>,
    pub(super) poll_interval: Duration,
    pub(super) heartbeat_interval: Duration,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            name_servers: None,
            properties: Config::default(),
            unit_name: None,
            credentials: None,
            poll_interval: Duration::from_secs(30),
            heartbeat_interval: Duration::from_secs(30),
        }
    }
}

impl ClientConfig {
    /// A list such as `host1:9876;host2:9876`. It comes before every other source.
    pub fn name_servers(self, list: impl Into<String>) -> Self {
        Self { name_servers: Some(list.into()), ..self }
    }

    /// What a Java client takes as system properties: `rocketmq.namesrv.addr`, `rocketmq.namesrv.domain` and
    /// its `.subgroup`, `tls.enable` and the other `tls.*` keys. The server's keys have no effect here.
    pub fn properties(self, properties: Config) -> Self {
        Self { properties, ..self }
    }

    /// Asks the address server for this unit's list, and ends the client id with it.
    pub fn unit_name(self, unit: impl Into<String>) -> Self {
        let unit = unit.into().trim().to_owned();
        Self { unit_name: (!unit.is_empty()).then_some(unit), ..self }
    }

    /// Signs every request, for brokers with access control. Only temporary keys have a `security_token`.
    pub fn credentials(self, access_key: &str, secret_key: &str, security_token: Option<&str>) -> Self {
        let credentials = Credentials {
            access_key: access_key.to_owned(),
            secret_key: secret_key.to_owned(),
            security_token: security_token.map(str::to_owned),
        };
        Self { credentials: Some(credentials), ..self }
    }

    /// How often a route is fetched when nothing announces a change: 30 s by default, 10 ms to a day.
    pub fn poll_interval(self, interval: Duration) -> Self {
        Self { poll_interval: interval.clamp(INTERVAL_MIN, MAX_INTERVAL), ..self }
    }

    /// How often brokers hear of the producers: 30 s by default, 10 ms to a day. They forget after 120 s.
    pub fn heartbeat_interval(self, interval: Duration) -> Self {
        Self { heartbeat_interval: interval.clamp(INTERVAL_MIN, MAX_INTERVAL), ..self }
    }
}

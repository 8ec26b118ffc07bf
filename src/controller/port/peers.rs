//! Telling the group's other nodes from strangers, by the address of a connection.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::config::LiveConfig;
use crate::controller::roster::{Member, NodeNumber, Roster};
use crate::util::throttled;

/// The least and the most time between two look-ups of a name.
const LOOKUP_PAUSE: Duration = Duration::from_secs(1);
const LOOKUP_INTERVAL: Duration = Duration::from_secs(30);

/// Nothing waits for a look-up, and each name has one at a time: they share the store's threads, and a stranger
/// must not be able to use those up.
pub struct Peers {
    config: Arc<LiveConfig>,
    hosts: BTreeMap<NodeNumber, Arc<Host>>,
}

struct Host {
    member: Member,
    addresses: Mutex<Vec<IpAddr>>,
    /// A restarted pod has a new address, so one that is unknown asks for a look-up.
    doubted: Notify,
}

impl Peers {
    pub fn start(roster: &Roster, config: Arc<LiveConfig>) -> Self {
        let host = |number| {
            let member = roster.member(number).clone();
            let literal: Option<IpAddr> = member.host.parse().ok();
            let addresses = Mutex::new(Vec::from_iter(literal));
            let host = Arc::new(Host { member, addresses, doubted: Notify::new() });
            if literal.is_none() && config.current().controller_allow_list.is_open() {
                tokio::spawn(Arc::clone(&host).keep_resolving());
            }
            (number, host)
        };
        Self { hosts: roster.others().map(host).collect(), config }
    }

    pub fn count(&self) -> usize {
        self.hosts.len()
    }

    pub fn include(&self, source: IpAddr) -> bool {
        self.hosts.keys().any(|&number| self.verify(number, source).is_ok())
    }

    /// Succeeds if the other node `sender` may be at `source`.
    pub fn verify(&self, sender: NodeNumber, source: IpAddr) -> Result<(), String> {
        let list = &self.config.current().controller_allow_list;
        if list.is_open() {
            self.hosts[&sender].verify(source)
        } else if list.allows(source) {
            Ok(())
        } else {
            Err(format!("{source} is not in controllerPeerAllowList"))
        }
    }
}

impl Host {
    fn verify(&self, source: IpAddr) -> Result<(), String> {
        // A connection to any IPv4 loopback address comes from 127.0.0.1.
        let is_source =
            |ip: &IpAddr| ip.to_canonical() == source || ip.is_loopback() && source == Ipv4Addr::LOCALHOST;
        if self.addresses.lock().iter().any(is_source) {
            return Ok(());
        }
        self.doubted.notify_one();
        let Member { id, host, .. } = &self.member;
        Err(format!("{source} is not an address of {id} ({host}); behind NAT, set controllerPeerAllowList"))
    }

    async fn keep_resolving(self: Arc<Self>) {
        let Member { id, host, port, .. } = &self.member;
        loop {
            match tokio::net::lookup_host((&**host, *port)).await {
                Ok(found) => *self.addresses.lock() = found.map(|address| address.ip()).collect(),
                Err(error) => throttled!(WARN, "cannot resolve {host}, the host of Controller {id}: {error}"),
            }
            sleep(LOOKUP_PAUSE).await;
            let _ = timeout(LOOKUP_INTERVAL - LOOKUP_PAUSE, self.doubted.notified()).await;
        }
    }
}

//! Telling the group's other nodes from strangers, by the address of a connection.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::controller::node::Node;
use crate::controller::tasks;
use crate::net::host_and_port;
use crate::util::throttled;

/// The least and the most time between two look-ups of a name.
const LOOKUP_PAUSE: Duration = Duration::from_secs(1);
const LOOKUP_INTERVAL: Duration = Duration::from_secs(30);

/// Nothing waits for a look-up, and each name has one at a time: they share the store's threads, and a stranger
/// must not be able to use those up.
pub struct PeerHosts {
    own: Arc<Node>,
    /// By the node's name.
    hosts: Mutex<BTreeMap<String, Arc<Host>>>,
}

struct Host {
    name: String,
    addresses: Mutex<Vec<IpAddr>>,
    /// A restarted pod has a new address, so one that is unknown asks for a look-up.
    doubted: Notify,
}

impl PeerHosts {
    pub fn start(own: Arc<Node>) -> Self {
        let this = Self { own, hosts: Mutex::default() };
        this.current();
        this
    }

    pub fn include(&self, source: IpAddr) -> bool {
        self.current().keys().any(|node| self.verify(node, source).is_ok())
    }

    /// Succeeds if `node` is another node, and may be at `source`.
    pub fn verify(&self, node: &str, source: IpAddr) -> Result<(), String> {
        let host = self.current().remove(node).ok_or("its sender is not another member")?;
        let list = &self.own.config.current().controller_allow_list;
        match list.is_unset() {
            true if host.has(source) => Ok(()),
            true => Err(format!(
                "{source} is not an address of {node} ({}); behind NAT, set controllerPeerAllowList",
                host.name
            )),
            false if list.contains(source) => Ok(()),
            false => Err(format!("{source} is not in controllerPeerAllowList")),
        }
    }

    /// Follows the members as they come and go.
    fn current(&self) -> BTreeMap<String, Arc<Host>> {
        let mut hosts = self.hosts.lock();
        let locate = |(node, address): (String, String)| {
            let (name, _) = host_and_port(&address)?;
            let known = hosts.get(&node).filter(|host| host.name == name).cloned();
            Some((node, known.unwrap_or_else(|| self.start_resolving(name))))
        };
        *hosts = self.own.peers.addresses().into_iter().filter_map(locate).collect();
        hosts.clone()
    }

    fn start_resolving(&self, name: &str) -> Arc<Host> {
        let literal: Option<IpAddr> = name.parse().ok();
        let host = Arc::new(Host {
            name: name.into(),
            addresses: Vec::from_iter(literal).into(),
            doubted: Notify::new(),
        });
        if literal.is_none() && self.own.config.current().controller_allow_list.is_unset() {
            tasks::spawn(Arc::clone(&host).keep_resolving());
        }
        host
    }
}

impl Host {
    fn has(&self, source: IpAddr) -> bool {
        // A connection to any IPv4 loopback address comes from 127.0.0.1.
        let is_source =
            |ip: &IpAddr| ip.to_canonical() == source || ip.is_loopback() && source == Ipv4Addr::LOCALHOST;
        let is_known = self.addresses.lock().iter().any(is_source);
        if !is_known {
            self.doubted.notify_one();
        }
        is_known
    }

    /// Until no member is on this host.
    async fn keep_resolving(self: Arc<Self>) {
        while Arc::strong_count(&self) > 1 {
            match tokio::net::lookup_host((&*self.name, 0)).await {
                Ok(found) => *self.addresses.lock() = found.map(|address| address.ip()).collect(),
                Err(error) => {
                    throttled!(WARN, "cannot resolve {}, the host of a Controller: {error}", self.name)
                }
            }
            sleep(LOOKUP_PAUSE).await;
            let _ = timeout(LOOKUP_INTERVAL - LOOKUP_PAUSE, self.doubted.notified()).await;
        }
    }
}

//! Asks each broker at its address whether it runs. [`crate::routes::Contact`] says what follows from the answers.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::sync::Notify;

use crate::config::Settings;
use crate::net::remoting::{Line, Resolver};
use crate::net::{Probe, client_tls, host_and_port, probe};
use crate::routes::{Answer, LeaseKey, Sender};
use crate::util::throttled;
use crate::wire::code::{request, response};

pub struct Prober {
    /// By broker, what hurries the task that asks it.
    tasks: Mutex<HashMap<LeaseKey, Arc<Notify>>>,
    tls: Option<Arc<ClientConfig>>,
    is_always_tls: bool,
    resolver: Resolver,
    own_hosts: Vec<IpAddr>,
}

/// The way to one broker. It keeps its connection, since a broker logs each new one.
pub struct BrokerLine(Line);

impl Prober {
    pub fn new(settings: &Settings) -> Self {
        let mut with_tls = settings.clone();
        with_tls.tls_enable = true;
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        Self {
            tasks: Mutex::default(),
            // Without `tls.enable` the client's settings need not be usable, and a broker may still take plain text.
            tls: client_tls(&with_tls).ok().flatten(),
            is_always_tls: settings.tls_enable,
            resolver: Resolver::default(),
            own_hosts: interfaces.iter().map(if_addrs::Interface::ip).collect(),
        }
    }

    /// Hurries a broker's task. If it has none, this gives what a new one has to wait on.
    pub fn hurry(&self, key: &LeaseKey) -> Option<Arc<Notify>> {
        let mut tasks = self.tasks.lock();
        let Some(task) = tasks.get(key) else {
            return Some(Arc::clone(tasks.entry(key.clone()).or_default()));
        };
        task.notify_one();
        None
    }

    /// Says whether the task may end, which it may not if `is_needed` by now.
    pub fn retire(&self, key: &LeaseKey, is_needed: impl FnOnce() -> bool) -> bool {
        let mut tasks = self.tasks.lock();
        !is_needed() && tasks.remove(key).is_some()
    }

    /// `None` unless the address leads to the sender's host. Otherwise a peer could have the server dial anyone.
    pub async fn line_to(&self, address: &str, sender: Sender) -> Option<BrokerLine> {
        let (host, port) = host_and_port(address)?;
        let found: Vec<SocketAddr> = match host.parse::<IpAddr>() {
            Ok(literal) => vec![(literal, port).into()],
            // Made-up brokers come from there, and their names are nothing to ask DNS for.
            Err(_) if sender.host.is_loopback() => {
                Vec::from_iter((host == "localhost").then_some((Ipv4Addr::LOCALHOST, port).into()))
            }
            Err(_) => self.resolver.resolve(host, port).await.ok()?,
        };
        let target = found.iter().find(|found| self.is_one_host(found.ip().to_canonical(), sender.host))?;
        let tls = self.tls.clone().filter(|_| self.is_always_tls || sender.is_tls);
        Some(BrokerLine(Line::new(*target, tls, request::PROBE)))
    }

    /// The host of a peer's address, unless that is this one.
    pub async fn other_host(&self, address: &str) -> Option<IpAddr> {
        let (host, port) = host_and_port(address)?;
        let found = self.resolver.resolve(host, port).await.ok()?.first()?.ip().to_canonical();
        (!found.is_loopback() && !self.own_hosts.contains(&found)).then_some(found)
    }

    fn is_one_host(&self, one: IpAddr, other: IpAddr) -> bool {
        one == other || self.own_hosts.contains(&one) && self.own_hosts.contains(&other)
    }

    /// Whether a broker on another host has registered an address that leads each client to itself.
    pub fn is_foreign_loopback(&self, address: &str, sender: Sender) -> bool {
        let is_loopback =
            |host: &str| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        host_and_port(address).is_some_and(|(host, _)| is_loopback(host))
            && !sender.host.is_loopback()
            && !self.own_hosts.contains(&sender.host)
    }
}

impl BrokerLine {
    pub async fn ask(&self, time: Duration) -> Answer {
        match probe(|| self.0.call(time)).await {
            // A 4.x broker with access control does so, and logs a stack trace.
            Probe::Answered(response::SYSTEM_ERROR) => Answer::Complaint,
            Probe::Answered(_) => Answer::Given,
            Probe::Refused => Answer::Refused,
            Probe::Silent(error) => {
                throttled!(DEBUG, "a broker was asked in vain: {:?}", error.to_string());
                Answer::Missing
            }
        }
    }
}

//! The route engine as the library offers it.

use std::sync::Arc;
use std::time::Duration;

use super::{Broker, ClientAddress, Leases, Origin, Reader, Refusal, Registry, RouteQuery, TopicFilter};
use crate::config::{Config, Settings};
use crate::wire::JsonForm;
use crate::wire::body::{ClusterInfo, Route};
use crate::wire::registration::{QueueConfig, RegistrationBody};

/// A broker and its topics, for [`RouteTable::register`].
#[derive(Clone, Debug)]
pub struct BrokerRegistration {
    broker: Broker,
    body: RegistrationBody,
}

impl BrokerRegistration {
    /// Member `id` of the group `name`, with no topics yet. Id 0 is the master.
    pub fn new(cluster: &str, name: &str, id: i64, address: &str) -> Self {
        let broker = Broker {
            cluster: cluster.to_owned(),
            name: name.to_owned(),
            id,
            address: address.to_owned(),
            enable_acting_master: Some(false),
            ..Broker::default()
        };
        Self { broker, body: RegistrationBody::default() }
    }

    /// Adds a topic with this many queues to read and write.
    pub fn topic(mut self, name: &str, queues: u16) -> Self {
        self.body.topics.push(name, QueueConfig::read_write(queues.into()));
        self
    }

    /// Sets the version of the topic table. Known topics change only when it differs from the last one.
    pub fn data_version(mut self, counter: i64) -> Self {
        self.body.data_version.counter = counter;
        self
    }
}

/// The server's route engine, without sockets, threads or a clock.
///
/// `now` is the time since any fixed moment. A change is visible to every reader when its method returns.
///
/// ```
/// use std::time::Duration;
/// use waypost::{BrokerRegistration, Config, RouteTable};
///
/// let mut table = RouteTable::new(&Config::default());
/// let broker = BrokerRegistration::new("main", "broker-a", 0, "127.0.0.1:10911");
/// table.register(broker.topic("orders", 8).topic("payments", 4), Duration::ZERO)?;
///
/// let reader = table.reader();
/// assert_eq!(reader.route("orders").unwrap().queue_datas[0].write_queue_nums, 8);
///
/// table.expire(Duration::from_secs(121));
/// assert_eq!(reader.route("orders"), None);
/// # Ok::<(), waypost::Refusal>(())
/// ```
pub struct RouteTable {
    registry: Registry,
    settings: Arc<Settings>,
}

impl RouteTable {
    /// An empty table that follows the route settings and the limits of `config`.
    pub fn new(config: &Config) -> Self {
        let settings = Arc::new(config.settings().clone());
        Self { registry: Registry::new(settings.route_engine), settings }
    }

    /// A handle for look-ups and heartbeats, to clone and send to any thread.
    pub fn reader(&self) -> RouteReader {
        let leases = Arc::clone(self.registry.leases());
        RouteReader { reader: self.registry.reader(), leases, settings: Arc::clone(&self.settings) }
    }

    /// Adds or updates a broker, and gives it a lease of 120 seconds.
    ///
    /// As upstream, a broker's first registration must not have exactly one topic: see [`Refusal::SingleTopic`].
    pub fn register(&mut self, registration: BrokerRegistration, now: Duration) -> Result<(), Refusal> {
        let BrokerRegistration { broker, body } = registration;
        let origin = Origin { now, ..Origin::default() };
        self.registry.register(&broker, body, None, origin, &self.settings)?;
        self.settle();
        Ok(())
    }

    /// Removes a broker. The last member of a group takes the group's routes with it.
    pub fn unregister(&mut self, cluster: &str, name: &str, address: &str) {
        self.registry.unregister(cluster, name, address);
        self.settle();
    }

    /// Removes the brokers whose leases have run out.
    pub fn expire(&mut self, now: Duration) {
        self.registry.expire(now);
        self.settle();
    }

    fn settle(&mut self) {
        self.registry.take_events();
        self.registry.tidy(Duration::ZERO);
        self.registry.publish();
    }
}

/// Reads a [`RouteTable`] from any thread.
#[derive(Clone)]
pub struct RouteReader {
    reader: Reader,
    leases: Arc<Leases>,
    settings: Arc<Settings>,
}

impl RouteReader {
    /// Appends a topic's route to `out` as standard JSON, and says whether there is one.
    ///
    /// This is the server's look-up path: it takes no lock, and allocates only if `out` has to grow.
    pub fn write_route_json(&self, topic: &str, out: &mut Vec<u8>) -> bool {
        self.reader.view().write_route(&RouteQuery::new(topic, JsonForm::Standard, &self.settings), out)
    }

    /// A topic's route, if a live broker has the topic.
    pub fn route(&self, topic: &str) -> Option<Route> {
        self.reader.view().route(&RouteQuery::new(topic, JsonForm::Standard, &self.settings))
    }

    /// Every topic, in no particular order.
    pub fn topics(&self) -> Vec<String> {
        self.reader.view().topics(&TopicFilter::All)
    }

    /// Every broker group.
    pub fn cluster_info(&self) -> ClusterInfo {
        self.reader.view().cluster_info(ClientAddress::default())
    }

    /// Renews a broker's lease, and says whether it has one.
    pub fn heartbeat(&self, cluster: &str, address: &str, now: Duration) -> bool {
        self.leases.renew(cluster, address, now).is_some()
    }
}

use std::sync::Arc;
use std::time::Duration;

use crate::config::Settings;
use crate::routes::*;
use crate::wire::body::Route;
use crate::wire::registration::{QueueConfig, RegistrationBody};
use crate::wire::{JsonForm, json};

/// A made-up 5.x broker of the cluster `main`. Its address names it, and is also its connection.
#[derive(Clone)]
pub struct Member {
    pub broker: Broker,
    pub body: RegistrationBody,
    pub connection: u64,
}

/// Member `id` of a group, at the address `{name}{id}`, with 4 queues in each topic.
pub fn member(name: &str, id: i64, topics: &[&str]) -> Member {
    let broker = Broker {
        cluster: "main".into(),
        name: name.into(),
        id,
        address: format!("{name}{id}"),
        ha_address: Some(format!("{name}{id}-ha")),
        enable_acting_master: Some(false),
        ..Broker::default()
    };
    let topics = topics.iter().map(|topic| (topic, QueueConfig::read_write(4))).collect();
    let connection = broker.address.bytes().fold(0, |number, byte| number << 8 | u64::from(byte));
    Member { broker, body: RegistrationBody { topics, ..RegistrationBody::default() }, connection }
}

impl Member {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn acting(self) -> Self {
        self.with(|member| member.broker.enable_acting_master = Some(true))
    }

    pub fn version(self, counter: i64) -> Self {
        self.with(|member| member.body.data_version.counter = counter)
    }

    pub fn queues(self, queues: QueueConfig) -> Self {
        let topics = self.body.topics.iter().map(|(name, _)| (name, queues)).collect();
        self.with(|member| member.body.topics = topics)
    }

    pub fn mapped(self, topic: &str) -> Self {
        let mapping =
            json::parse(format!(r#"{{"bname":"{}","currIdMap":{{0:0}}}}"#, self.broker.name).as_bytes());
        self.with(|member| drop(member.body.mappings.insert(topic.into(), mapping.unwrap())))
    }
}

pub struct Sim {
    pub registry: Registry,
    pub settings: Settings,
    pub now: Duration,
}

impl Sim {
    pub fn with(members: &[&Member]) -> Self {
        let mut sim = Self {
            registry: Registry::with_shard_bits(1),
            settings: Settings::default(),
            now: Duration::ZERO,
        };
        members.iter().for_each(|member| drop(sim.register(member).unwrap()));
        sim
    }

    pub fn origin(&self, member: &Member) -> Origin {
        Origin { connection: ConnectionId(member.connection), now: self.now, ..Origin::default() }
    }

    pub fn register(&mut self, member: &Member) -> Result<Accepted, Refusal> {
        self.registry.register(&member.broker, member.body.clone(), None, self.origin(member), &self.settings)
    }

    pub fn disconnect(&mut self, member: &Member) {
        self.registry.disconnect(ConnectionId(member.connection), Close::Plain);
    }

    pub fn advance(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.registry.expire(self.now);
    }

    /// One round with a peer, as the server makes it.
    pub fn ask_peer(&mut self, address: &str, run: u64, peer: &mut Self) {
        let offers = peer.registry.offers(peer.now, &peer.settings).into_iter();
        let groups = Arc::new(offers.map(|group| (group.name.clone(), Arc::new(group))).collect());
        self.registry.hear(address, PeerWord { run, groups, at: self.now }, self.now, &self.settings);
        for group in self.registry.wanted_from(address) {
            let mut bodies = [(&*group.name, RegistrationBody::default())];
            peer.read(|view| view.pack(0, usize::MAX, |name| name == group.name)).0.unpack(&mut bodies);
            let [(_, body)] = bodies;
            self.registry.borrow_topics(address, &group, body, &self.settings).unwrap();
        }
    }

    pub fn read<T>(&mut self, question: impl FnOnce(&View) -> T) -> T {
        self.registry.publish();
        question(&self.registry.reader().view())
    }

    pub fn ask(&mut self, query: RouteQuery) -> Option<Route> {
        self.read(|view| view.route(&query))
    }

    pub fn query<'a>(&self, topic: &'a str) -> RouteQuery<'a> {
        RouteQuery::new(topic, JsonForm::Standard, &self.settings)
    }

    pub fn route(&mut self, topic: &str) -> Option<Route> {
        self.ask(self.query(topic))
    }

    /// A route in brief, as `0=a0 1=a1 (4 queues, perm 6); ...`, or `none`.
    pub fn show(&mut self, topic: &str) -> String {
        self.route(topic).map_or("none".into(), |route| brief(&route))
    }

    pub fn topics(&mut self, filter: TopicFilter) -> Vec<String> {
        let mut topics = self.read(|view| view.topics(&filter));
        topics.sort();
        topics
    }
}

pub fn brief(route: &Route) -> String {
    let groups = route.broker_datas.iter().zip(&route.queue_datas).map(|(group, queues)| {
        let members: String =
            group.broker_addrs.iter().map(|(id, address)| format!("{id}={address} ")).collect();
        format!("{members}({} queues, perm {})", queues.write_queue_nums, queues.perm)
    });
    groups.collect::<Vec<_>>().join("; ")
}

//! A fleet under random faults, on a virtual clock. `WAYPOST_SEEDS=7..8` replays one seed.
//!
//! [`Host`] is a broker as real ones behave, [`Watch`] is the server's side of it, and [`World::check`] has the promises.

use std::time::Duration;

use fastrand::Rng;

use super::sim::*;
use crate::routes::contact::Question;
use crate::routes::*;

pub const TICK: Duration = Duration::from_millis(250);
const RUN: Duration = Duration::from_secs(400);
const LIMIT: Duration = Duration::from_secs(10);
pub const REGISTRATION_PERIOD: Duration = Duration::from_secs(30);
pub const LEASE: Duration = Duration::from_secs(120);
/// What the promises allow beyond their times.
pub const SLACK: Duration = Duration::from_secs(2);
const TOPICS: &[&str] = &["orders", "payments"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Frozen,
    Killed,
    Vanished,
    /// It reaches the server, and the server cannot dial it.
    Firewalled,
    /// It answers the server, and cannot dial it.
    CannotDial,
}

pub struct Host {
    pub member: Member,
    /// Behind NAT, it is never asked.
    is_dialable: bool,
    /// The server is in its `namesrvAddr`.
    pub lists_server: bool,
    pub fault: Option<(Fault, Duration)>,
    /// The server's end of its connection is open.
    pub is_connected: bool,
    pub next_registration: Duration,
    /// When a registration last got through.
    pub registered: Duration,
    /// When the first did on this connection.
    pub first_registered: Duration,
    /// It has been in the routes, and since then has done nothing to leave them.
    must_be_routed: bool,
    /// The server's running time since its last fault began or ended.
    pub steady_for: Duration,
    watch: Watch,
}

#[derive(Default)]
struct Watch {
    due: Option<Duration>,
    /// With the time at which it has failed.
    waiting: Option<(Question, ConnectionId, Duration)>,
    /// Since when its host has acknowledged nothing.
    unacknowledged: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ServerFault {
    Paused,
    CutOff,
}

pub struct World {
    pub sim: Sim,
    random: Rng,
    pub hosts: Vec<Host>,
    server_fault: Option<(ServerFault, Duration)>,
    paused_for: Duration,
    /// For how long the server has been running, and has had a healthy broker to hear.
    hearing_for: Duration,
    connections: u64,
    story: Vec<String>,
    /// How often a promise applied: that a dead broker is out, and that one without a connection is in.
    checked: [usize; 2],
}

impl Host {
    pub fn has(&self, faults: &[Fault]) -> bool {
        self.fault.is_some_and(|(fault, _)| faults.contains(&fault))
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let host = |name| Host {
            member: member(name, 0, TOPICS),
            is_dialable: random.u8(..4) > 0,
            lists_server: true,
            fault: None,
            is_connected: false,
            next_registration: TICK * random.u32(..40),
            registered: Duration::ZERO,
            first_registered: Duration::ZERO,
            must_be_routed: false,
            steady_for: Duration::ZERO,
            watch: Watch::default(),
        };
        let (hosts, zero) = (["a", "b", "c", "d"].map(host).into(), Duration::ZERO);
        let sim = Sim::with(&[]);
        Self {
            sim,
            random,
            hosts,
            server_fault: None,
            paused_for: zero,
            hearing_for: zero,
            connections: 0,
            story: vec![format!("seed {seed}")],
            checked: [0; 2],
        }
    }

    fn step(&mut self) {
        self.sim.now += TICK;
        self.change_faults();
        if self.server_has(ServerFault::Paused) {
            self.paused_for += TICK;
            self.hearing_for = Duration::ZERO;
            return;
        }
        self.serve();
        self.check();
    }

    /// One tick of the server, and of the brokers towards it.
    pub fn serve(&mut self) {
        let (now, pause) = (self.sim.now, std::mem::take(&mut self.paused_for));
        self.sim.registry.leases().excuse(now, |_| pause);
        if self.sim.registry.leases().need_review(now, LIMIT) {
            self.sim.registry.review(now, LIMIT);
        }
        self.sim.registry.expire(now);
        for index in 0..self.hosts.len() {
            // A broker's calls time out while the server is paused.
            if pause >= Duration::from_secs(3) && self.hosts[index].fault.is_none() && self.random.bool() {
                self.close(index, Close::OurFault);
            }
            self.register_if_due(index);
            self.keep_alive(index);
            self.take_events();
            self.ask(index);
            self.hosts[index].steady_for += TICK;
        }
    }

    pub fn restart(&mut self) {
        self.sim = Sim { now: self.sim.now, ..Sim::with(&[]) };
        self.hosts.iter_mut().for_each(|host| (host.is_connected, host.watch) = Default::default());
    }

    fn server_has(&self, wanted: ServerFault) -> bool {
        self.server_fault.is_some_and(|(fault, _)| fault == wanted)
    }

    fn change_faults(&mut self) {
        let now = self.sim.now;
        self.server_fault.take_if(|(_, until)| now >= *until);
        if self.server_fault.is_none() && now > REGISTRATION_PERIOD && self.random.u32(..500) == 0 {
            let fault = if self.random.bool() { ServerFault::Paused } else { ServerFault::CutOff };
            self.server_fault = Some((fault, now + TICK * self.random.u32(1..160)));
            self.story.push(format!("{now:?}: the server has {:?}", self.server_fault));
        }
        for index in 0..self.hosts.len() {
            self.end_fault_if_due(index);
            if self.server_fault.is_some() || self.hosts[index].fault.is_some() || self.random.u32(..200) > 0
            {
                continue;
            }
            use Fault::*;
            let Some(&fault) = [Frozen, Killed, Vanished, Firewalled, CannotDial].get(self.random.usize(..8))
            else {
                self.close(index, Close::Plain);
                continue;
            };
            let until = now + TICK * self.random.u32(1..240);
            self.begin_fault(index, fault, until);
        }
    }

    pub fn begin_fault(&mut self, index: usize, fault: Fault, until: Duration) {
        let host = &mut self.hosts[index];
        (host.fault, host.steady_for) = (Some((fault, until)), Duration::ZERO);
        self.story.push(format!("{:?}: {} has {:?}", self.sim.now, host.member.broker.name, host.fault));
        host.must_be_routed &= fault == Fault::CannotDial && host.is_dialable;
        if matches!(fault, Fault::Killed | Fault::CannotDial) {
            self.close(index, Close::Plain);
        }
    }

    pub fn end_fault_if_due(&mut self, index: usize) {
        let (host, now) = (&mut self.hosts[index], self.sim.now);
        if let Some((fault, _)) = host.fault.take_if(|(_, until)| now >= *until) {
            host.steady_for = Duration::ZERO;
            if fault == Fault::Killed {
                host.next_registration = now;
            }
        }
    }

    fn close(&mut self, index: usize, close: Close) {
        let host = &mut self.hosts[index];
        if std::mem::take(&mut host.is_connected) {
            self.story.push(format!("{:?}: {} is closed: {close:?}", self.sim.now, host.member.broker.name));
            host.must_be_routed &= host.is_dialable || close != Close::Plain;
            self.sim.registry.disconnect(ConnectionId(host.member.connection), close);
        }
    }

    fn register_if_due(&mut self, index: usize) {
        let (now, is_cut_off) = (self.sim.now, self.server_has(ServerFault::CutOff));
        let host = &mut self.hosts[index];
        if now < host.next_registration || host.has(&[Fault::Frozen]) {
            return;
        }
        host.next_registration = now + REGISTRATION_PERIOD;
        if is_cut_off || !host.lists_server || host.has(&[Fault::Killed, Fault::Vanished, Fault::CannotDial])
        {
            return;
        }
        if !std::mem::replace(&mut host.is_connected, true) {
            self.connections += 1;
            (host.member.connection, host.first_registered) = (self.connections, now);
        }
        let sender = Some(Sender { host: [127, 0, 0, 1].into(), is_tls: false });
        let (origin, Member { broker, body, .. }) =
            (Origin { sender, ..self.sim.origin(&host.member) }, &host.member);
        self.sim.registry.register(broker, body.clone(), None, origin, &self.sim.settings).unwrap();
        host.registered = now;
        host.must_be_routed |= host.fault.is_none() && !host.is_dialable;
    }

    fn keep_alive(&mut self, index: usize) {
        let (now, is_cut_off) = (self.sim.now, self.server_has(ServerFault::CutOff));
        let host = &mut self.hosts[index];
        let lease = self.sim.registry.leases().get("main", &host.member.broker.address);
        if !lease.is_some_and(|lease| lease.contact().has_keep_alive)
            || !(is_cut_off || host.has(&[Fault::Vanished]))
        {
            host.watch.unacknowledged = None;
        } else if host.is_connected
            && now >= *host.watch.unacknowledged.get_or_insert(now) + keep_alive_time(LIMIT)
        {
            // If others are heard again just then, its loss cannot be told from its own fault.
            host.must_be_routed &= self.server_fault.is_some_and(|(_, until)| until > now + SLACK);
            self.close(index, Close::TimedOut(now));
        }
    }

    fn take_events(&mut self) {
        for event in self.sim.registry.take_events() {
            for host in &mut self.hosts {
                match &event {
                    Event::Ask(key) if key.address == host.member.broker.address => {
                        host.watch.due = Some(self.sim.now)
                    }
                    Event::LastLeasesExpired(ids) if ids.contains(&ConnectionId(host.member.connection)) => {
                        host.is_connected = false
                    }
                    _ => {}
                }
            }
        }
    }

    fn ask(&mut self, index: usize) {
        let (now, is_cut_off) = (self.sim.now, self.server_has(ServerFault::CutOff));
        let (host, leases) = (&mut self.hosts[index], self.sim.registry.leases());
        let key = LeaseKey::from(&host.member.broker);
        let Some(lease) = leases.get(&key.cluster, &key.address) else {
            return (host.watch.due, host.watch.waiting) = (None, None);
        };
        if host.watch.waiting.is_none() && host.watch.due.take_if(|due| now >= *due).is_some() {
            host.watch.waiting = Some((lease.question(), lease.connection, now + LIMIT / 2));
        }
        let Some((question, connection, deadline)) = host.watch.waiting else { return };
        let answer = match () {
            () if !host.is_dialable => Answer::NotAsked,
            () if is_cut_off || host.has(&[Fault::Frozen, Fault::Vanished, Fault::Firewalled]) => {
                Answer::Missing
            }
            () if host.has(&[Fault::Killed]) => Answer::Refused,
            () => Answer::Given,
        };
        if answer == Answer::Missing && now < deadline {
            return;
        }
        host.watch.waiting = None;
        host.must_be_routed |= answer == Answer::Given && !lease.contact().is_hidden;
        let stays = lease.note_answer(question, answer, now, LIMIT);
        if host.is_dialable {
            host.watch.due.get_or_insert(now + leases.interval(&lease, answer, LIMIT));
        }
        if !stays {
            self.sim.registry.give_up(&key, connection);
        }
    }

    fn check(&mut self) {
        let (now, route) = (self.sim.now, self.sim.route("orders").unwrap_or_default());
        let is_hearing = self.server_fault.is_none()
            && self.hosts.iter().any(|host| host.must_be_routed && (host.is_dialable || host.is_connected));
        self.hearing_for = if is_hearing { self.hearing_for + TICK } else { Duration::ZERO };
        for host in &mut self.hosts {
            let Broker { name, address, .. } = &host.member.broker;
            let lease = self.sim.registry.leases().get("main", address);
            let is_routed = route.broker_datas.iter().any(|group| group.broker_name == *name);
            let contact = lease.map(|lease| lease.contact());
            let story = || format!("{name} at {now:?}, with {contact:?}, after {:#?}", self.story);
            host.must_be_routed &= now <= host.registered + LEASE;
            if host.must_be_routed {
                assert!(is_routed, "a healthy broker is missing: {}", story());
                self.checked[1] += usize::from(!host.is_connected);
            }
            let steady_for = host.steady_for.min(self.hearing_for);
            let Some(contact) = contact else { continue };
            let time_to_go = match host.fault {
                Some((Fault::Killed, _)) if contact.has_answered() => SLACK,
                Some((Fault::Frozen | Fault::Vanished, _)) if contact.has_answered() => LIMIT + SLACK,
                Some((Fault::Vanished, _)) if !host.is_dialable && contact.is_connected() => LIMIT,
                // It is hidden once, and back for good at its next registration.
                Some((Fault::Firewalled, _)) if steady_for > 2 * REGISTRATION_PERIOD - LIMIT => {
                    assert!(is_routed, "a broker that only cannot be dialled is missing: {}", story());
                    continue;
                }
                None if contact.has_answered() && steady_for > SLACK => {
                    assert!(is_routed, "a broker that answers again is missing: {}", story());
                    continue;
                }
                _ => continue,
            };
            if steady_for > time_to_go {
                assert!(!is_routed, "a dead broker is still routed: {}", story());
                self.checked[0] += 1;
            }
        }
    }
}

pub fn seeds(by_default: &str) -> std::ops::Range<u64> {
    let seeds = std::env::var("WAYPOST_SEEDS").unwrap_or(by_default.into());
    let (first, end) = seeds.split_once("..").expect("WAYPOST_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_healthy_broker_leaves_and_no_dead_one_stays() {
    let mut checked = [0; 2];
    for seed in seeds("0..40") {
        let mut world = World::new(seed);
        while world.sim.now < RUN {
            world.step();
        }
        checked = [0, 1].map(|at| checked[at] + world.checked[at]);
    }
    assert!(checked.iter().all(|&count| count > 0), "too little was tried: {checked:?}");
}

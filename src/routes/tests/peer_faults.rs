//! Three servers of the [`faults`](super::faults) simulation as peers, under partitions, restarts and admin changes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::faults::{Fault, LEASE, REGISTRATION_PERIOD, SLACK, TICK, World, seeds};
use super::sim::Sim;
use crate::kv::{self, Entry, Ledger};
use crate::routes::PermEdit;
use crate::wire::registration::QueueConfig;

const SERVERS: usize = 3;
const FAULTS_END: Duration = Duration::from_secs(300);
const SECOND: Duration = Duration::from_secs(1);
/// A round, and the time for which the word before it is still believed.
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// A KV store that outlasts restarts.
#[derive(Default)]
struct Disk(RefCell<BTreeMap<String, Entry>>);

impl Ledger for Disk {
    fn digest(&self) -> u64 {
        kv::digest(self.0.borrow().values().cloned())
    }

    fn page(&self, from: usize) -> (Vec<Entry>, Option<usize>) {
        kv::page(self.0.borrow().values().skip(from).cloned(), from)
    }

    fn entry(&self, _: &str, key: &str) -> Option<Entry> {
        self.0.borrow().get(key).cloned()
    }

    fn store(&self, entries: &[Entry]) -> Result<(), String> {
        self.0.borrow_mut().extend(entries.iter().map(|entry| (entry.key.clone(), entry.clone())));
        Ok(())
    }
}

struct Server {
    world: World,
    run: u64,
    disk: Disk,
    down_until: Option<Duration>,
    /// Until then it reaches no peer, and none reaches it.
    parted_until: Duration,
}

struct Fleet {
    servers: [Server; SERVERS],
    random: Rng,
    now: Duration,
    /// When the last fault of a server, or of a way to one, ends.
    calm_from: Duration,
    /// By broker: when it was killed or restarted last, and whether all was calm then.
    changed: [(Duration, bool); 4],
    /// The last write that was acknowledged, by key.
    written: BTreeMap<String, Option<String>>,
    story: Vec<String>,
    /// How often a promise applied: that a dead broker is out, that a lent one is in, and that all agree.
    checked: [usize; 3],
}

impl Fleet {
    fn new(seed: u64) -> Self {
        let server = |run| Server {
            world: World::new(seed),
            run: run as u64,
            disk: Disk::default(),
            down_until: None,
            parted_until: Duration::ZERO,
        };
        let mut servers: [_; SERVERS] = std::array::from_fn(server);
        // The first broker lists only one server, and the second only two.
        for (server, host) in [(1, 0), (2, 0), (0, 1)] {
            servers[server].world.hosts[host].lists_server = false;
        }
        Self {
            servers,
            random: Rng::with_seed(seed),
            now: Duration::ZERO,
            calm_from: Duration::ZERO,
            changed: Default::default(),
            written: BTreeMap::new(),
            story: vec![format!("seed {seed}")],
            checked: [0; 3],
        }
    }

    fn step(&mut self) {
        self.now += TICK;
        for Server { world, .. } in &mut self.servers {
            world.sim.now = self.now;
            (0..world.hosts.len()).for_each(|host| world.end_fault_if_due(host));
        }
        if self.now > REGISTRATION_PERIOD && self.now < FAULTS_END {
            self.make_trouble();
        }
        for index in 0..SERVERS {
            let has_started = self.servers[index].down_until.take_if(|until| self.now >= *until).is_some();
            if self.servers[index].down_until.is_none() {
                if has_started || (self.now + TICK * index as u32).subsec_millis() == 0 {
                    self.ask_peers(index);
                }
                self.servers[index].world.serve();
            }
        }
        self.check();
    }

    fn make_trouble(&mut self) {
        let (now, server, host) = (self.now, self.random.usize(..SERVERS), self.random.usize(..4));
        let until = (now + TICK * self.random.u32(1..80)).min(FAULTS_END);
        let is_well = self.servers.iter().all(|server| server.world.hosts[host].fault.is_none());
        let is_up = self.servers[server].down_until.is_none();
        let what = match self.random.u32(..900) {
            0 if is_up => {
                let Server { world, run, down_until, .. } = &mut self.servers[server];
                world.restart();
                (*run, *down_until, self.calm_from) =
                    (*run + SERVERS as u64, Some(until), self.calm_from.max(until));
                "the server is down"
            }
            1 => {
                (self.servers[server].parted_until, self.calm_from) = (until, self.calm_from.max(until));
                "the server is parted from its peers"
            }
            2 if is_well => {
                let fault = if self.random.bool() { Fault::Vanished } else { Fault::CannotDial };
                self.servers[server].world.begin_fault(host, fault, until);
                self.calm_from = self.calm_from.max(until);
                "the broker is cut off from the server"
            }
            3..=8 if is_well => {
                self.changed[host] = (now, now > self.calm_from + REGISTRATION_PERIOD + SLACK);
                self.servers
                    .iter_mut()
                    .for_each(|server| server.world.begin_fault(host, Fault::Killed, until));
                "the broker is killed"
            }
            9..=11 if is_well => {
                let queues = QueueConfig::read_write(self.random.i32(1..100));
                for host in self.servers.iter_mut().map(|server| &mut server.world.hosts[host]) {
                    let version = host.member.body.data_version.counter + 1;
                    (host.member, host.next_registration) =
                        (host.member.clone().queues(queues).version(version), now);
                }
                "the broker's topics are resized"
            }
            12..=30 if is_up => {
                let (key, value) = (host.to_string(), self.random.bool().then(|| format!("{now:?}")));
                self.written.insert(key.clone(), value.clone());
                let disk = &self.servers[server].disk;
                let last = disk.entry("", &key).and_then(|last| last.unix_millis);
                let unix_millis = Some(kv::next_time(now.as_millis() as u64, last));
                return disk.store(&[Entry { key, value, unix_millis, ..Entry::default() }]).unwrap();
            }
            31 if now > self.calm_from + SETTLING_TIME => {
                let name = self.servers[0].world.hosts[host].member.broker.name.clone();
                for edit in [PermEdit::WipeWrite, PermEdit::Restore] {
                    self.servers
                        .iter_mut()
                        .for_each(|server| _ = server.world.sim.registry.edit_perm(&name, edit));
                }
                "the broker is drained and undrained"
            }
            _ => return,
        };
        self.story.push(format!("{now:?} to {until:?}, server {server}, broker {host}: {what}"));
    }

    fn ask_peers(&mut self, index: usize) {
        for other in (0..SERVERS).filter(|&other| other != index) {
            let [server, peer] = self.servers.get_disjoint_mut([index, other]).unwrap();
            if peer.down_until.is_some() || self.now < server.parted_until.max(peer.parted_until) {
                let Sim { registry, settings, now } = &mut server.world.sim;
                registry.follow_peers(*now, settings);
                continue;
            }
            server.world.sim.ask_peer(&other.to_string(), peer.run, &mut peer.world.sim);
            if server.disk.digest() != peer.disk.digest() {
                server.disk.adopt(peer.disk.page(0).0).unwrap();
            }
        }
    }

    fn check(&mut self) {
        let (now, is_calm) = (self.now, self.now > self.calm_from + SETTLING_TIME);
        let routes = self.servers.each_mut().map(|server| server.world.sim.show("orders"));
        let story = || format!("at {now:?}: {routes:#?} after {:#?}", self.story);
        for (index, (changed, was_calm)) in self.changed.into_iter().enumerate() {
            let hosts = self.servers.each_ref().map(|server| &server.world.hosts[index]);
            let shown = routes.iter().filter(|route| route.contains(&hosts[0].member.broker.address)).count();
            if hosts[0].has(&[Fault::Killed])
                && was_calm
                && self.calm_from < changed
                && now >= changed + SLACK
            {
                assert_eq!(shown, 0, "the dead broker {index} is shown {}", story());
                self.checked[0] += 1;
            }
            let is_registered = hosts.iter().any(|host| {
                host.is_connected
                    && host.steady_for > 2 * SECOND
                    && now > host.first_registered + SLACK
                    && now < host.registered + LEASE
            });
            if is_calm && is_registered && hosts[0].fault.is_none() {
                assert_eq!(shown, SERVERS, "the healthy broker {index} is missing {}", story());
                self.checked[1] += usize::from(hosts.iter().any(|host| !host.is_connected));
            }
        }
        if now > FAULTS_END + SETTLING_TIME {
            assert!(routes.iter().all(|route| *route == routes[0]), "the routes differ {}", story());
            for Server { disk, .. } in &self.servers {
                let values = disk.page(0).0.into_iter().map(|entry| (entry.key, entry.value));
                assert_eq!(BTreeMap::from_iter(values), self.written, "a write is lost {}", story());
            }
            self.checked[2] += 1;
        }
    }
}

#[test]
fn peers_agree_and_show_every_healthy_broker_and_no_dead_one() {
    let mut checked = [0; 3];
    for seed in seeds("0..12") {
        let mut fleet = Fleet::new(seed);
        while fleet.now < FAULTS_END + REGISTRATION_PERIOD {
            fleet.step();
        }
        checked = [0, 1, 2].map(|at| checked[at] + fleet.checked[at]);
    }
    assert!(checked.iter().all(|&count| count > 0), "too little was tried: {checked:?}");
}

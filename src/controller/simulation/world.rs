//! The machines of a simulation, and what an operator or bad luck can do to them.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use super::broker::Broker;
use super::disk::WriteFilter;
use super::executor::{Executor, ProcessId};
use super::history::History;
use super::network::{Host, Links};
use crate::config::{Config, LiveConfig};
use crate::controller::leadership::Import;
use crate::controller::node::{Node, Undecided};
use crate::controller::peer_list::{PeerList, test_config};
use crate::controller::raft::rows::{Change, Rows};
use crate::controller::raft::{Peers, Proposal, Store};
use crate::controller::rules::{Command, Decision, ReplicaGroup};
use crate::controller::start;
use crate::controller::status::Monitor;
use crate::controller::tasks::Tasks;

pub const MACHINES: usize = 5;

#[derive(Clone, Copy)]
pub struct Options {
    pub election_timeout: Duration,
    pub has_idle_producers: bool,
    /// These three take safeguards away, to show that the checks notice.
    pub without_pre_vote_and_shared_view: bool,
    pub without_identities: bool,
    /// Every broker seems to refuse, so that a lost heartbeat is a verdict.
    pub without_asking_brokers: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            election_timeout: Duration::from_secs(1),
            without_pre_vote_and_shared_view: false,
            without_identities: false,
            without_asking_brokers: false,
            has_idle_producers: false,
        }
    }
}

#[derive(Clone)]
pub struct World(Arc<Parts>);

#[derive(Default)]
pub struct Parts {
    pub options: Options,
    pub history: Mutex<History>,
    pub brokers: Mutex<Vec<Broker>>,
    pub executor: Executor,
    machines: Mutex<[Machine; MACHINES]>,
    links: Mutex<Links>,
    serial: AtomicU64,
    start_time: OnceLock<Instant>,
}

#[derive(Default)]
pub struct Machine {
    pub disk: Rows,
    pub failing_writes: Option<WriteFilter>,
    pub is_disk_hung: bool,
    /// It still answers those that call it.
    pub cannot_dial: bool,
    pub sync_time: Duration,
    pub import: Option<Proposal>,
    /// The nodes in its settings.
    pub list: BTreeSet<usize>,
    pub settings: Vec<(&'static str, &'static str)>,
    pub process: Option<ProcessId>,
    /// Since its start or its last pause. `None` while it does not run.
    pub running_since: Option<Instant>,
    node: Option<Arc<Node>>,
}

/// The disk and the network of one node.
pub struct Hardware {
    pub world: World,
    pub node: usize,
}

impl Deref for World {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

pub fn name(node: usize) -> String {
    format!("n{node}")
}

pub fn address(node: usize) -> String {
    format!("node-{node}:1")
}

pub async fn seconds(count: u64) {
    sleep(Duration::from_secs(count)).await;
}

impl World {
    /// Gives what `script` gives, unless a check failed meanwhile.
    pub fn run<T>(seed: u64, options: Options, script: impl AsyncFnOnce(&World) -> T) -> Result<T, String> {
        fastrand::seed(seed);
        let world = Self(Arc::new(Parts { options, ..Parts::default() }));
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let mut script = pin!(script(&world));
        let outcome = runtime.block_on(tokio::task::coop::unconstrained(poll_fn(|context| {
            let outcome = script.poll_unpin(context);
            world.executor.run(context);
            outcome
        })));
        world.executor.clear();
        world.machines.lock().iter_mut().for_each(|machine| machine.node = None);
        world.history.lock().violation.take().map_or(Ok(outcome), Err)
    }

    pub fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, Relaxed) + 1
    }

    pub fn start_time(&self) -> Instant {
        *self.start_time.get_or_init(Instant::now)
    }

    pub fn spawn(&self, process: ProcessId, work: impl Future + Send + 'static) {
        self.executor.spawn(process, Box::pin(work.map(drop)));
    }

    pub fn links(&self) -> MutexGuard<'_, Links> {
        self.links.lock()
    }

    pub fn machine<T>(&self, node: usize, work: impl FnOnce(&mut Machine) -> T) -> T {
        work(&mut self.machines.lock()[node])
    }

    pub fn node(&self, node: usize) -> Option<Arc<Node>> {
        self.machine(node, |machine| machine.node.clone())
    }

    pub fn monitor(&self, node: usize) -> Monitor {
        Monitor(self.node(node).unwrap())
    }

    /// With a new peer list.
    pub fn start_among(&self, node: usize, list: impl IntoIterator<Item = usize>) {
        self.machine(node, |machine| machine.list = list.into_iter().collect());
        self.start(node);
    }

    pub fn start(&self, node: usize) {
        self.crash(node);
        let (world, process, config) = (self.clone(), self.next_serial(), self.config(node));
        self.machine(node, |machine| machine.process = Some(process));
        let tasks = Tasks::new(move |task| world.executor.spawn(process, task));
        let world = self.clone();
        tasks.spawn(async move {
            let list = PeerList::new(config.settings()).unwrap();
            let store = world.open_store(node, &list).await;
            let transport = Arc::new(Hardware { world: world.clone(), node });
            let peers = Peers::new(list, store, transport.clone(), world.options.election_timeout);
            let log = world.clone();
            let log = Box::new(move |line| log.history.lock().elections.push(line));
            let import =
                world.machine(node, |machine| machine.import.clone()).map_or(Import::NotAsked, Import::Ready);
            let now =
                SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000) + world.start_time().elapsed();
            let running = start::node(Arc::new(LiveConfig::new(config)), peers, transport, now, import, log)
                .await
                .unwrap();
            world.machine(node, |machine| {
                (machine.node, machine.running_since) = (Some(Arc::clone(&running)), Some(Instant::now()))
            });
            world.check_node(node, &running).await;
        });
    }

    pub fn config(&self, node: usize) -> Config {
        let (list, settings) = self.machine(node, |machine| (machine.list.clone(), machine.settings.clone()));
        let peers: String =
            list.into_iter().map(|peer| format!("{}-{};", name(peer), address(peer))).collect();
        test_config(&peers, &name(node), &settings)
    }

    pub async fn open_store(&self, node: usize, list: &PeerList) -> Store {
        let rows = self.machine(node, |machine| machine.disk.clone());
        Store::open(rows, Box::new(Hardware { world: self.clone(), node }), list).await.unwrap()
    }

    pub fn crash(&self, node: usize) {
        let process = self.machine(node, |machine| {
            (machine.node, machine.running_since, machine.failing_writes) = (None, None, None);
            machine.process.take()
        });
        process.into_iter().for_each(|process| self.executor.kill(process));
    }

    /// As on SIGTERM.
    pub async fn stop(&self, node: usize) {
        self.ask(Host::Operator, node, |node| async move { node.leadership.resign().await }).await;
        self.crash(node);
    }

    pub fn wipe(&self, node: usize) {
        self.crash(node);
        self.machine(node, |machine| {
            let old = std::mem::take(&mut machine.disk);
            if self.options.without_identities {
                let kept =
                    ["storeId", "owner"].map(|name| Some(Change::Put(name, old.values.get(name)?.clone())));
                machine.disk.apply(&Vec::from_iter(kept.into_iter().flatten()));
            }
        });
    }

    /// As a rollout without volumes can.
    pub fn lose_all_stores(&self) {
        (0..MACHINES).for_each(|node| self.wipe(node));
        self.history.lock().forget_states();
    }

    pub fn pause(&self, node: usize) {
        let process = self.machine(node, |machine| machine.running_since.take().and(machine.process));
        process.into_iter().for_each(|process| self.executor.pause(process));
    }

    pub fn resume(&self, node: usize) {
        self.machine(node, |machine| {
            if let (Some(process), Some(_), None) = (machine.process, &machine.node, machine.running_since) {
                machine.running_since = Some(Instant::now());
                self.executor.resume(process);
            }
        });
    }

    pub fn cut(&self, one: Host, other: Host) {
        self.links().cut(one, other);
        self.links().cut(other, one);
    }

    /// From its peers and from the brokers.
    pub fn isolate(&self, node: usize) {
        let brokers = (0..self.brokers.lock().len()).map(Host::Broker);
        (0..MACHINES).map(Host::Node).chain(brokers).for_each(|other| self.cut(Host::Node(node), other));
    }

    /// Its slaves and its producers still reach it.
    pub fn cut_from_all_nodes(&self, broker: usize) {
        (0..MACHINES).for_each(|node| self.cut(Host::Broker(broker), Host::Node(node)));
    }

    pub fn leader(&self) -> Option<usize> {
        (0..MACHINES).find(|&node| self.node(node).is_some_and(|node| node.leadership.is_leading()))
    }

    /// As the leader has it.
    pub fn group(&self, name: &str) -> Option<ReplicaGroup> {
        self.node(self.leader()?)?.state.borrow().groups.get(name).cloned()
    }

    /// Sends a command to the leader. `None`: there is none, or no answer came.
    pub async fn execute(&self, from: Host, group: &str, command: Command) -> Option<Decision> {
        let group = group.to_owned();
        let work =
            move |node: Arc<Node>| async move { node.execute(&group, &command, format!("{from:?}")).await };
        self.ask::<Result<Decision, Undecided>, _>(from, self.leader()?, work).await?.ok()
    }

    /// As `waypost controller add` and `remove` do, but once.
    pub async fn change_members(&self, node: usize, is_added: bool) -> Option<Result<(), String>> {
        let work = move |leader: Arc<Node>| async move {
            if is_added {
                leader.leadership.add_member(&name(node), &address(node)).await
            } else if leader.peers.list.own_name == name(node) {
                leader.leadership.hand_over(None).await.and(Err("ask the new leader".to_owned()))
            } else {
                leader.leadership.remove_member(&name(node)).await
            }
        };
        self.ask(Host::Operator, self.leader()?, work).await
    }

    /// The voters, if the leader has committed them and each has the store that is on its disk now. A founder that
    /// no leader has reached yet is as good as wiped.
    pub fn settled_voters(&self) -> Option<BTreeSet<usize>> {
        let leader = self.node(self.leader()?)?;
        let metrics =
            openraft::async_runtime::WatchReceiver::borrow_watched(&leader.leadership.metrics).clone();
        let members = leader.peers.members();
        let is_steady = metrics.membership_config == metrics.committed_membership_config
            && members.voters == [members.nodes.keys().copied().collect()];
        let locate = |store| {
            (0..MACHINES).find(|&node| {
                self.machine(node, |machine| {
                    machine.disk.get("storeId").unwrap() == Some(store)
                        && machine.disk.values.contains_key("groupId")
                })
            })
        };
        members.nodes.values().map(|member| locate(member.store)).collect::<Option<_>>().filter(|_| is_steady)
    }

    /// Gives how long it took, or `None` after a minute.
    pub async fn wait_until(&self, holds: impl Fn() -> bool) -> Option<Duration> {
        let start = Instant::now();
        while !holds() {
            (start.elapsed() < Duration::from_secs(60)).then_some(())?;
            sleep(self.options.election_timeout / 16).await;
        }
        Some(start.elapsed())
    }
}

//! Faults drawn from a seed. `WAYPOST_SEEDS=7..8` replays one with its log, and `0..100000` is the long run.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::info;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;

use super::executor::NETWORK;
use super::network::Host;
use super::world::{MACHINES, Options, World, seconds};

const GROUPS: [(&str, i64); 2] = [("broker-a", 2), ("broker-b", 3)];

/// Keeps the faults within what needs no operator: the voters lose a minority of their disks, or all.
#[derive(Default)]
struct Operator {
    /// The nodes that are members, or were asked to be.
    wanted: BTreeSet<usize>,
    /// As last seen with no change under way. Empty before the group is founded.
    voters: BTreeSet<usize>,
    /// Since then.
    wiped: BTreeSet<usize>,
    /// A node that is being added or removed. The request is repeated until it has taken effect.
    changing: Option<usize>,
}

fn run(seed: u64, options: Options) -> Result<usize, String> {
    // A longer time-out than the default means fewer heartbeats to simulate.
    let election_timeout = Duration::from_millis(if seed.is_multiple_of(16) { 1000 } else { 4000 });
    World::run(
        seed,
        Options { election_timeout, has_idle_producers: seed % 5 == 4, ..options },
        async |world| {
            let wanted = BTreeSet::from_iter(0..[3, 3, 3, 5, 5, 1][fastrand::usize(..6)]);
            wanted.iter().for_each(|&node| world.start_among(node, wanted.clone()));
            for (group, replicas) in GROUPS {
                for id in 1..=replicas {
                    world.add_broker(
                        group,
                        id,
                        (fastrand::u8(..4) == 0).then(|| fastrand::usize(..MACHINES)),
                    );
                }
            }
            let (writer, process) = (world.clone(), world.next_serial());
            world.spawn(process, async move {
                loop {
                    writer.write().await;
                    sleep(Duration::from_millis(fastrand::u64(..4000))).await;
                }
            });
            // Some runs begin their faults while the group is being founded.
            sleep(Duration::from_millis(fastrand::u64(..[50, 12_000][fastrand::usize(..2)]))).await;
            let mut operator = Operator { wanted, ..Operator::default() };
            for _ in 0..fastrand::u8(3..=8) {
                operator.follow_up(world).await;
                operator.do_harm(world).await;
                sleep(Duration::from_millis(fastrand::u64(..[30, 3000, 3000, 15_000][fastrand::usize(..4)])))
                    .await;
                if fastrand::u8(..3) == 0 {
                    operator.repair(world);
                }
            }
            world.executor.kill(process);
            operator.repair(world);
            operator.expect_recovery(world).await;
            world.history.lock().elections.len()
        },
    )
}

impl Operator {
    async fn do_harm(&mut self, world: &World) {
        let any = |nodes: &BTreeSet<usize>| fastrand::choice(nodes.iter().copied()).unwrap();
        let node = world.leader().filter(|_| fastrand::u8(..3) == 0).unwrap_or_else(|| any(&self.wanted));
        let (other, broker) = (any(&self.wanted), fastrand::usize(..world.brokers.lock().len()));
        let fault = fastrand::u8(..25);
        info!("fault {fault} on node {node}, with node {other} or broker {broker}");
        match fault {
            0 => world.crash(node),
            1 => world.start_among(node, self.list_for(node)),
            2 => world.stop(node).await,
            3 => world.pause(node),
            4 => world.isolate(node),
            5 => world.cut(Host::Node(node), Host::Node(other)),
            6 => (0..MACHINES).for_each(|to| world.links().cut(Host::Node(node), Host::Node(to))),
            7 => world.links().cut(Host::Node(other), Host::Node(node)),
            8 => (0..world.brokers.lock().len())
                .for_each(|broker| world.cut(Host::Broker(broker), Host::Node(node))),
            9 => world.links().disturb(fastrand::f64() * 0.3, fastrand::u64(..600)),
            10 => world
                .machine(node, |machine| machine.failing_writes = machine.running_since.and(Some(|_| true))),
            11 | 12 => world.kill_broker(broker, fastrand::bool()),
            13 => world.start_broker(broker),
            14 | 15 if self.may_wipe(node) => {
                self.wiped.insert(node);
                world.wipe(node);
                world.start_among(node, self.list_for(node));
            }
            16 | 17 if self.changing.is_none() && self.wiped.is_empty() && !self.voters.is_empty() => {
                let node = fastrand::usize(..MACHINES);
                if self.wanted.insert(node) {
                    if fastrand::bool() {
                        world.wipe(node);
                    }
                    world.start_among(node, self.wanted.clone());
                    self.changing = Some(node);
                } else if self.wanted.len() > 1 {
                    self.wanted.remove(&node);
                    self.changing = Some(node);
                }
                self.follow_up(world).await;
            }
            18 | 19 => world.reset_connections(broker),
            20 => world.cut_from_all_nodes(broker),
            21 => {
                world.cut(Host::Broker(broker), Host::Broker(fastrand::usize(..world.brokers.lock().len())))
            }
            22 => self
                .wanted
                .iter()
                .filter(|_| fastrand::bool())
                .for_each(|&other| world.cut(Host::Node(node), Host::Node(other))),
            23 if self.changing.is_none() => {
                world.lose_all_stores();
                (self.voters, self.wiped) = Default::default();
                self.wanted.iter().for_each(|&node| world.start_among(node, self.wanted.clone()));
            }
            24 => {
                world.kill_broker(broker, true);
                world.start_broker(broker);
            }
            _ => {}
        }
    }

    fn list_for(&self, node: usize) -> BTreeSet<usize> {
        self.wanted.iter().chain(&self.voters).copied().chain([node]).collect()
    }

    fn may_wipe(&self, node: usize) -> bool {
        let lost = self.wiped.iter().chain([&node]).collect::<BTreeSet<_>>().len();
        match (self.changing, self.voters.len()) {
            (None, 2) => lost == 1,
            (None, voters) => lost * 2 < voters,
            (Some(_), voters) => voters.min(self.wanted.len()) >= 3 && lost == 1,
        }
    }

    async fn follow_up(&mut self, world: &World) {
        if world.settled_voters().as_ref() == Some(&self.wanted) {
            if self.changing.take().is_some() {
                // A request that is still on its way would undo the next change.
                seconds(10).await;
            }
            (self.voters, self.wiped) = (self.wanted.clone(), BTreeSet::new());
        } else if let Some(node) = self.changing {
            let (world, is_added) = (world.clone(), self.wanted.contains(&node));
            world.clone().spawn(NETWORK, async move { world.change_members(node, is_added).await });
        }
    }

    fn repair(&self, world: &World) {
        info!("repair");
        world.links().heal();
        for node in 0..MACHINES {
            world.resume(node);
            world.machine(node, |machine| machine.failing_writes = None);
            let has_stopped = world.node(node).is_some_and(|node| node.leadership.tasks.failure().is_some());
            let is_down = has_stopped || world.machine(node, |machine| machine.process.is_none());
            if is_down && (self.wanted.contains(&node) || self.voters.contains(&node)) {
                world.start_among(node, self.list_for(node));
            }
        }
    }

    /// Dead brokers stay dead.
    async fn expect_recovery(&mut self, world: &World) {
        for _ in 0..30 {
            self.follow_up(world).await;
            if self.changing.is_some() {
                seconds(2).await;
            }
        }
        // A balancer might go on sending a broker to a node that was removed.
        (0..MACHINES).filter(|node| !self.wanted.contains(node)).for_each(|node| world.crash(node));
        let lacks_master = |name: &str| {
            let is_alive = |id: &i64| world.broker(name, *id).process.is_some();
            let is_whole =
                GROUPS.iter().any(|&(group, size)| group == name && (1..=size).all(|id| is_alive(&id)));
            let Some(group) = world.group(name).filter(|group| !group.in_doubt) else { return is_whole };
            let serves = |id: i64| world.broker(name, id).is_master();
            !group.master.is_some_and(serves)
                && group.in_sync.iter().any(|id| is_alive(id) && world.has_every_confirmed_message(name, *id))
        };
        let trouble = || match world.settled_voters() {
            None => Some("there is no leader with settled members"),
            Some(voters) if voters != self.wanted => Some("the voters are not those that were asked for"),
            Some(voters) if !voters.iter().all(|&node| world.has_every_acknowledged_change(node)) => {
                Some("an acknowledged change is lost")
            }
            Some(_) => {
                GROUPS.iter().any(|(name, _)| lacks_master(name)).then_some("a dead master is not replaced")
            }
        };
        if world.wait_until(|| trouble().is_none()).await.is_some() {
            return;
        }
        for node in (0..MACHINES).filter(|&node| world.node(node).is_some()) {
            info!(
                "{}",
                serde_json::json!([world.monitor(node).status(), *world.node(node).unwrap().state.borrow()])
            );
        }
        let violation = format!("after the faults, {}", trouble().unwrap_or_default());
        world.history.lock().violation.get_or_insert(violation);
    }
}

fn log_on_virtual_time() -> tracing::subscriber::DefaultGuard {
    static START: std::sync::OnceLock<Instant> = std::sync::OnceLock::new();
    let clock: fn(&mut Writer) -> fmt::Result =
        |out| write!(out, "{:.3?}", START.get_or_init(Instant::now).elapsed());
    // The task that logs warnings would change the run, by its timer.
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| "waypost=info,waypost::controller::status=off".into());
    tracing::subscriber::set_default(
        tracing_subscriber::fmt().with_env_filter(filter).with_timer(clock).with_test_writer().finish(),
    )
}

#[test]
fn no_seed_breaks_a_promise() {
    let seeds = std::env::var("WAYPOST_SEEDS").unwrap_or("0..60".into());
    let (first, end) = seeds.split_once("..").expect("WAYPOST_SEEDS is FIRST..END");
    let (range, mut elections, mut failures) = (first.parse().unwrap()..end.parse().unwrap(), 0, Vec::new());
    let _log = (range.end == range.start + 1).then(log_on_virtual_time);
    for seed in range {
        match run(seed, Options::default()) {
            Ok(count) => elections += count,
            Err(violation) => failures.push(format!("WAYPOST_SEEDS={seed}..{}: {violation}", seed + 1)),
        }
    }
    println!("the seeds {seeds} held {elections} elections");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_seed_replays_exactly() {
    let outcome = || (run(3, Options::default()), fastrand::get_seed());
    assert_eq!(outcome(), outcome());
}

#[test]
fn without_pre_vote_and_the_shared_view_a_healthy_master_is_deposed() {
    let options = Options {
        without_pre_vote_and_shared_view: true,
        without_asking_brokers: true,
        ..Options::default()
    };
    assert!(
        (0..200)
            .any(|seed| run(seed, options).is_err_and(|violation| violation.contains("heard throughout")))
    );
}

#[test]
fn without_asking_the_brokers_acknowledged_messages_are_lost() {
    let options = Options { without_asking_brokers: true, ..Options::default() };
    assert!(
        (0..300)
            .any(|seed| run(seed, options).is_err_and(|violation| violation.contains("dropped a message")))
    );
}

#[test]
fn without_identities_acknowledged_changes_are_lost() {
    let options = Options { without_identities: true, ..Options::default() };
    let is_loss = |violation: String| {
        violation.contains("differ") || violation.contains("is lost") || violation.contains("two masters")
    };
    // The seeds before 180 lose nothing, and take a minute.
    assert!((180..2000).any(|seed| run(seed, options).is_err_and(is_loss)));
}

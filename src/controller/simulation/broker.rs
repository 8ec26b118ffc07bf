//! A made-up broker, which does what `ReplicasManager` does.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::{MappedMutexGuard, MutexGuard};
use tokio::time::{Instant, sleep};

use super::executor::{NETWORK, ProcessId};
use super::network::{CALL_TIME, Host};
use super::world::{MACHINES, World, seconds};
use crate::controller::node::Node;
use crate::controller::rules::{BrokerId, Command, Election, Group, Heartbeat, Identity, Rank};

pub const CLUSTER: &str = "c";

#[derive(Default)]
pub struct Broker {
    pub group: &'static str,
    pub id: BrokerId,
    /// With one address that leads to any node, it talks to this one for as long as that works.
    pub balanced_to: Option<usize>,
    /// `None` while it is dead.
    pub process: Option<ProcessId>,
    /// The last that it took up, as in its epoch file.
    pub epoch: i32,
    pub connections: BTreeMap<usize, Connection>,
}

#[derive(Clone, Copy)]
pub struct Connection {
    number: u64,
    node_process: ProcessId,
    /// Every heartbeat since then has arrived.
    pub steady_since: Option<Instant>,
    last_sent: Instant,
}

impl World {
    pub fn add_broker(&self, group: &'static str, id: BrokerId, balanced_to: Option<usize>) {
        self.brokers.lock().push(Broker { group, id, balanced_to, ..Broker::default() });
        let broker = self.brokers.lock().len() - 1;
        self.start_broker(broker);
    }

    pub fn broker(&self, group: &str, id: BrokerId) -> MappedMutexGuard<'_, Broker> {
        let is_meant = |broker: &&mut Broker| (broker.group, broker.id) == (group, id);
        MutexGuard::map(self.brokers.lock(), |brokers| brokers.iter_mut().find(is_meant).unwrap())
    }

    pub fn start_broker(&self, broker: usize) {
        let process = self.next_serial();
        if self.brokers.lock()[broker].process.get_or_insert(process) == &process {
            let (beating, polling) = (self.clone(), self.clone());
            self.spawn(process, async move { beating.send_heartbeats(broker).await });
            self.spawn(process, async move { polling.follow_the_controller(broker).await });
        }
    }

    /// Its connections close, unless its whole host is lost.
    pub fn kill_broker(&self, broker: usize, closes: bool) {
        let (process, connections) = {
            let broker = &mut self.brokers.lock()[broker];
            (broker.process.take(), std::mem::take(&mut broker.connections))
        };
        process.into_iter().for_each(|process| self.executor.kill(process));
        for (node, connection) in connections.into_iter().filter(|_| closes) {
            self.close(broker, node, connection, None);
        }
    }

    async fn send_heartbeats(&self, broker: usize) {
        sleep(Duration::from_millis(fastrand::u64(..1000))).await;
        loop {
            let balanced_to = self.brokers.lock()[broker].balanced_to;
            match balanced_to {
                Some(node) if !self.send_heartbeat(broker, node) => {
                    let reached = (1..MACHINES)
                        .map(|step| (node + step) % MACHINES)
                        .find(|&next| self.send_heartbeat(broker, next));
                    self.brokers.lock()[broker].balanced_to = reached.or(balanced_to);
                }
                Some(_) => {}
                None => (0..MACHINES).for_each(|node| _ = self.send_heartbeat(broker, node)),
            }
            seconds(1).await;
        }
    }

    /// False if it has no connection to the node.
    fn send_heartbeat(&self, broker: usize, node: usize) -> bool {
        let (now, is_cut) = (Instant::now(), self.links().is_cut(Host::Broker(broker), Host::Node(node)));
        let node_process = self.node(node).and(self.machine(node, |machine| machine.process));
        let mut brokers = self.brokers.lock();
        let Broker { group, id, epoch, connections, .. } = &mut brokers[broker];
        let beat = Heartbeat {
            broker: Identity { cluster: CLUSTER.into(), name: (*group).into(), id: *id },
            rank: Rank { epoch: *epoch, max_offset: 0, priority: Reverse(0) },
            timeout: Heartbeat::DEFAULT_TIMEOUT,
        };
        let held = connections.remove(&node).filter(|held| Some(held.node_process) == node_process);
        let connection = match (held, node_process) {
            // It gives the connection up. What it sent arrives late, and the close right behind.
            (Some(held), _) if now > held.last_sent + CALL_TIME => {
                self.close(broker, node, held, Some(beat));
                return false;
            }
            (Some(held), _) if is_cut => Connection { steady_since: None, ..held },
            (Some(held), _) => {
                Connection { steady_since: held.steady_since.or(Some(now)), last_sent: now, ..held }
            }
            // A broker probes for a lost Controller only every three seconds.
            (None, Some(node_process)) if !is_cut && fastrand::bool() => Connection {
                number: self.next_serial(),
                node_process,
                steady_since: Some(now),
                last_sent: now,
            },
            (None, _) => return false,
        };
        connections.insert(node, connection);
        if !is_cut {
            self.deliver(node, connection, move |node| {
                node.view.hear(beat, connection.number, usize::MAX).unwrap()
            });
        }
        true
    }

    fn close(&self, broker: usize, node: usize, connection: Connection, last_beat: Option<Heartbeat>) {
        let world = self.clone();
        self.spawn(NETWORK, async move {
            world.carry(Host::Broker(broker), Host::Node(node)).await?;
            world.deliver(node, connection, move |node| {
                last_beat
                    .into_iter()
                    .for_each(|beat| node.view.hear(beat, connection.number, usize::MAX).unwrap());
                node.view.disconnect(connection.number);
            });
            Some(())
        });
    }

    fn deliver(&self, node: usize, connection: Connection, work: impl FnOnce(&Node) + Send + 'static) {
        let is_same_process = self.machine(node, |machine| machine.process) == Some(connection.node_process);
        if let Some(node) = self.node(node).filter(|_| is_same_process) {
            node.leadership.tasks.clone().spawn(async move { work(&node) });
        }
    }

    async fn follow_the_controller(&self, broker: usize) {
        let (name, id) = (self.brokers.lock().get(broker).map(|broker| (broker.group, broker.id))).unwrap();
        let execute = |command| self.execute(Host::Broker(broker), name, command);
        let apply =
            || Command::ApplyId { cluster: CLUSTER.into(), id, check_code: format!("{name}-{id}:1;0") };
        while execute(apply()).await.is_none_or(|decision| decision.verdict.is_err()) {
            sleep(Duration::from_millis(fastrand::u64(200..1000))).await;
        }
        let mut command = Command::Elect(Election { broker: Some(id), designated: false });
        loop {
            let group = execute(command).await.and_then(|decision| decision.group);
            if let Some(group) = group.as_ref().filter(|group| group.master.is_some()) {
                let epoch = &mut self.brokers.lock()[broker].epoch;
                *epoch = group.master_epoch.max(*epoch);
            }
            sleep(Duration::from_millis(fastrand::u64(500..4000))).await;
            command = group.map_or(Command::Describe, |group| self.next_command(name, id, &group));
        }
    }

    fn next_command(&self, name: &str, id: BrokerId, group: &Group) -> Command {
        let brokers = self.brokers.lock();
        let follows = |other: &&Broker| {
            other.group == name && other.process.is_some() && other.epoch == group.master_epoch
        };
        let members: BTreeSet<_> = brokers.iter().filter(follows).map(|other| other.id).collect();
        match group.master {
            None => Command::Elect(Election { broker: Some(id), designated: false }),
            Some(master) if master == id && members != group.in_sync => Command::AlterInSync {
                master,
                master_epoch: group.master_epoch,
                members,
                in_sync_epoch: group.in_sync_epoch,
            },
            Some(_) => Command::Describe,
        }
    }
}

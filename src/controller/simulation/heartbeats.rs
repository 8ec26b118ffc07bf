//! A made-up broker's connections to the nodes, and the heartbeats on them.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::executor::{NETWORK, ProcessId};
use super::network::{CALL_TIME, Host};
use super::world::{MACHINES, World, seconds};
use crate::controller::node::Node;
use crate::controller::rules::{Heartbeat, Identity};

#[derive(Clone, Copy)]
pub struct Connection {
    number: u64,
    node_process: ProcessId,
    /// Every heartbeat since then has arrived.
    pub steady_since: Option<Instant>,
    last_sent: Instant,
}

impl World {
    pub fn reset_connections(&self, broker: usize) {
        let connections = std::mem::take(&mut self.brokers.lock()[broker].connections);
        connections.into_iter().for_each(|(node, connection)| self.close(broker, node, connection, None));
    }

    pub async fn keep_sending_heartbeats(&self, broker: usize) {
        sleep(Duration::from_millis(fastrand::u64(..1000))).await;
        loop {
            self.send_heartbeats(broker, false);
            seconds(1).await;
        }
    }

    /// `has_dialled`: it has just looked for the nodes, as it does when it starts.
    pub fn send_heartbeats(&self, broker: usize, has_dialled: bool) {
        let (balanced_to, send) =
            (self.brokers.lock()[broker].balanced_to, |node| self.send_heartbeat(broker, node, has_dialled));
        match balanced_to {
            Some(node) => {
                let reached = (0..MACHINES).map(|step| (node + step) % MACHINES).find(|&next| send(next));
                self.brokers.lock()[broker].balanced_to = reached.or(balanced_to);
            }
            None => (0..MACHINES).for_each(|node| _ = send(node)),
        }
    }

    /// False if it has no connection to the node.
    fn send_heartbeat(&self, broker: usize, node: usize, has_dialled: bool) -> bool {
        let (now, is_cut) = (Instant::now(), self.links().is_cut(Host::Broker(broker), Host::Node(node)));
        let node_process = self.node(node).and(self.machine(node, |machine| machine.process));
        let mut brokers = self.brokers.lock();
        let (beat, connections) = (brokers[broker].heartbeat(), &mut brokers[broker].connections);
        let held = connections.remove(&node).filter(|held| Some(held.node_process) == node_process);
        let connection = match (held, node_process) {
            // It gives the connection up. What it sent arrives late, and the close right behind.
            (Some(held), _) if held.steady_since.is_none() && now > held.last_sent + CALL_TIME => {
                self.close(broker, node, held, Some(beat));
                return false;
            }
            (Some(held), _) if is_cut => Connection { steady_since: None, ..held },
            (Some(held), _) => {
                Connection { steady_since: held.steady_since.or(Some(now)), last_sent: now, ..held }
            }
            // A broker probes for a lost Controller only every three seconds.
            (None, Some(node_process)) if !is_cut && (has_dialled || fastrand::bool()) => Connection {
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
                node.view.hear(beat.0, beat.1, connection.number, usize::MAX).unwrap()
            });
        }
        true
    }

    fn close(
        &self,
        broker: usize,
        node: usize,
        connection: Connection,
        last_beat: Option<(Identity, Heartbeat)>,
    ) {
        let world = self.clone();
        self.spawn(NETWORK, async move {
            world.carry(Host::Broker(broker), Host::Node(node)).await?;
            world.deliver(node, connection, move |node| {
                last_beat
                    .into_iter()
                    .for_each(|beat| node.view.hear(beat.0, beat.1, connection.number, usize::MAX).unwrap());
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
}

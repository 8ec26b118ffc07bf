//! A made-up broker, which does what `ReplicasManager` of 5.5.0 does. `replication` has its log.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::{MappedMutexGuard, MutexGuard};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::executor::ProcessId;
use super::heartbeats::Connection;
use super::network::Host;
use super::replication::{Feed, Message};
use super::world::{World, seconds};
use crate::controller::protocol::body::SyncStateSet;
use crate::controller::rules::{BrokerId, Command, Decision, Election, Heartbeat, Identity, Rank, Rejection};
use crate::net::remoting::Request;
use crate::wire::code::controller::request::*;

pub const CLUSTER: &str = "c";

#[derive(Default)]
pub struct Broker {
    pub group: &'static str,
    pub id: BrokerId,
    /// With one address that leads to any node, it talks to this one for as long as that works.
    pub balanced_to: Option<usize>,
    /// `None` while it is dead.
    pub process: Option<ProcessId>,
    /// Nothing answers or refuses at its address.
    pub is_host_lost: bool,
    /// A firewall refuses the Controller's calls.
    pub is_walled: bool,
    /// It refuses the Controller's questions.
    pub has_access_control: bool,
    pub connections: BTreeMap<usize, Connection>,
    has_id: bool,
    /// The last in its epoch file.
    pub epoch: i32,
    pub log: Vec<Message>,
    pub confirmed: usize,
    /// The last epoch in which it was the master, and the last set that a Controller gave it there.
    pub last_reign: Option<(i32, BTreeSet<BrokerId>)>,
    pub memory: Memory,
}

/// What a restart forgets.
#[derive(Default)]
pub struct Memory {
    pub master: Option<BrokerId>,
    master_epoch: i32,
    pub role_since: Option<Instant>,
    set_epoch: i32,
    /// Those that a master waits for. It drops one whose connection closes without asking anybody.
    pub local_set: BTreeSet<BrokerId>,
    /// What it has asked the Controller for. It waits for these too.
    pub wanted_set: BTreeSet<BrokerId>,
    /// A master's connections from its slaves.
    pub feeds: BTreeMap<BrokerId, Feed>,
    /// On a slave, in milliseconds.
    pub fed_at: i64,
}

impl Broker {
    pub fn address(&self) -> String {
        format!("{}-{}:1", self.group, self.id)
    }

    pub fn is_master(&self) -> bool {
        self.memory.master == Some(self.id)
    }

    pub fn heartbeat(&self) -> (Identity, Heartbeat) {
        let rank = Rank { epoch: self.epoch, max_offset: self.log.len() as i64, ..Rank::default() };
        let heartbeat = Heartbeat {
            rank,
            confirm_offset: self.confirmed as i64,
            address: self.address(),
            ..Heartbeat::default()
        };
        (Identity { cluster: CLUSTER.into(), name: self.group.into(), id: self.id }, heartbeat)
    }

    /// What comes to its port. `None`: a refusal.
    pub fn answer(&mut self, request: &Request) -> Option<Value> {
        let Memory { master, local_set, fed_at, .. } = &self.memory;
        match request.code {
            _ if self.has_access_control => None,
            // As with the default broker.conf, it calls itself a master until it has a role.
            GET_BROKER_EPOCH_CACHE => Some(json!({
                "brokerName": self.group,
                "brokerId": if master.is_none() || self.is_master() { 0 } else { self.id },
                "epochList": [{"epoch": self.epoch}],
                "maxOffset": self.log.len(),
            })),
            GET_BROKER_HA_STATUS => Some(json!({
                "master": master.is_none() || self.is_master(),
                "inSyncSlaveNums": local_set.len() as i64 - 1,
                "haClientRuntimeInfo": {"lastReadTimestamp": fed_at, "lastWriteTimestamp": fed_at},
            })),
            code => {
                assert_eq!(code, NOTIFY_BROKER_ROLE_CHANGED);
                let (master, epoch) =
                    (request.fields["masterBrokerId"].parse(), request.fields["masterEpoch"].parse());
                self.take_role(
                    master.unwrap(),
                    epoch.unwrap(),
                    serde_json::from_slice(&request.body).unwrap(),
                );
                Some(Value::Null)
            }
        }
    }

    fn take_role(&mut self, master: BrokerId, epoch: i32, set: SyncStateSet) {
        if epoch > self.memory.master_epoch && epoch >= self.epoch {
            if self.memory.master != Some(master) {
                (self.memory.feeds, self.memory.role_since) = (BTreeMap::new(), Some(Instant::now()));
            }
            (self.memory.master, self.memory.master_epoch) = (Some(master), epoch);
            if self.is_master() {
                self.epoch = epoch;
                self.last_reign = Some((epoch, self.memory.local_set.clone()));
            }
        }
        if self.is_master()
            && epoch == self.memory.master_epoch
            && set.sync_state_set_epoch > self.memory.set_epoch
        {
            self.memory.set_epoch = set.sync_state_set_epoch;
            self.last_reign = Some((epoch, set.sync_state_set.clone()));
            (self.memory.local_set, self.memory.wanted_set) =
                (set.sync_state_set.clone(), set.sync_state_set);
        }
    }

    fn take_in(&mut self, command: &Command, decision: &Decision) {
        let is_told = match command {
            Command::Register { .. } => decision.verdict.is_ok() && decision.gives_roles(),
            _ => matches!(decision.verdict, Ok(()) | Err(Rejection::MasterStillExists(..))),
        };
        if let Some(group) = decision.group.as_ref().filter(|_| is_told)
            && let Some(master) = group.master
        {
            self.take_role(master, group.master_epoch, group.into());
        }
    }

    /// If it is a master whose set has changed.
    fn change_of_set(&self) -> Option<Command> {
        let (master_epoch, given) = self.last_reign.as_ref().filter(|_| self.is_master())?;
        let Memory { wanted_set, set_epoch, .. } = &self.memory;
        let members = wanted_set.iter().copied().chain([self.id]).collect();
        (members != *given).then_some(Command::AlterInSync {
            master: self.id,
            master_epoch: *master_epoch,
            members,
            in_sync_epoch: *set_epoch,
        })
    }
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
        let (process, world) = (self.next_serial(), self.clone());
        if self.brokers.lock()[broker].process.get_or_insert(process) == &process {
            self.brokers.lock()[broker].is_host_lost = false;
            self.spawn(process, async move { world.run_broker(broker, process).await });
        }
    }

    /// Its connections close, unless its whole host is lost.
    pub fn kill_broker(&self, broker: usize, closes: bool) {
        if closes {
            self.reset_connections(broker);
        }
        let process = {
            let broker = &mut self.brokers.lock()[broker];
            (broker.is_host_lost, broker.memory, broker.connections) =
                (!closes, Memory::default(), BTreeMap::new());
            broker.process.take()
        };
        process.into_iter().for_each(|process| self.executor.kill(process));
    }

    /// Does not wait for the next poll.
    pub fn report_set(&self, broker: usize) {
        let (world, (process, change)) = (
            self.clone(),
            self.brokers.lock().get(broker).map(|it| (it.process, it.change_of_set())).unwrap(),
        );
        if let Some((process, change)) = process.zip(change) {
            self.spawn(process, async move { world.request(broker, change).await });
        }
    }

    async fn request(&self, broker: usize, command: Command) -> Option<Decision> {
        let name = self.brokers.lock()[broker].group;
        let decision = self.execute(Host::Broker(broker), name, command.clone()).await?;
        if !matches!(command, Command::ApplyId { .. }) {
            self.brokers.lock()[broker].take_in(&command, &decision);
        }
        Some(decision)
    }

    async fn run_broker(&self, broker: usize, process: ProcessId) {
        let (id, address) =
            self.brokers.lock().get(broker).map(|broker| (broker.id, broker.address())).unwrap();
        let succeeds = async |command| {
            self.request(broker, command).await.is_some_and(|decision| decision.verdict.is_ok())
        };
        let pause = |millis| sleep(Duration::from_millis(fastrand::u64(millis)));
        while !self.brokers.lock()[broker].has_id {
            let apply = Command::ApplyId { cluster: CLUSTER.into(), id, check_code: format!("{address};0") };
            let has_id = succeeds(apply).await;
            self.brokers.lock()[broker].has_id = has_id;
            pause(if has_id { 0..1 } else { 200..1000 }).await;
        }
        let register = || Command::Register { cluster: CLUSTER.into(), id, address: address.clone() };
        let (elect, has_role) =
            (|| Command::Elect(Election::Broker(id)), || self.brokers.lock()[broker].memory.master.is_some());
        while !succeeds(register()).await {
            pause(200..3000).await;
        }
        // Until it has a role it is fenced: it serves nobody, and sends one heartbeat with each attempt.
        loop {
            self.send_heartbeats(broker, true);
            if !has_role() {
                self.request(broker, elect()).await;
            }
            if has_role() {
                break;
            }
            seconds(5).await;
        }
        let (beating, serving) = (self.clone(), self.clone());
        self.spawn(process, async move { beating.keep_sending_heartbeats(broker).await });
        self.spawn(process, async move { serving.serve_producers(broker).await });
        loop {
            pause(1000..5000).await;
            let Some(decision) = self.request(broker, Command::Describe).await else { continue };
            let held = self.brokers.lock()[broker].memory.master_epoch;
            match decision.group {
                None => drop(self.request(broker, register()).await),
                Some(group) if group.master.is_none() && group.master_epoch > held => {
                    drop(self.request(broker, elect()).await)
                }
                Some(_) => self.report_set(broker),
            }
        }
    }
}

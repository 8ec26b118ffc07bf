//! Each way in which a Controller could make an incident worse, as a script.

mod doubt;
mod masters;
mod members;
mod stores;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::network::Host;
use super::world::{Options, World, name, seconds};
use crate::controller::node::Node;
use crate::controller::peer_list::PeerList;
use crate::controller::raft::rows::{Change, Rows};
use crate::controller::raft::{State, recovery};
use crate::controller::rules::{BrokerId, Command, Election, Rejection};
use crate::controller::tasks::Tasks;

const GROUP: &str = "broker-a";
/// Well below a heartbeat time-out and an election time-out.
const AT_ONCE: Duration = Duration::from_millis(200);

/// With several seeds, so that no story rests on the order in which things happen to happen.
fn story(script: impl AsyncFn(&World)) {
    story_with(Options::default(), script);
}

fn story_with(options: Options, script: impl AsyncFn(&World)) {
    for seed in 0..2 {
        println!("seed {seed}");
        World::run(seed, options, &script).unwrap();
    }
}

impl World {
    async fn until(&self, what: &str, holds: impl Fn() -> bool) -> Duration {
        self.wait_until(holds).await.unwrap_or_else(|| panic!("never: {what}"))
    }

    /// Gives the leader first.
    async fn found<const SIZE: usize>(&self) -> [usize; SIZE] {
        (0..SIZE).for_each(|node| self.start_among(node, 0..SIZE));
        self.until_voters(0..SIZE).await;
        let leader = self.leader().unwrap();
        std::array::from_fn(|step| (leader + step) % SIZE)
    }

    async fn until_voters(&self, voters: impl IntoIterator<Item = usize>) {
        let voters = BTreeSet::from_iter(voters);
        self.until("the voters are settled", || self.settled_voters().as_ref() == Some(&voters)).await;
    }

    /// Broker 0 is master 1, and broker 1 is slave 2. Every node has had the time to hear them.
    async fn start_pair(&self, balanced_to: Option<usize>) {
        self.add_broker(GROUP, 1, balanced_to);
        self.until("there is a master", || self.master() == Some((1, 1))).await;
        self.add_broker(GROUP, 2, balanced_to);
        self.until_both_are_in_sync().await;
        seconds(12).await;
    }

    async fn until_both_are_in_sync(&self) {
        let size = || Some(self.group(GROUP)?.in_sync.len());
        self.until("the slave is in sync", || size() == Some(2)).await;
    }

    async fn until_the_leader_warns(&self, words: &str) {
        self.until(words, || self.leader().is_some_and(|leader| self.warns(leader, words))).await;
    }

    async fn commit_changes(&self, count: usize) {
        for _ in 0..count {
            assert!(self.write().await);
        }
    }

    /// Its id and its epoch.
    fn master(&self) -> Option<(BrokerId, i32)> {
        let group = self.group(GROUP)?;
        Some((group.master?, group.master_epoch))
    }

    /// Kills the master, waits for its successor, and brings it back as a slave. Gives the time without a master.
    async fn fail_over(&self) -> Duration {
        self.until("there is a master", || self.master().is_some()).await;
        let (master, _) = self.master().unwrap();
        self.kill_broker(master as usize - 1, true);
        let took =
            self.until("the slave is elected", || self.master().is_some_and(|(id, _)| id != master)).await;
        self.start_broker(master as usize - 1);
        self.until_both_are_in_sync().await;
        seconds(12).await;
        took
    }

    /// As `waypost controller elect`.
    async fn elect(&self, id: BrokerId, is_forced: bool) -> Result<(), Rejection> {
        self.history.lock().is_admins_turn = true;
        let decision =
            self.execute(Host::Operator, GROUP, Command::Elect(Election::Admin { id, is_forced })).await;
        self.history.lock().is_admins_turn = false;
        decision.unwrap().verdict
    }

    /// Until the master is alone in the set, and has acknowledged messages that the slave lacks.
    async fn stall_replication(&self) {
        self.cut(Host::Broker(0), Host::Broker(1));
        self.until("the set shrinks", || self.group(GROUP).is_some_and(|group| group.in_sync.len() == 1))
            .await;
        seconds(8).await;
    }

    fn lost_messages(&self) -> usize {
        self.history.lock().lost_messages
    }

    async fn hand_over(&self, leader: usize, to: usize) -> Result<String, String> {
        let work = move |node: Arc<Node>| async move { node.leadership.hand_over(Some(&name(to))).await };
        self.ask(Host::Operator, leader, work).await.unwrap()
    }

    async fn stays_without_a_leader(&self) {
        assert_eq!(self.wait_until(|| self.leader().is_some()).await, None);
    }

    fn warns(&self, node: usize, words: &str) -> bool {
        self.monitor(node).status().warnings.iter().any(|warning| warning.contains(words))
    }

    fn disk(&self, node: usize) -> Rows {
        self.machine(node, |machine| machine.disk.clone())
    }

    fn restore(&self, node: usize, copy: Rows) {
        self.crash(node);
        self.machine(node, |machine| machine.disk = copy);
        self.start(node);
    }

    fn replace_disk(&self, node: usize) {
        self.restore(node, Rows::default());
    }
}

//! A made-up master's log, as `AutoSwitchHAService` of 5.5.0 keeps it with `allAckInSyncStateSet=true`.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::broker::Broker;
use super::network::Host;
use super::world::{World, seconds};

/// `haSendHeartbeatInterval`, `haMaxTimeSlaveNotCatchup` and `haHousekeepingInterval`.
const IDLE_TICKS: u64 = 5;
const CATCH_UP_TIME: Duration = Duration::from_secs(15);
const CONNECTION_TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    pub serial: u64,
    pub epoch: i32,
}

/// A slave's connection.
pub struct Feed {
    /// Every transfer since then has arrived.
    pub steady_since: Option<Instant>,
    last_transfer: Instant,
}

impl World {
    /// One message a second, unless the producers are idle.
    pub async fn serve_producers(&self, broker: usize) {
        sleep(Duration::from_millis(fastrand::u64(..1000))).await;
        for tick in 0_u64.. {
            seconds(1).await;
            let mut brokers = self.brokers.lock();
            if !brokers[broker].is_master() {
                continue;
            }
            let mut master = std::mem::take(&mut brokers[broker]);
            let wanted = master.memory.wanted_set.clone();
            let message = (!self.options.has_idle_producers)
                .then(|| Message { serial: self.next_serial(), epoch: master.epoch });
            master.log.extend(message);
            let group = master.group;
            for (number, slave) in brokers.iter_mut().enumerate().filter(|(_, other)| other.group == group) {
                let is_cut = |from, to| self.links().is_cut(Host::Broker(from), Host::Broker(to));
                let is_cut = is_cut(broker, number) || is_cut(number, broker) || slave.is_host_lost;
                self.feed(&mut master, slave, is_cut, message.is_some() || tick % IDLE_TICKS == 0);
            }
            let has_it = |id: &i64| {
                *id == master.id
                    || master.memory.feeds.get(id).is_some_and(|feed| feed.steady_since.is_some())
            };
            if master.memory.local_set.union(&master.memory.wanted_set).all(has_it) {
                master.confirmed = master.log.len();
                self.history.lock().acknowledged_messages.extend(message.map(|message| message.serial));
            }
            let has_changed = master.memory.wanted_set != wanted;
            brokers[broker] = master;
            drop(brokers);
            if has_changed {
                self.report_set(broker);
            }
        }
    }

    fn feed(&self, master: &mut Broker, slave: &mut Broker, is_cut: bool, has_news: bool) {
        let (now, memory) = (Instant::now(), &mut master.memory);
        let follows = slave.memory.master == Some(master.id) && slave.epoch <= master.epoch;
        if follows && !is_cut {
            let shared =
                slave.log.iter().zip(&master.log).take_while(|(own, masters)| own == masters).count();
            self.history.lock().check_truncation(slave.group, slave.log.drain(shared..));
            slave.log.extend(&master.log[shared..]);
            (slave.epoch, slave.confirmed) = (master.epoch, master.confirmed);
            if has_news {
                slave.memory.fed_at = (now - self.start_time()).as_millis() as i64;
            }
            let steady_since = memory.feeds.get(&slave.id).and_then(|feed| feed.steady_since).or(Some(now));
            memory.feeds.insert(slave.id, Feed { steady_since, last_transfer: now });
            memory.wanted_set.insert(slave.id);
            return;
        }
        let silence = memory.feeds.get_mut(&slave.id).map(|feed| {
            feed.steady_since = None;
            now - feed.last_transfer
        });
        if silence.is_none_or(|silence| silence > CATCH_UP_TIME) {
            memory.wanted_set.remove(&slave.id);
        }
        if silence.is_some_and(|silence| !is_cut || silence > CONNECTION_TIME) {
            memory.feeds.remove(&slave.id);
            memory.local_set.remove(&slave.id);
            memory.wanted_set.remove(&slave.id);
        }
    }
}

//! Made-up brokers: each has its own connection, registers as a 5.x broker does, and sends heartbeats.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, bounded};
use parking_lot::Mutex;

use super::host::{Host, POLL_INTERVAL, POLL_TIMEOUT};
use super::requests::BrokerRequests;
use super::{BlockingConnection, Failure, Tls, Workload};
use crate::net::remoting::Credentials;
use crate::wire::body::{ClusterInfo, MASTER_ID};
use crate::wire::code::request;
use crate::wire::json;

const SLAVE_ID: i64 = 1;
/// One every 30 s.
const POLLS_PER_HEARTBEAT: usize = 6;
const CHURN_INTERVAL: Duration = Duration::from_millis(100);

/// Dropping it closes every connection, and a name server then forgets the brokers.
pub struct Fleet {
    pub workload: Workload,
    pub server: SocketAddr,
    pub(super) requests: BrokerRequests,
    tls: Option<Tls>,
    /// By group.
    pub topics: Vec<Vec<u32>>,
    /// By group. It rises with each change to the group's topics.
    revisions: Vec<AtomicU64>,
    /// By group and id.
    brokers: Arc<[[Broker; 2]]>,
    born: Instant,
    /// Brokers that join also answer at their address and poll. Without it, they cost a server nothing meanwhile.
    pub is_lifelike: bool,
}

struct Broker {
    group: usize,
    id: i64,
    /// Empty while the broker is down.
    running: Mutex<Option<RunningBroker>>,
}

struct RunningBroker {
    /// It is dropped first, so a server that asks after the close is refused.
    host: Option<Host>,
    /// `None` after a time-out, until its next call.
    connection: Option<BlockingConnection>,
    polls: bool,
    tls: Option<Tls>,
}

impl RunningBroker {
    fn connection(&mut self, server: SocketAddr) -> Result<&mut BlockingConnection, Failure> {
        Ok(match &mut self.connection {
            Some(connection) => connection,
            closed => {
                closed.insert(BlockingConnection::open_from(self.host.as_ref(), server, self.tls.as_ref())?)
            }
        })
    }
}

impl Fleet {
    /// No broker is registered yet.
    #[cfg(feature = "internals")]
    pub fn new(workload: Workload, server: SocketAddr) -> Self {
        Self::secured(workload, server, None, None)
    }

    pub(crate) fn secured(
        workload: Workload,
        server: SocketAddr,
        credentials: Option<Credentials>,
        tls: Option<Tls>,
    ) -> Self {
        let requests = BrokerRequests { credentials, workload };
        let pair = |group| [MASTER_ID, SLAVE_ID].map(|id| Broker { group, id, running: Mutex::default() });
        let brokers: Arc<[_]> = (0..workload.groups).map(pair).collect();
        let (beating, heartbeats) = (Arc::downgrade(&brokers), requests.clone());
        thread::spawn(move || call_regularly(&beating, &heartbeats, server));
        let topics = workload.topics_by_group();
        let revisions = (0..workload.groups).map(|_| AtomicU64::new(0)).collect();
        Self {
            workload,
            server,
            requests,
            tls,
            topics,
            revisions,
            brokers,
            born: Instant::now(),
            is_lifelike: false,
        }
    }

    /// The broker names that the server has now.
    pub fn names_on_server(&self) -> Result<Vec<String>, Failure> {
        let mut connection = BlockingConnection::open_from(None, self.server, self.tls.as_ref())?;
        let body = connection.call(&BrokerRequests::poll())?.unwrap_or_default();
        Ok(json::parse::<ClusterInfo>(&body)?.broker_addr_table.into_keys().collect())
    }

    /// Registers a group's master and then its slave, each in full.
    pub fn join(&self, group: usize) -> Result<(), Failure> {
        let body = self.body(group);
        [MASTER_ID, SLAVE_ID]
            .into_iter()
            .try_for_each(|id| self.call(group, id, &self.requests.registration(group, id, &body)))
    }

    /// The master's next full registration. With `changed`, a hundred of its topics are resized.
    pub fn next_registration(&self, group: usize, changed: bool) -> Vec<u8> {
        self.revisions[group].fetch_add(changed.into(), Relaxed);
        self.requests.registration(group, MASTER_ID, &self.body(group))
    }

    /// Sends a request as a group's master, and waits for its success.
    pub fn call_as_master(&self, group: usize, frame: &[u8]) -> Result<(), Failure> {
        self.call(group, MASTER_ID, frame)
    }

    /// Closes a group's ports and connections without unregistering.
    #[cfg(feature = "internals")]
    pub fn kill(&self, group: usize) {
        self.brokers[group].iter().for_each(|broker| *broker.running.lock() = None);
    }

    /// Unregisters every broker that is up.
    pub fn leave(&self) -> Result<(), Failure> {
        for Broker { group, id, running } in self.brokers.as_flattened() {
            if let Some(mut broker) = running.lock().take() {
                broker.connection(self.server)?.call(&self.requests.plain(
                    request::UNREGISTER_BROKER,
                    *group,
                    *id,
                ))?;
            }
        }
        Ok(())
    }

    /// Runs `work` while, ten times a second, the next master sends a changed registration.
    pub fn with_churn<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        // Made beforehand, to keep the generator's core free. The two revisions of each group alternate.
        let frames: Vec<_> = (0..2)
            .flat_map(|_| 0..self.workload.groups)
            .map(|group| (group, self.next_registration(group, true)))
            .collect();
        let (working, done) = bounded::<()>(0);
        thread::scope(|scope| {
            let churn = scope.spawn(move || -> Result<(), Failure> {
                let start = Instant::now();
                for (tick, (group, frame)) in (0..).zip(frames.iter().cycle()) {
                    let is_over =
                        done.recv_deadline(start + CHURN_INTERVAL * tick) != Err(RecvTimeoutError::Timeout);
                    // Finishing the cycle puts every topic back to its first size.
                    if is_over && (tick as usize).is_multiple_of(frames.len()) {
                        break;
                    }
                    self.call_as_master(*group, frame)?;
                }
                Ok(())
            });
            let outcome = work();
            drop(working);
            churn.join().expect("the churn does not panic")?;
            outcome
        })
    }

    fn body(&self, group: usize) -> Vec<u8> {
        let stamp = self.born.elapsed().as_millis() as u64;
        Workload::registration_body(&self.topics[group], self.revisions[group].load(Relaxed), stamp)
    }

    fn call(&self, group: usize, id: i64, frame: &[u8]) -> Result<(), Failure> {
        let mut running = self.brokers[group][id as usize].running.lock();
        let broker = running.get_or_insert_with(|| RunningBroker {
            host: self.is_lifelike.then(|| Host::start(group, id, self.server)).flatten(),
            connection: None,
            polls: self.is_lifelike,
            tls: self.tls.clone(),
        });
        broker.connection(self.server)?.call(frame).map(drop)
    }
}

/// Ends in the first round after the fleet is dropped.
fn call_regularly(brokers: &Weak<[[Broker; 2]]>, requests: &BrokerRequests, server: SocketAddr) {
    for round in 1usize.. {
        thread::sleep(POLL_INTERVAL);
        let Some(brokers) = brokers.upgrade() else { return };
        for Broker { group, id, running } in brokers.as_flattened() {
            // A broker that is busy registering needs no heartbeat, and a lost one shows as a wrong route.
            let mut running = running.try_lock();
            let Some(Some(broker)) = running.as_deref_mut() else { continue };
            if round.is_multiple_of(POLLS_PER_HEARTBEAT) {
                let heartbeat = requests.plain(request::BROKER_HEARTBEAT, *group, *id);
                let _ = broker.connection(server).and_then(|connection| connection.call(&heartbeat));
            }
            let poll = |connection: &mut BlockingConnection| {
                connection.call_within(&BrokerRequests::poll(), POLL_TIMEOUT)
            };
            if broker.polls && broker.connection(server).and_then(poll).is_err() {
                broker.connection = None;
            }
        }
    }
}

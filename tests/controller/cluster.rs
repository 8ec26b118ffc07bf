//! A group of Controllers in this process, joined by links that a test can cut.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::thread;
use std::time::Duration;

use tempfile::TempDir;
use waypost::{Config, Server, StartError};

use crate::broker::{Port, Replica};
use crate::common::{Client, Reply, Request, eventually};
use crate::requests::*;

pub const NOT_LEADER: i64 = 2007;

/// Peers must know their ports beforehand. These are below the ephemeral range, on an address of their own.
const FIRST_PORT: u16 = 29_878;

pub struct Cluster {
    nodes: Vec<Node>,
    pub settings: Vec<(String, String)>,
    pub home: TempDir,
}

struct Node {
    server: Option<Server>,
    address: SocketAddr,
    peers: String,
    uplink: Arc<Uplink>,
}

/// What befalls the bytes between a node and its peers.
#[derive(Default)]
struct Uplink {
    is_cut_off: AtomicBool,
    delay_millis: AtomicU64,
}

impl Cluster {
    pub fn start(size: usize, settings: &[(&str, &str)]) -> Self {
        let mut cluster = Self::plan(size, settings);
        (0..size).for_each(|node| cluster.start_node(node).unwrap());
        if size > 1 {
            cluster.await_voters(size);
        }
        cluster
    }

    pub fn plan(size: usize, settings: &[(&str, &str)]) -> Self {
        static SERIAL: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let host = Ipv4Addr::new(127, high | 1, low, SERIAL.fetch_add(1, Relaxed));
        let address = |node| SocketAddr::from((host, FIRST_PORT + node as u16));
        let uplinks: Vec<Arc<Uplink>> = (0..size).map(|_| Arc::default()).collect();
        let node = |from: usize| {
            let link = |to| {
                if from == to {
                    address(to)
                } else {
                    relay(address(to), [from, to].map(|end| uplinks[end].clone()))
                }
            };
            let peers = (0..size).map(|to| format!("n{to}-{};", link(to))).collect();
            Node { server: None, address: address(from), peers, uplink: uplinks[from].clone() }
        };
        let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Self { nodes: (0..size).map(node).collect(), settings, home: TempDir::new().unwrap() }
    }

    /// Leaves only the first nodes in the list that `node` starts with.
    pub fn shorten_list(&mut self, node: usize, count: usize) {
        self.nodes[node].peers = self.nodes[node].peers.split_inclusive(';').take(count).collect();
    }

    pub fn settings_of(&self, node: usize) -> Vec<(String, String)> {
        let path = |name| self.home.path().join(format!("{name}-{node}")).display().to_string();
        let own = [
            ("bindAddress", self.address(node).ip().to_string()),
            ("listenPort", "0".into()),
            ("workerThreads", "1".into()),
            ("kvConfigPath", path("kv")),
            ("configStorePath", path("settings")),
            ("tls.config.file", path("tls")),
            ("enableControllerInNamesrv", "true".into()),
            ("controllerDLegerGroup", "test".into()),
            ("controllerDLegerPeers", self.nodes[node].peers.clone()),
            ("controllerDLegerSelfId", format!("n{node}")),
            ("controllerStorePath", path("store")),
        ];
        own.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(self.settings.clone()).collect()
    }

    pub fn start_node(&mut self, node: usize) -> Result<(), StartError> {
        let mut config = Config::default();
        self.settings_of(node).iter().for_each(|(key, value)| config.set(key, value).unwrap());
        self.nodes[node].server = Some(Server::start(config)?);
        Ok(())
    }

    pub fn stop_node(&mut self, node: usize) {
        self.nodes[node].server = None;
    }

    /// From its peers. Brokers still reach it.
    pub fn cut_off(&self, node: usize, is_cut_off: bool) {
        self.nodes[node].uplink.is_cut_off.store(is_cut_off, Relaxed);
    }

    /// In each direction.
    pub fn delay(&self, node: usize, millis: u64) {
        self.nodes[node].uplink.delay_millis.store(millis, Relaxed);
    }

    pub fn store(&self, node: usize) -> PathBuf {
        self.home.path().join(format!("store-{node}"))
    }

    pub fn store_file(&self, node: usize) -> PathBuf {
        self.store(node).join(format!("waypost-n{node}/waypost-controller.redb"))
    }

    pub fn address(&self, node: usize) -> SocketAddr {
        self.nodes[node].address
    }

    pub fn server(&self, node: usize) -> &Server {
        self.nodes[node].server.as_ref().unwrap()
    }

    pub fn connect(&self, node: usize) -> Client {
        Client::connect(self.address(node))
    }

    fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].server.is_some())
    }

    /// The first answer of a leader that is not cut off, and who gave it.
    fn ask_around(&self, request: &Request) -> (usize, Reply) {
        let mut answer = None;
        eventually("a leader answers", || {
            let joined = self.running().filter(|&node| !self.nodes[node].uplink.is_cut_off.load(Relaxed));
            let mut replies = joined.map(|node| (node, self.connect(node).call(request.clone())));
            answer = replies
                .find(|(_, reply)| reply.code() != NOT_LEADER && !reply.remark().contains("no majority"));
            answer.is_some()
        });
        answer.unwrap()
    }

    pub fn leader(&self) -> usize {
        self.ask_around(&replica_info()).0
    }

    /// Until the leader has that many nodes, all in reach and voting.
    pub fn await_voters(&self, count: usize) {
        eventually("all vote", || {
            let status = self.connect(self.leader()).call(status()).json();
            let nodes = status["nodes"].as_array().unwrap();
            nodes.len() == count && nodes.iter().all(|node| node["problem"].is_null() && node["lag"] == 0)
        });
    }

    pub fn warnings(&self, node: usize) -> String {
        self.connect(node).call(status()).json()["warnings"].to_string()
    }

    /// On a busy machine leaders change, so the request may be carried out and then repeated.
    pub fn call(&self, request: Request) -> Reply {
        self.ask_around(&request).1
    }

    /// The broker is alive until the connections are dropped.
    #[must_use]
    pub fn keep_alive(&self, heartbeat: &Request) -> Vec<Client> {
        let mut connections: Vec<_> = self.running().map(|node| self.connect(node)).collect();
        connections.iter_mut().for_each(|client| drop(client.call(heartbeat.clone()).assert_success()));
        connections
    }

    /// Master 1 and slave 2, both in sync.
    #[must_use]
    pub fn found_pair(&self) -> [Replica; 2] {
        let brokers = [1, 2].map(|id| {
            let port = Port::open();
            self.call(apply_id(NAME, id, &port.address.to_string())).assert_success();
            Replica { port, heartbeats: self.keep_alive(&heartbeat(id)) }
        });
        self.call(elect(1));
        self.call(widen(&[1, 2]));
        assert_eq!(self.call(replica_info()).json()["syncStateSetEpoch"], 2);
        brokers
    }

    /// The master's id, or 0, and its epoch.
    pub fn master(&self) -> (i64, i64) {
        let reply = self.call(replica_info()).assert_success();
        let number = |name| reply.field(name).map_or(0, |text| text.parse().unwrap());
        (number("masterBrokerId"), number("masterEpoch"))
    }
}

/// While either end is cut off, bytes wait, as they do in a network that drops packets.
fn relay(target: SocketAddr, ends: [Arc<Uplink>; 2]) -> SocketAddr {
    let listener = TcpListener::bind((target.ip(), 0)).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(target) else { continue };
            for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                let ends = ends.clone();
                thread::spawn(move || pump(from, to, &ends));
            }
        }
    });
    address
}

fn pump(mut from: TcpStream, mut to: TcpStream, ends: &[Arc<Uplink>]) {
    let mut buffer = [0; 1 << 14];
    let _ = to.set_nodelay(true);
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        thread::sleep(Duration::from_millis(ends.iter().map(|end| end.delay_millis.load(Relaxed)).sum()));
        while ends.iter().any(|end| end.is_cut_off.load(Relaxed)) {
            thread::sleep(Duration::from_millis(10));
        }
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

//! How long a master's death takes to reach the route watches that it affects. `docs/client.md` has the method.
//!
//!     cargo bench --bench route_watch

#[path = "../tests/common/mod.rs"]
mod common;

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use common::{Broker, Client, PATIENCE, Reply, Request};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use tempfile::TempDir;

const CLUSTERS: usize = 4;
const GROUPS_PER_CLUSTER: usize = 4;
const TOPICS_PER_CLUSTER: usize = 5000;
const ROUNDS: usize = 21;
/// Lets the server finish with the last round.
const SETTLE: Duration = Duration::from_millis(50);

struct Case {
    watches: usize,
    affected: usize,
    connections: usize,
}

const CASES: [Case; 7] = [
    Case { watches: 1, affected: 1, connections: 1 },
    Case { watches: 10_000, affected: 1, connections: 1000 },
    Case { watches: 100_000, affected: 1, connections: 1000 },
    Case { watches: 10_000, affected: 2500, connections: 1000 },
    Case { watches: 10_000, affected: 10_000, connections: 1000 },
    Case { watches: 10_000, affected: 2500, connections: 10_000 },
    Case { watches: 10_000, affected: 10_000, connections: 10_000 },
];

fn main() {
    let files = rlimit::increase_nofile_limit(11_000).unwrap();
    assert!(files >= 11_000, "this needs 11,000 file descriptors; raise ulimit -n");
    println!("| Parked | Affected | Connections | Median | Slowest |\n|--:|--:|--:|--:|--:|");
    for case in CASES {
        let mut times = measure(&case);
        times.sort();
        let Case { watches, affected, connections } = case;
        let [median, slowest] = [ROUNDS / 2, ROUNDS - 1].map(|rank| times[rank].as_secs_f64() * 1000.0);
        println!("| {watches} | {affected} | {connections} | {median:.1} ms | {slowest:.1} ms |");
    }
}

fn topic(cluster: usize, number: usize) -> String {
    format!("topic-{cluster}-{:012}", number % TOPICS_PER_CLUSTER)
}

fn measure(case: &Case) -> Vec<Duration> {
    let server = Server::start();
    let masters = Vec::from_iter((0..CLUSTERS * GROUPS_PER_CLUSTER).map(|group| {
        let topics = (0..TOPICS_PER_CLUSTER).map(|number| topic(group / GROUPS_PER_CLUSTER, number));
        Broker::master(&format!("broker-{group:02}"), topics)
    }));
    let slaves = Vec::from_iter(masters.iter().map(|master| master.slave(1)));
    let _survivors = Vec::from_iter(masters[1..].iter().chain(&slaves).map(|broker| server.join(broker)));

    // The victim is in cluster 0. A watch's opaque is its number, and the first ones are the affected.
    let mut victim = server.join(&masters[0]);
    let mut probe = Client::connect(server.address);
    let watches = Vec::from_iter((0..case.watches).map(|number| {
        let cluster = if number < case.affected { 0 } else { 1 + number % (CLUSTERS - 1) };
        let request =
            Request::new(22105).field("topic", topic(cluster, number)).with("opaque", number as i32);
        let present = probe.call(request.clone()).assert_success();
        request
            .field("routeDigest", present.field("routeDigest").unwrap())
            .field("holdMillis", 60_000)
            .frame()
    }));
    let mut watchers = Watchers::connect(server.address, case.connections);
    let mut times = Vec::new();
    for round in 0..ROUNDS {
        watchers.park(&watches[..if round == 0 { case.watches } else { case.affected }]);
        sleep(SETTLE);
        let start = Instant::now();
        drop(victim);
        let frames = watchers.receive(case.affected);
        times.push(start.elapsed());

        let expected = probe.call(Request::route(&topic(0, 0))).assert_success();
        assert!(!String::from_utf8_lossy(&expected.body).contains(&masters[0].address));
        check(&frames, &expected, case.affected);
        victim = server.join(&masters[0]);
    }
    times
}

/// Exactly the affected watches were answered, each once, with the route that all of their topics now have.
fn check(frames: &[Vec<u8>], expected: &Reply, affected: usize) {
    let replies = frames.iter().map(|frame| Reply::parse(frame).assert_success());
    let checked = replies.inspect(|reply| assert_eq!(reply.body, expected.body));
    let mut opaques = Vec::from_iter(checked.map(|reply| reply.opaque() as usize));
    opaques.sort_unstable();
    assert!(opaques.into_iter().eq(0..affected));
}

struct Server {
    child: Child,
    address: SocketAddr,
    _home: TempDir,
}

impl Server {
    fn start() -> Self {
        let home = TempDir::new().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_waypost"));
        command
            .args(["-DbindAddress=127.0.0.1", "-DlistenPort=0"])
            .env("HOME", home.path())
            .env("RUST_LOG", "warn");
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let boot_line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { child, address: boot_line.rsplit(' ').next().unwrap().parse().unwrap(), _home: home }
    }

    fn join(&self, broker: &Broker) -> Client {
        let mut client = Client::connect(self.address);
        client.call(broker.registration()).assert_success();
        client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

struct Watchers {
    poll: Poll,
    /// Each with the input that is not yet a whole frame.
    connections: Vec<(Client, Vec<u8>)>,
}

impl Watchers {
    fn connect(address: SocketAddr, count: usize) -> Self {
        let poll = Poll::new().unwrap();
        let connections = Vec::from_iter((0..count).map(|number| {
            let mut client = Client::connect(address);
            client.call(Request::route("none")); // Keeps within the listener's backlog.
            client.stream.set_nonblocking(true).unwrap();
            let mut source = SourceFd(&client.stream.as_raw_fd());
            poll.registry().register(&mut source, Token(number), Interest::READABLE).unwrap();
            (client, Vec::new())
        }));
        Self { poll, connections }
    }

    /// A look-up follows the watches of each connection. Its reply shows that they were read and not answered.
    fn park(&mut self, watches: &[Vec<u8>]) {
        let (count, marker) = (self.connections.len(), Request::route("none").frame());
        for (number, (client, _)) in self.connections.iter_mut().enumerate().take(watches.len()) {
            let frames = watches[number..].iter().step_by(count).chain([&marker]);
            client.send_bytes(&Vec::from_iter(frames.flatten().copied()));
        }
        let replies = self.receive(count.min(watches.len()));
        assert!(replies.iter().all(|frame| Reply::parse(frame).code() == 17));
    }

    fn receive(&mut self, count: usize) -> Vec<Vec<u8>> {
        let (mut frames, mut events) = (Vec::with_capacity(count), Events::with_capacity(1024));
        let mut chunk = [0; 64 << 10];
        while frames.len() < count {
            self.poll.poll(&mut events, Some(PATIENCE)).unwrap();
            assert!(!events.is_empty(), "only {} of {count} replies came", frames.len());
            for event in &events {
                let (client, input) = &mut self.connections[event.token().0];
                let mut size = chunk.len();
                while size == chunk.len() {
                    size = client.stream.read(&mut chunk).unwrap_or_else(|error| {
                        assert_eq!(error.kind(), ErrorKind::WouldBlock);
                        0
                    });
                    input.extend_from_slice(&chunk[..size]);
                }
                while let Some(size) = input.first_chunk().map(|word| 4 + u32::from_be_bytes(*word) as usize)
                    && size <= input.len()
                {
                    frames.push(input.drain(..size).collect());
                }
            }
        }
        frames
    }
}

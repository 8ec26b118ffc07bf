//! Many peers send something heavy at once, while a small broker goes on as usual and times the server.

use std::io::Write;
use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use futures_util::future::join_all;
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::host::{Host, dial};
use super::polling::PollingBroker;
use super::requests::{BrokerRequests, REGISTRATION_TIMEOUT};
use super::{BlockingConnection, Failure, Fleet, Generator, Habits, Pace, RouteVerifier, Tls, Workload};
use crate::config::Config;
use crate::wire::body::MASTER_ID;
use crate::wire::code::{request, response};
use crate::wire::{Header, frame};

/// A burst's groups and topics are numbered from here, so that it can hit a server that has a fleet.
const FIRST_GROUP: usize = 10_000;
const FIRST_TOPIC: u32 = 50_000_000;
const BYSTANDER_GROUP: usize = FIRST_GROUP - 1;
const BYSTANDER_INTERVAL: Duration = Duration::from_millis(20);

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, serde::Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Burst {
    /// 200 masters each register 40,000 topics, in 7 MB
    Registrations,
    /// 60 such, while look-ups fill every core
    RegistrationsUnderLookups,
    /// 8,000 clients start TLS
    Handshakes,
    /// 6 compressed registrations that each inflate to 260 MB
    Inflations,
    /// 8 requests with a header of 16 MB
    Headers,
    /// 300 registered masters each send 7 MB. Half also poll, and close their connection after 3 s, as 5.x brokers do
    Polling,
}

#[derive(Clone, Debug, Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BurstOutcome {
    pub senders: usize,
    pub accepted: usize,
    /// Answered with an error. The rest were closed, or had no answer within a broker's 24 seconds.
    pub refused: usize,
    /// Senders that were registered before, and that the server lacked afterwards.
    #[serde(default)]
    pub dropped: usize,
    pub seconds: f64,
    /// The longest waits of the small broker.
    pub heartbeat_seconds: f64,
    pub registration_seconds: f64,
}

impl Burst {
    pub fn senders(self) -> usize {
        [200, 60, 8000, 6, 8, 300][self as usize]
    }

    /// Whether a server did all that it could. A broker that polls may give up on its registration, but must stay.
    pub fn was_borne(self, outcome: &BurstOutcome) -> bool {
        outcome.dropped == 0
            && (self == Self::Polling || outcome.accepted + outcome.refused == outcome.senders)
    }

    /// Its brokers leave at the end. It registers `fleet` only if it makes look-ups.
    pub fn run(self, fleet: &Fleet, senders: usize) -> Result<BurstOutcome, Failure> {
        let (server, requests, is_over) = (fleet.server, &fleet.requests, &AtomicBool::new(false));
        let frames = self.frames(senders, requests)?;
        let mut generators = Vec::new();
        if self == Self::RegistrationsUnderLookups {
            (0..fleet.workload.groups).try_for_each(|group| fleet.join(group))?;
            for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
                let verifier = RouteVerifier::new(fleet.workload);
                generators.push(Generator::connect(server, 64, Habits::default(), verifier)?);
            }
        }
        let body = Workload::registration_body(&[FIRST_TOPIC - 2, FIRST_TOPIC - 1], 0, 0);
        let register = requests.registration(BYSTANDER_GROUP, MASTER_ID, &body);
        let heartbeat = requests.plain(request::BROKER_HEARTBEAT, BYSTANDER_GROUP, MASTER_ID);
        let bystander = Host::start(BYSTANDER_GROUP, MASTER_ID, server);
        let open = || BlockingConnection::open_from(bystander.as_ref(), server, None);
        let mut connections = [open()?, open()?];
        connections[1].call(&register)?;
        let groups = FIRST_GROUP..FIRST_GROUP + senders;
        let join =
            |group| PollingBroker::join(group, &requests.registration(group, MASTER_ID, &body), server);
        let registered = groups.clone().filter(|_| self == Self::Polling);
        let mut brokers = registered.clone().map(join).collect::<Result<Vec<_>, _>>()?;
        let are_new_brokers = !matches!(self, Self::Handshakes | Self::Headers | Self::Polling);
        let host = |group| are_new_brokers.then(|| Host::start(group, MASTER_ID, server)).flatten();
        let hosts: Vec<_> = groups.clone().map(host).collect();

        let outcome = thread::scope(|scope| {
            let loads: Vec<_> =
                generators.iter_mut().map(|one| scope.spawn(|| look_up(one, is_over))).collect();
            let [beats, registers] = &mut connections;
            let waits = [(beats, &heartbeat), (registers, &register)]
                .map(|(connection, frame)| scope.spawn(|| longest_wait(connection, frame, is_over)));
            let sent = match self {
                Self::Polling => PollingBroker::register_all(&mut brokers, &frames),
                _ => self.send(server, hosts.iter().zip(frames.iter().cycle())),
            };
            is_over.store(true, Relaxed);
            loads.into_iter().try_for_each(|load| load.join().expect("a generator does not panic"))?;
            let [heartbeat, registration] = waits.map(|wait| wait.join().expect("a broker does not panic"));
            let (codes, elapsed) = sent?;
            let accepted = codes.iter().filter(|&&code| code == response::SUCCESS).count();
            let present = fleet.names_on_server()?;
            Ok(BurstOutcome {
                dropped: registered
                    .filter(|&group| !present.contains(&Workload::group(group).broker_name))
                    .count(),
                senders,
                accepted,
                refused: codes.len() - accepted,
                seconds: elapsed.as_secs_f64(),
                heartbeat_seconds: heartbeat?.as_secs_f64(),
                registration_seconds: registration?.as_secs_f64(),
            })
        });
        // A close that follows a long wait does not remove a broker.
        if outcome.is_ok() && !matches!(self, Self::Handshakes | Self::Headers) {
            for group in groups.chain([BYSTANDER_GROUP]) {
                connections[1].call(&requests.plain(request::UNREGISTER_BROKER, group, MASTER_ID))?;
            }
        }
        outcome
    }

    /// One for each sender, or one for all.
    fn frames(self, senders: usize, requests: &BrokerRequests) -> Result<Vec<Vec<u8>>, Failure> {
        Ok(match self {
            Self::Registrations | Self::RegistrationsUnderLookups | Self::Polling => {
                let workload = Workload { groups: senders, topics: senders * 10_000, ..Workload::SCATTERED };
                let frame = |(group, topics): (usize, Vec<u32>)| {
                    let topics: Vec<_> = topics.iter().map(|topic| FIRST_TOPIC + topic).collect();
                    requests.registration(group, MASTER_ID, &Workload::registration_body(&topics, 0, 0))
                };
                (FIRST_GROUP..).zip(workload.topics_by_group()).map(frame).collect()
            }
            Self::Handshakes => vec![requests.plain(request::BROKER_HEARTBEAT, FIRST_GROUP, MASTER_ID)],
            Self::Inflations => {
                let body = inflating_body()?;
                let groups = FIRST_GROUP..FIRST_GROUP + senders;
                groups.map(|group| requests.registration(group, MASTER_ID, &body)).collect()
            }
            Self::Headers => {
                // A member that servers skip, made of as many values as fit.
                let header = format!(r#"{{"code":106,"opaque":0,"skipped":[{}0]}}"#, "0,".repeat(8_000_000));
                let lengths = [4 + header.len() as u32, header.len() as u32].map(u32::to_be_bytes);
                vec![[lengths.as_flattened(), header.as_bytes()].concat()]
            }
        })
    }

    /// Gives the codes of the replies that came in time, and when the last sender was done.
    fn send<'a>(
        self,
        server: SocketAddr,
        frames: impl Iterator<Item = (&'a Option<Host>, &'a Vec<u8>)>,
    ) -> Result<(Vec<i32>, Duration), Failure> {
        let tls = (self == Self::Handshakes).then(|| Tls::new(&Config::default())).transpose()?;
        let tls = &tls.map(|tls| TlsConnector::from(tls.0));
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut senders = Vec::new();
            for (host, frame) in frames {
                let socket = dial(host.as_ref(), server)?;
                socket.set_nonblocking(true)?;
                senders.push((TcpStream::from_std(socket)?, frame));
            }
            let start = Instant::now();
            let calls = senders.iter_mut().map(|(socket, frame)| {
                tokio::time::timeout(REGISTRATION_TIMEOUT, async {
                    match tls {
                        Some(tls) => call(tls.connect(server.ip().into(), socket).await?, frame).await,
                        None => call(socket, frame).await,
                    }
                })
            });
            Ok((join_all(calls).await.into_iter().flatten().flatten().collect(), start.elapsed()))
        })
    }
}

async fn call(mut stream: impl AsyncRead + AsyncWrite + Unpin, request: &[u8]) -> Result<i32, Failure> {
    stream.write_all(request).await?;
    stream.flush().await?;
    let mut reply = Vec::with_capacity(512);
    loop {
        if let Some(frame) = frame::split(&reply, usize::MAX)? {
            return Ok(Header::decode(&frame)?.code);
        }
        if stream.read_buf(&mut reply).await? == 0 {
            return Err("the server closed the connection".into());
        }
    }
}

/// Ten million times the same topic.
fn inflating_body() -> Result<Vec<u8>, Failure> {
    let blob = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let (mut body, lines) =
        (ZlibEncoder::new(Vec::new(), Compression::default()), blob(b"bench 8 8 6 SINGLE_TAG").repeat(1000));
    body.write_all(&[&*blob(b"{}"), &10_000_000u32.to_be_bytes()].concat())?;
    (0..10_000).try_for_each(|_| body.write_all(&lines))?;
    body.write_all(&[&*blob(b"[]"), &[0; 4]].concat())?;
    Ok(body.finish()?)
}

fn look_up(generator: &mut Generator, is_over: &AtomicBool) -> Result<(), Failure> {
    while !is_over.load(Relaxed) {
        let tally = generator.run(Pace::Closed { depth: 32 }, Duration::from_millis(500), |_| {})?;
        if tally.wrong + tally.refused > 0 {
            return Err(format!("{} wrong routes and {} errors", tally.wrong, tally.refused).into());
        }
    }
    Ok(())
}

fn longest_wait(
    connection: &mut BlockingConnection,
    frame: &[u8],
    is_over: &AtomicBool,
) -> Result<Duration, Failure> {
    let mut longest = Duration::ZERO;
    while !is_over.load(Relaxed) {
        let start = Instant::now();
        connection.call(frame).map_err(|failure| format!("the small broker failed: {failure}"))?;
        longest = longest.max(start.elapsed());
        thread::sleep(BYSTANDER_INTERVAL);
    }
    Ok(longest)
}

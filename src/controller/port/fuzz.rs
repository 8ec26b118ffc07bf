//! The fuzz target of the port: whatever brokers, admins and a peer send, the node answers and does not stop.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::{sleep, timeout};

use super::Port;
use super::connection::Connection;
use crate::config::LiveConfig;
use crate::controller::leadership::Import;
use crate::controller::peer_list::{PeerList, test_config};
use crate::controller::raft::format::Member;
use crate::controller::raft::rows::{Change, Disk, Rows};
use crate::controller::raft::{Peers, Store, Transport};
use crate::controller::start;
use crate::controller::tasks::{self, Tasks};
use crate::net::remoting::{Error, Request, Response};
use crate::net::{Peer, TlsAcceptor};
use crate::wire::{Header, frame};

/// It would write the config file.
const UPDATE_CONTROLLER_CONFIG: i32 = 1009;
const STORE_ID: u64 = 100;

/// Keeps nothing and reaches nobody.
struct Void;

impl Disk for Void {
    fn write(&self, _: Arc<[Change]>) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

impl Transport for Void {
    fn call<'a>(&'a self, address: &'a str, _: Request) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(async { Err(Error::Timeout { address: address.into(), after: Duration::ZERO }) })
    }

    fn send_oneway<'a>(&'a self, _: &'a str, _: Request) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }
}

/// Each line is a JSON header, a tab and a body. They go to `n0`, which leads alone and has `n1` in its list.
pub fn requests(input: &[u8]) {
    fastrand::seed(0);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let (tasks, input) = (Tasks::on_tokio(), input.to_vec());
    let outcome = runtime.block_on(async { tasks.spawn(converse(input)).await });
    assert_eq!((tasks.failure(), outcome), (None, Ok(())));
}

async fn converse(input: Vec<u8>) {
    let mut stream = connect().await;
    for line in input.split(|&byte| byte == b'\n') {
        let (header, body) = line.split_at(memchr::memchr(b'\t', line).unwrap_or(line.len()));
        let body = body.get(1..).unwrap_or_default();
        let lengths =
            [4 + header.len() + body.len(), header.len()].map(|length| (length as u32).to_be_bytes());
        let bytes = [&lengths.concat(), header, body].concat();
        let frame = frame::split(&bytes, usize::MAX).unwrap().unwrap();
        let Some(header) =
            Header::decode(&frame).ok().filter(|header| header.code != UPDATE_CONTROLLER_CONFIG)
        else {
            continue;
        };
        stream.write_all(&bytes).await.unwrap();
        if !header.is_oneway() && !header.is_response() {
            let length =
                timeout(Duration::from_secs(20), stream.read_u32()).await.expect("every request is answered");
            stream.read_exact(&mut vec![0; length.unwrap() as usize]).await.unwrap();
        }
    }
    // For the close, and for what a request has set going.
    drop(stream);
    sleep(Duration::from_millis(500)).await;
}

async fn connect() -> DuplexStream {
    let settings = [("jRaftElectionTimeoutMs", "200"), ("tls.server.mode", "disabled")];
    let config = test_config("n0-127.0.0.1:1;n1-127.0.0.1:2", "n0", &settings);
    let (list, tls) =
        (PeerList::new(config.settings()).unwrap(), TlsAcceptor::new(config.settings()).unwrap());
    let (mut rows, owner) = (Rows::default(), serde_json::json!({"group": "", "members": [], "id": "n0"}));
    rows.apply(&[Change::put("storeId", &STORE_ID), Change::put("owner", &owner)]);
    let store = Store::open(rows, Box::new(Void), &list).await.unwrap();
    let peers = Peers::new(list, store, Arc::new(Void), Duration::from_millis(200));
    let node = start::node(
        Arc::new(LiveConfig::new(config)),
        peers,
        Arc::new(Void),
        SystemTime::UNIX_EPOCH,
        Import::NotAsked,
        Box::new(drop),
    )
    .await
    .unwrap();
    let alone = Member { name: "n0".into(), address: "127.0.0.1:1".into(), store: STORE_ID };
    node.leadership.raft.initialize(std::collections::BTreeMap::from([(STORE_ID, alone)])).await.unwrap();
    while !node.leadership.is_leading() {
        sleep(Duration::from_millis(5)).await;
    }
    let (near, far) = tokio::io::duplex(1 << 16);
    let connection = Connection::new(
        Port::new(node, Arc::new(tls), Arc::default()),
        0,
        Peer::accepted(([127, 0, 0, 1], 1).into(), 1),
        false,
    );
    tasks::spawn(async move { connection.serve(far).await });
    near
}

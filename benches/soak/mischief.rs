//! Clients that do what no client should.

use std::collections::VecDeque;
use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use waypost::test_support::code::request;
use waypost::test_support::{BlockingConnection, Failure, Head, Workload};

const INTERVAL: Duration = Duration::from_millis(50);

/// Each misbehaving connection stays open until this many newer ones exist.
const KEPT_OPEN: usize = 24;

/// Opens one connection after another until `end`, and gives their number.
pub fn misbehave(server: SocketAddr, end: Instant) -> Result<usize, Failure> {
    let topic = Workload::topic_name(0);
    let frame = |code, fields: &[(&str, &str)], body: &[u8]| {
        BlockingConnection::frame(Head::request(code, 0, fields), body)
    };
    let identity = [
        ("clusterName", "bench-c0"),
        ("brokerName", "bench-00"),
        ("brokerId", "0"),
        ("brokerAddr", "127.1.1.1:10911"),
    ];
    let misdeeds = [
        // A port probe.
        Vec::new(),
        b"GET / HTTP/1.1\r\nHost: waypost\r\n\r\n".to_vec(),
        // The start of a TLS handshake.
        b"\x16\x03\x01\x01\x00\x01".to_vec(),
        // Requests whose replies it never reads.
        frame(request::GET_ROUTEINFO_BY_TOPIC, &[("topic", &topic)], &[]).repeat(10_000),
        frame(request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER, &[], &[]).repeat(500),
        // The start of a huge frame.
        frame(request::REGISTER_BROKER, &identity, &vec![b' '; 15 << 20])[..200_000].to_vec(),
        // A bad registration in a healthy broker's name, which must not move its lease.
        frame(request::REGISTER_BROKER, &identity, b"{\"topicConfigSerializeWrapper\":"),
    ];
    let (mut open, mut count, mut random) = (VecDeque::new(), 0, fastrand::Rng::with_seed(1));
    while Instant::now() < end {
        let noise: Vec<u8> = (0..100).map(|_| random.u8(..)).collect();
        let mut socket = TcpStream::connect(server)?;
        socket.set_nonblocking(true)?;
        // The server may close the connection or stop reading it, and both are right.
        let _ = socket.write_all(misdeeds.get(count % (misdeeds.len() + 1)).unwrap_or(&noise));
        open.push_back(socket);
        if open.len() > KEPT_OPEN {
            open.pop_front();
        }
        count += 1;
        thread::sleep(INTERVAL);
    }
    Ok(count)
}

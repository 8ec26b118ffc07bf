//! PROXY headers, IPv6, and visitors on the wrong port.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use crate::common::{Broker, Client, Request, TestServer, with_each_worker_count};
use crate::process::Home;

pub const PROXY_V1: &[u8] = b"PROXY TCP6 2001:db8::1 2001:db8::2 5000 9876\r\n";
pub const PROXY_V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x01\xc0\0\x02\x02\x13\x88\x26\x94";

#[test]
fn frames_follow_a_proxy_header_however_it_is_cut() {
    // The longest that version 2 allows: no addresses, and one entry of padding.
    let longest = [&PROXY_V2[..12], b"\x21\0\xff\xff\x04\xff\xfc", &[0; 0xfffc]].concat();
    with_each_worker_count(&[], |server| {
        for (header, piece) in
            [(PROXY_V1, 1), (PROXY_V1, 999), (PROXY_V2, 1), (PROXY_V2, 999), (&longest, 9999)]
        {
            let mut client = server.connect();
            let bytes = [header, &Request::route("orders").frame()].concat();
            bytes.chunks(piece).for_each(|piece| client.send_bytes(piece));
            assert_eq!(client.receive().code(), 17);
        }
    });
}

#[test]
fn what_is_not_a_client_is_closed_and_named_but_a_probe_is_not_logged() {
    let home = Home::new();
    let server = home.serve(&mut home.waypost());
    drop(TcpStream::connect(server.address).unwrap());
    server.connect().send_bytes(PROXY_V2);
    let visitors: [(&[u8], _); 4] = [
        (b"GET / HTTP/1.1\r\n\r\n", "an HTTP client"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "a gRPC client"),
        (b"PROXY TCP4 nonsense\r\n", "PROXY header"),
        (&[PROXY_V1, PROXY_V2].concat(), "PROXY header"),
    ];
    for (greeting, name) in visitors {
        let mut client = server.connect();
        client.send_bytes(greeting);
        client.assert_closed();
        home.await_log(name);
    }
    server.stop();
    assert_eq!(
        home.read("stderr").matches("connection of").count(),
        visitors.len(),
        "{}",
        home.read("stderr")
    );
}

#[test]
fn the_log_names_the_socket_first_and_the_proxy_source_as_its_claim() {
    let home = Home::new();
    let server = home.serve(home.waypost().arg("-DadminAllowList=127.0.0.1"));
    let mut admin = server.connect();
    admin.send_bytes(PROXY_V1);
    admin.call(Request::new(216).field("topic", "orders")).assert_success();
    server.stop();
    let line = format!("{} (says [2001:db8::1]:5000) deleted", admin.stream.local_addr().unwrap());
    assert!(home.read("stderr").contains(&line), "{}", home.read("stderr"));
}

#[test]
fn a_half_sent_opening_times_out_but_a_silent_connection_stays() {
    let server = TestServer::start(&[("frameTimeoutSeconds", "1"), ("serverChannelMaxIdleTimeSeconds", "0")]);
    let (silent, mut proxied) = (server.connect(), server.connect());
    proxied.send_bytes(PROXY_V1);
    let halves =
        [&PROXY_V1[..20], &PROXY_V2[..20], b"\x16\x03", b"\x16\x03\x01\x02\x00\x01\x00"].map(|half| {
            let mut client = server.connect();
            client.send_bytes(half);
            client
        });
    halves.into_iter().for_each(|mut client| client.assert_closed());
    for mut client in [silent, proxied] {
        assert_eq!(client.call(Request::route("orders")).code(), 17);
    }
}

/// Containers often have no IPv6.
#[allow(clippy::explicit_write, reason = "the test harness would hide `eprintln!`")]
fn lacks_ipv6() -> bool {
    let probe = TcpListener::bind("[::1]:0");
    probe.inspect_err(|cause| writeln!(io::stderr(), "SKIPPED an IPv6 test: {cause}").unwrap()).is_err()
}

#[test]
fn ipv6_works_for_listening_allow_lists_and_broker_addresses() {
    if lacks_ipv6() {
        return;
    }
    let server = TestServer::start(&[
        ("bindAddress", "::1"),
        ("brokerAllowList", "::1"),
        ("adminAllowList", "0.0.0.0/0"),
    ]);
    let address = "[2001:db8::7]:10911";
    let mut client = server.join(&Broker { address: address.to_owned(), ..Broker::master("a", ["orders"]) });
    assert_eq!(client.call(Request::route("orders")).json()["brokerDatas"][0]["brokerAddrs"]["0"], address);
    client.call(Request::new(319)).assert_refused(16, "::1 is not in adminAllowList");
}

#[test]
fn an_ipv4_peer_of_an_ipv6_socket_counts_as_ipv4() {
    if lacks_ipv6() {
        return;
    }
    let server = TestServer::start(&[("bindAddress", "::ffff:127.0.0.1"), ("adminAllowList", "127.0.0.1")]);
    let mut client = Client::connect((Ipv4Addr::LOCALHOST, server.address().port()).into());
    client.call(Request::new(319)).assert_success();
}

#[test]
fn the_bind_address_may_be_a_name() {
    let server = TestServer::start(&[("bindAddress", "localhost")]);
    assert!(server.address().ip().is_loopback());
    server.connect().call(Request::new(106)).assert_success();
}

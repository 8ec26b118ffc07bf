//! A plain HTTP client.

use std::io::Read;
use std::net::SocketAddr;

use serde_json::Value;

use crate::common::{Client, TestServer};

pub const HTTP: (&str, &str) = ("httpListenAddress", "127.0.0.1:0");

/// The status and the body.
pub fn exchange(address: SocketAddr, request: &str) -> (u16, String) {
    let (mut client, mut response) = (Client::connect(address), Vec::new());
    client.send_bytes(request.as_bytes());
    // A server that closes on unread input resets the connection after its response.
    let _ = client.stream.read_to_end(&mut response);
    let response = String::from_utf8(response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub fn get(server: &TestServer, path: &str) -> (u16, String) {
    exchange(server.server.http_addr().unwrap(), &format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
}

pub fn api(server: &TestServer, path: &str) -> Value {
    serde_json::from_str(&get(server, &format!("/api/v1/{path}")).1).unwrap()
}

#[track_caller]
pub fn metric(server: &TestServer, series: &str) -> f64 {
    let (text, prefix) = (get(server, "/metrics").1, format!("waypost_{series} "));
    text.lines().find_map(|line| line.strip_prefix(&prefix)).expect(series).parse().unwrap()
}

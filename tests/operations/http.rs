use std::fs;

use tempfile::TempDir;

use crate::common::{Client, Request, TestServer, eventually};
use crate::process::{Home, run};
use crate::web::{HTTP, exchange, get};

#[test]
fn there_is_no_http_unless_asked_for() {
    assert_eq!(TestServer::start(&[]).server.http_addr(), None);
}

#[test]
fn a_cold_server_is_healthy_at_once_and_ready_after_the_wait() {
    let server = TestServer::start(&[HTTP, ("waitSecondsForService", "3600")]);
    assert_eq!(get(&server, "/healthz"), (200, "ok\n".to_owned()));
    let (status, reason) = get(&server, "/readyz");
    assert!(status == 503 && reason.contains("waitSecondsForService"), "{reason}");
    server.connect().call(Request::new(318).body("waitSecondsForService=1")).assert_success();
    eventually("it is ready", || get(&server, "/readyz").0 == 200);
}

#[test]
fn only_small_reads_are_served() {
    let server = TestServer::start(&[HTTP]);
    let address = server.server.http_addr().unwrap();
    assert_eq!(exchange(address, "HEAD / HTTP/1.0\r\n\r\n"), (200, String::new()));
    assert_eq!(exchange(address, "POST /healthz HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n").0, 405);
    assert_eq!(exchange(address, "no request\r\n\r\n").0, 400);
    assert_eq!(exchange(address, &format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(40_000))).0, 431);
    assert_eq!(get(&server, "/elsewhere").0, 404);
    assert_eq!(get(&server, "/api/v1/route").0, 400);
    assert_eq!(get(&server, "/rocketmq/nsaddr"), (404, "addressServerFile is not set\n".to_owned()));
}

#[test]
fn idle_connections_are_closed_and_do_not_keep_a_probe_out() {
    let server = TestServer::start(&[HTTP]);
    let mut idle: Vec<_> = (0..300).map(|_| Client::connect(server.server.http_addr().unwrap())).collect();
    assert_eq!(get(&server, "/healthz").0, 200);
    idle.iter_mut().for_each(|client| client.assert_closed());
}

#[test]
fn the_address_server_follows_its_file() {
    let home = TempDir::new().unwrap();
    let file = home.path().join("servers");
    fs::write(&file, "a:1\r\nb:2\r\n").unwrap();
    let server = TestServer::start_in(home, &[HTTP, ("addressServerFile", file.to_str().unwrap())]);
    for path in ["/rocketmq/nsaddr", "/rocketmq/nsaddr-unit1?nofix=1"] {
        assert_eq!(get(&server, path), (200, "a:1;b:2".to_owned()));
    }
    fs::write(&file, "c:3").unwrap();
    eventually("the edit shows", || get(&server, "/rocketmq/nsaddr").1 == "c:3");
}

#[test]
fn a_spoiled_address_file_leaves_the_last_good_list() {
    let home = Home::new();
    home.write("servers", "a:1");
    let _server =
        home.serve(home.waypost().args(["-DhttpListenAddress=127.0.0.1:0", "-DaddressServerFile=servers"]));
    let await_log = |text: &str| eventually(text, || home.read("stderr").contains(text));
    await_log("serving HTTP on ");
    let log = home.read("stderr");
    let address = log.split_once("serving HTTP on ").unwrap().1.lines().next().unwrap().parse().unwrap();
    for (content, cause) in [("", "the list is empty"), ("b:2;oops", "is not host:port")] {
        home.write("servers", content);
        await_log(cause);
        assert_eq!(exchange(address, "GET /rocketmq/nsaddr HTTP/1.0\r\n\r\n").1, "a:1");
    }
}

#[test]
fn settings_that_cannot_work_stop_the_start() {
    let (home, (_listener, taken)) = (Home::new(), crate::peers::hung());
    for (flags, cause) in [
        ("-DhttpListenAddress=8080", "a host and a port"),
        (&format!("-DhttpListenAddress={taken}"), "cannot listen on httpListenAddress"),
        ("-DaddressServerFile=servers", "addressServerFile needs httpListenAddress"),
        ("-DhttpListenAddress=127.0.0.1:0 -DaddressServerFile=nowhere", "addressServerFile nowhere"),
        ("-DwarmStartPeers=a:1,b:2", "is not host:port"),
        (&format!("-DwarmStartPeers={taken} -DrouteEngine=rwlock"), "needs routeEngine=snapshot"),
    ] {
        assert_eq!(run(home.waypost().args(flags.split(' '))), 255);
        assert!(home.read("stderr").contains(cause), "{flags}: {}", home.read("stderr"));
    }
}

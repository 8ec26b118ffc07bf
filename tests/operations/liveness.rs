//! Routes follow whether a broker answers, and every view says what the server makes of it.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::common::*;
use crate::process::{Home, WAYPOST, run};
use crate::web::{HTTP, api, metric};

const QUICK: [(&str, &str); 3] = [HTTP, ("waitSecondsForService", "0"), ("brokerSilenceMillis", "2000")];

/// A broker of the topic `orders` that has answered, with its own connection.
fn join(server: &TestServer, name: &str) -> (BrokerPort, Broker, Client) {
    let port = BrokerPort::open("127.0.0.1", 3);
    let broker = port.master(name, &["orders"]);
    let connection = server.join(&broker);
    port.await_answers(2);
    (port, broker, connection)
}

/// Each as `kind subject`.
fn problems(server: &TestServer) -> Vec<String> {
    let problems = api(server, "status")["problems"].take();
    let line = |one: &serde_json::Value| {
        [&one["kind"], &one["subject"]].map(|text| text.as_str().unwrap()).join(" ")
    };
    problems.as_array().unwrap().iter().map(line).collect()
}

fn changes(server: &TestServer) -> Vec<String> {
    let changes = api(server, "changes")["changes"].take();
    changes.as_array().unwrap().iter().rev().map(|one| one["kind"].as_str().unwrap().to_owned()).collect()
}

/// Both of its outputs.
fn command(server: &TestServer, words: &[&str]) -> String {
    let home = Home::new();
    assert_eq!(run(home.command(WAYPOST).args(words).args(["-n", &server.address().to_string()])), 0);
    home.read("stdout") + &home.read("stderr")
}

#[test]
fn a_broker_that_answers_outlasts_its_connection_and_goes_when_it_refuses() {
    let server = TestServer::start(&QUICK);
    let ((port, a, connection), mut client) = (join(&server, "a"), server.connect());
    drop(connection);
    eventually("the close is seen", || problems(&server) == ["broker_disconnected a"]);
    port.await_answers(3);
    assert_eq!((client.groups_of("orders"), port.connections()), (vec!["a".to_owned()], 1));
    assert!(command(&server, &["clusters"]).contains("master disconnected"));

    // Or a broker with `forceRegister=false` would never tie its lease to a connection again.
    let version = json!({"counter": a.data_version}).to_string();
    assert_eq!(client.call(a.request(322).body(version.clone())).field("changed"), Some("true"));
    let connection = server.join(&a);
    assert_eq!(client.call(a.request(322).body(version)).field("changed"), Some("false"));
    assert_eq!(changes(&server), ["joined", "disconnected"]);
    assert!(problems(&server).is_empty());

    drop((port, connection));
    eventually("it is gone", || client.groups_of("orders").is_empty());
    assert_eq!(problems(&server), ["group_lost a"]);
}

#[test]
fn answers_outlast_neither_a_goodbye_nor_the_lease() {
    let server = TestServer::start(&[QUICK[2], ("scanNotActiveBrokerInterval", "50")]);
    let ((_a_port, a, mut client), (_b_port, b, _)) = (join(&server, "a"), join(&server, "b"));
    client.call(a.request(104)).assert_success();
    assert_eq!(client.groups_of("orders"), ["b"]);
    server.connect().call(b.registration().field("heartbeatTimeoutMillis", 500)).assert_success();
    eventually("the lease ends", || client.groups_of("orders").is_empty());
}

#[test]
fn a_frozen_broker_is_hidden_until_it_answers_and_keeps_its_drain() {
    let server = TestServer::start(&QUICK);
    let ((port, a, _connection), _b, mut client) = (join(&server, "a"), join(&server, "b"), server.connect());
    let watch = Request::new(22105).field("topic", "orders").field("holdMillis", 60_000);
    let digest = client.call(watch.clone()).field("routeDigest").unwrap().to_owned();
    port.set_frozen(true);
    let told = client.call(watch.field("routeDigest", digest)).json();
    assert_eq!((&told["brokerDatas"][0]["brokerName"], &told["brokerDatas"][1]), (&json!("b"), &json!(null)));
    assert_eq!(client.groups_of("a"), ["a"]);

    assert_eq!(problems(&server), ["broker_silent a"]);
    assert_eq!(api(&server, "status")["groups"][0]["brokers"][0]["condition"], "hidden");
    assert_eq!(metric(&server, r#"broker_conditions{condition="hidden"}"#), 1.0);
    assert!(command(&server, &["clusters"]).contains("master hidden"));
    let route = command(&server, &["route", "orders"]);
    assert!(route.contains(&a.address) && route.contains("is hidden"), "{route}");

    client.call(a.request(205)).assert_success();
    port.set_frozen(false);
    eventually("it is back", || client.groups_of("orders") == ["a", "b"]);
    assert_eq!(client.call(Request::route("orders")).json()["queueDatas"][0]["perm"], 4);
    eventually("that is logged", || changes(&server)[2..] == ["hidden", "drained", "heardAgain"]);
}

#[test]
fn a_server_that_hears_nobody_says_so_and_hides_nobody() {
    let server = TestServer::start(&QUICK);
    let brokers = ["a", "b"].map(|name| join(&server, name));
    brokers.iter().for_each(|(port, ..)| port.set_frozen(true));
    eventually("both are silent", || problems(&server) == ["broker_silent a", "broker_silent b"]);
    assert_eq!(metric(&server, r#"broker_conditions{condition="silent"}"#), 2.0);
    assert_eq!(changes(&server), ["joined", "joined"]);
}

#[test]
fn only_the_host_that_registered_is_dialled_and_only_while_asking_is_on() {
    let (server, off) = (TestServer::start(&QUICK), TestServer::start(&[("brokerSilenceMillis", "0")]));
    let (elsewhere, unasked) = (BrokerPort::open("127.0.0.2", 3), BrokerPort::open("127.0.0.1", 3));
    let connections = [server.join(&elsewhere.master("x", &["t"])), off.join(&unasked.master("x", &["t"]))];
    let _asked_meanwhile = join(&server, "a");
    drop(connections);
    eventually("both are gone", || [&server, &off].iter().all(|one| one.connect().groups_of("t").is_empty()));
    assert_eq!([elsewhere.connections(), unasked.connections()], [0, 0]);
}

#[test]
fn a_broker_that_logs_each_question_is_asked_only_after_a_close() {
    let (server, port) = (TestServer::start(&QUICK), BrokerPort::open("127.0.0.1", 1));
    let connection = server.join(&port.master("x", &["t"]));
    let (other, ..) = &join(&server, "a");
    other.await_answers(5);
    assert_eq!(port.answers(), 1);
    drop(connection);
    eventually("it stays", || problems(&server) == ["broker_disconnected x"]);
    assert_eq!(port.answers(), 2);
}

#[test]
fn an_address_at_which_nothing_answers_is_a_problem_and_hides_nobody() {
    let (server, (_socket, dead)) = (TestServer::start(&QUICK), crate::peers::dead());
    let mut connection =
        server.join(&Broker { address: dead.to_string(), ..Broker::master("x", ["orders"]) });
    let (other, ..) = &join(&server, "a");
    other.await_answers(12);
    let problem = &api(&server, "status")["problems"][0];
    assert!(
        problem["kind"] == "broker_unreachable" && problem.to_string().contains("brokerIP1"),
        "{problem}"
    );
    assert_eq!(connection.groups_of("orders"), ["a", "x"]);
}

#[test]
fn two_hosts_with_one_address_are_a_problem_and_a_move_is_none() {
    let (server, master) = (TestServer::start(&QUICK), Broker::master("a", ["t"]));
    let [mut first, mut second] = [2, 3].map(|host| connect_from([127, 0, 0, host], server.address()));
    first.call(master.registration()).assert_success();
    second.call(master.registration()).assert_success();
    assert!(problems(&server).is_empty());
    first.call(master.registration()).assert_success();
    assert_eq!(problems(&server), ["wrong_address a"]);
    assert!(api(&server, "status")["warnings"][0].to_string().contains("both 127.0.0.2 and 127.0.0.3"));
}

#[test]
fn a_close_while_the_server_did_not_run_is_no_death_even_behind_nat() {
    let home = Home::new();
    let server = home.serve(&mut home.waypost());
    let mut connection = server.connect();
    connection.call(Broker::master("a", ["t"]).registration()).assert_success();
    server.process.signal("STOP");
    sleep(Duration::from_secs(3));
    drop(connection);
    server.process.signal("CONT");
    home.await_log("lost its connection");
    assert_eq!(server.connect().groups_of("t"), ["a"]);
}

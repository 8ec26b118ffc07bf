//! One list of problems feeds the API, the metrics and `waypost status`.

use regex_lite::Regex;
use serde_json::json;

use crate::common::{Broker, Request, TestServer, connect_from, eventually};
use crate::peers;
use crate::process::{Home, WAYPOST, run};
use crate::web::{HTTP, api, get, metric};

const READY: (&str, &str) = ("waitSecondsForService", "0");

/// Its exit status and its output.
fn status(servers: &str) -> (i32, String) {
    let home = Home::new();
    (run(home.command(WAYPOST).args(["status", "-n", servers])), home.read("stdout"))
}

#[test]
fn a_refused_broker_is_a_problem_that_names_it_and_the_setting_until_it_gets_in() {
    for (setting, value) in [("maxTopics", "10"), ("frameMaxLength", "2000"), ("maxBrokers", "1")] {
        let server = TestServer::start(&[HTTP, READY, (setting, value)]);
        let (address, mut old) = (server.address().to_string(), server.join(&Broker::master("a", ["t"])));
        assert_eq!(status(&address), (0, format!("{address}: no problems\n")));

        let new = Broker::master("new", 0..100);
        let mut refused = server.connect();
        refused.send(new.registration());
        let gauge = || metric(&server, r#"problems{kind="broker_refused"}"#);
        eventually("it is counted", || gauge() == 1.0);
        let state = api(&server, "status");
        let (problem, message) = (&state["problems"][0], state["warnings"][0].as_str().unwrap());
        assert_eq!(
            [&problem["kind"], &problem["subject"], &problem["message"]],
            ["broker_refused", "new", message]
        );
        assert!(message.contains(&new.address) && message.contains(setting), "{message}");
        let (code, text) = status(&address);
        assert!(
            code == 1 && text.contains(message) && text.contains(problem["advice"].as_str().unwrap()),
            "{text}"
        );

        old.call(Request::new(318).body(format!("{setting}=60000"))).assert_success();
        let _new = server.join(&new);
        assert_eq!((gauge(), status(&address).0), (0.0, 0));
    }
}

#[test]
fn a_broker_outside_the_allow_list_is_a_problem_and_a_lone_topic_after_a_restart_is_none() {
    let server = TestServer::start(&[HTTP, READY, ("brokerAllowList", "127.0.0.1")]);
    let mut client = server.join(&Broker::master("a", ["t"]));
    client.call(Broker::master("b", [""; 0]).registration()).assert_refused(1, "register broker failed");
    assert_eq!(api(&server, "status")["problems"], json!([]));
    connect_from([127, 0, 0, 2], server.address()).call(Broker::master("c", ["t"]).registration());
    assert!(api(&server, "status")["warnings"][0].to_string().contains("not in brokerAllowList"));
}

#[test]
fn status_needs_no_http_and_never_calls_a_server_well_that_it_could_not_ask() {
    let (server, (_socket, dead)) = (TestServer::start(&[READY]), peers::dead());
    let (code, text) = status(&server.address().to_string());
    assert!(code == 1 && text.contains("no_brokers: no broker is registered"), "{text}");
    assert!(text.contains("runbooks.md#no_brokers"), "{text}");
    let _a = server.join(&Broker::master("a", ["t"]));
    assert_eq!(status(&format!("{};{dead}", server.address())).0, 2);
}

#[test]
fn a_broker_that_has_been_silent_for_half_its_lease_is_a_problem_until_it_is_heard() {
    let (server, a) = (
        TestServer::start(&[HTTP, READY, ("scanNotActiveBrokerInterval", "600000")]),
        Broker::master("a", ["t"]),
    );
    let mut broker = server.connect();
    broker.call(a.registration().field("heartbeatTimeoutMillis", 100)).assert_success();
    eventually("it is late", || metric(&server, r#"problems{kind="heartbeat_late"}"#) == 1.0);
    broker.call(a.registration()).assert_success();
    assert_eq!(api(&server, "status")["problems"], json!([]));
}

#[test]
fn only_an_admin_is_told_the_address_of_an_admin() {
    let server = TestServer::start(&[("adminAllowList", "127.0.0.7"), ("holdWipedWritePerm", "true")]);
    let (a, mut admin) = (Broker::master("a", ["t"]), connect_from([127, 0, 0, 7], server.address()));
    let mut stranger = server.join(&a);
    admin.call(a.request(205)).assert_success();
    admin.call(Request::new(216).field("topic", "t")).assert_success();
    for (question, words) in
        [(Request::new(22107), "held"), (Request::new(22109).field("topic", "t"), "deleted")]
    {
        let [full, told] =
            [&mut admin, &mut stranger].map(|client| client.call(question.clone()).json().to_string());
        assert!(full.contains("127.0.0.7") && told.contains(words) && !told.contains("127.0.0.7"), "{told}");
    }
}

#[test]
fn every_kind_has_its_place_in_the_runbooks_that_the_server_serves_and_no_link_there_is_dead() {
    let server = TestServer::start(&[HTTP]);
    let (page, metrics) = (get(&server, "/runbooks").1, get(&server, "/metrics").1);
    // A Controller's kinds are in the metrics only while they last.
    let controller = include_str!("../../src/controller/status/warnings.rs");
    for (pattern, text) in [
        (r#"waypost_problems\{kind="(\w+)""#, &*metrics),
        (r#""(controller_\w+)""#, controller),
        (r##"<a href="#?([^"]{2,})""##, &page),
    ] {
        let pattern = Regex::new(pattern).unwrap();
        assert!(pattern.is_match(text), "{pattern}");
        for anchor in pattern.captures_iter(text).map(|found| format!(r#"id="{}""#, &found[1])) {
            assert!(page.contains(&anchor), "docs/runbooks.md lacks {anchor}");
        }
    }
}

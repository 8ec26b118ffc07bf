//! `waypost bench`, tiny.

use serde_json::Value;

use crate::common::*;
use crate::process::{Home, WAYPOST, run};

fn bench(home: &Home, more: &[&str]) -> i32 {
    run(home.command(WAYPOST).args(["bench", "--seconds=1", "--topics=500", "--connections=4"]).args(more))
}

fn summary(home: &Home) -> Value {
    serde_json::from_str(&home.read("stdout")).unwrap()
}

#[test]
fn with_no_target_it_loads_a_server_of_its_own() {
    let home = Home::new();
    assert_eq!(bench(&home, &["--depth=8", "-DrouteEngine=rwlock"]), 0, "{}", home.read("stderr"));
    assert!(home.read("stdout").contains("correct, 0 refused, 0 wrong"), "{}", home.read("stdout"));
    assert_eq!(home.read("stderr"), "");
}

#[test]
fn an_open_loop_sends_its_rate_and_leaves_nothing_behind() {
    let (home, server) = (Home::new(), TestServer::start(&[]));
    assert_eq!(
        bench(&home, &["-n", &server.address().to_string(), "--workload=churn", "--rate=200", "--json"]),
        0
    );
    assert_eq!(summary(&home)["correct"], 200);
    let mut client = server.connect();
    assert_eq!(client.call(Request::new(106)).body, br#"{"brokerAddrTable":{},"clusterAddrTable":{}}"#);
    assert_eq!(client.call(Request::new(206)).body, br#"{"topicList":[]}"#);
}

#[test]
fn threads_share_the_rate_and_reconnect_with_or_without_tls() {
    let load = ["--threads=2", "--rate=41", "--reconnect-after=2", "--json", "-Dtls.config.file=/dev/null"];
    for (tls, more) in [(false, &[][..]), (true, &["--tls", "-Dtls.server.mode=enforcing"])] {
        let home = Home::new();
        assert_eq!(bench(&home, &[&load, more].concat()), 0, "{}", home.read("stderr"));
        // Three clients make 10 look-ups on 5 connections, and one makes 11 on 6.
        assert_eq!(summary(&home)["correct"], 41);
        assert_eq!(summary(&home)["reconnections"], 17);
        assert_eq!(summary(&home)["tls"], tls);
    }
}

#[test]
fn a_load_that_cannot_be_made_is_refused_with_its_cause() {
    for (flags, cause) in [
        (&["--threads=5"][..], "--threads exceeds"),
        (&["--depth=2", "--reconnect-after=1"], "exceeds --reconnect-after"),
        (&["--tls", "-Dtls.server.mode=disabled", "-Dtls.config.file=/dev/null"], "cannot start TLS"),
    ] {
        let home = Home::new();
        assert_ne!(bench(&home, flags), 0);
        assert!(home.read("stderr").contains(cause), "{}", home.read("stderr"));
    }
}

#[test]
fn a_server_with_brokers_is_refused_unless_told_and_wrong_routes_are_not_counted() {
    let (home, server) = (Home::new(), TestServer::start(&[]));
    let target = server.address().to_string();
    // Its share in half of the topics makes their routes differ from the workload's.
    let mut real =
        server.join(&Broker::master("real", (0..250).map(|number| format!("bench-topic-{number:08}"))));
    assert_ne!(bench(&home, &["-n", &target]), 0);
    assert!(home.read("stderr").contains("--beside-real-brokers"));

    assert_eq!(bench(&home, &["-n", &target, "--beside-real-brokers", "--rate=200", "--json"]), 1);
    let (correct, wrong) =
        (summary(&home)["correct"].as_u64().unwrap(), summary(&home)["wrong"].as_u64().unwrap());
    assert!(correct > 0 && wrong > 0 && correct + wrong == 200);
    assert_eq!(real.groups_of("bench-topic-00000000"), ["real"]);
}

#[test]
fn a_burst_of_polling_brokers_counts_those_dropped_and_leaves_nothing_behind() {
    let (home, server) = (Home::new(), TestServer::start(&[]));
    let flags = ["bench", "--burst=polling", "--senders=1", "--json", "-n", &server.address().to_string()];
    assert_eq!(run(home.command(WAYPOST).args(flags)), 0, "{}", home.read("stderr"));
    assert_eq!(summary(&home)["dropped"], 0);
    assert_eq!(server.connect().call(Request::new(206)).body, br#"{"topicList":[]}"#);
}

#[test]
fn a_burst_of_handshakes_is_answered_in_full_beside_a_small_broker() {
    let home = Home::new();
    let flags = ["bench", "--burst=handshakes", "--senders=100", "--json", "-Dtls.config.file=/dev/null"];
    assert_eq!(run(home.command(WAYPOST).args(flags)), 0, "{}", home.read("stderr"));
    assert_eq!(summary(&home)["accepted"], 100);
}

use serde_json::json;

use crate::common::{Broker, Request, TestServer, eventually};
use crate::process::{Home, WAYPOST, run};
use crate::web::{HTTP, api, get, metric};

#[test]
fn groups_show_with_role_zone_heartbeat_and_drain() {
    let (server, a) =
        (TestServer::start(&[HTTP, ("supportActingMaster", "true")]), Broker::master("a", ["t"]));
    let mut client = server.connect();
    for id in [1, 2] {
        client
            .call(a.slave(id).registration().field("enableActingMaster", true).field("__ZONE_NAME", "east"));
    }
    client.call(a.request(205));
    let status = api(&server, "status");
    let (group, first) = (&status["groups"][0], &status["groups"][0]["brokers"][0]);
    assert_eq!(json!([group["name"], group["clusters"], group["zone"]]), json!(["a", ["main"], "east"]));
    assert_eq!([&first["role"], &group["brokers"][1]["role"]], ["actingMaster", "slave"]);
    assert_eq!(first["heartbeatTimeoutMillis"], 120_000);
    assert_eq!(status["drains"], json!({"a": "wiped"}));
    let age = || api(&server, "status")["groups"][0]["brokers"][0]["heartbeatAgeMillis"].as_u64().unwrap();
    eventually("the heartbeat ages", || age() > 20);
}

#[test]
fn a_search_gives_the_closest_names_first_and_counts_the_rest() {
    let server = TestServer::start(&[HTTP]);
    let many = (0..200).map(|number| format!("%RETRY%pay-{number:03}"));
    let _a = server.join(&Broker::master("a", many.chain(["Payments", "pay", "订单"].map(String::from))));
    let found = api(&server, "topics?search=+PAY+");
    assert_eq!((&found["total"], found["topics"].as_array().unwrap().len()), (&json!(202), 50));
    assert_eq!(found["topics"].as_array().unwrap()[..3], ["pay", "Payments", "%RETRY%pay-000"]);
    assert_eq!(api(&server, "topics?search=%E8%AE%A2")["topics"], json!(["订单"]));

    let looked_up = server.connect().call(Request::route("%RETRY%pay-007")).json();
    assert_eq!(api(&server, "route?topic=%25RETRY%25pay-007"), looked_up);
    assert_eq!(get(&server, "/api/v1/route?topic=none").0, 404);
}

#[test]
fn changes_name_their_causes() {
    let (server, a) = (TestServer::start(&[HTTP]), Broker::master("a", ["orders"]));
    let (mut broker, mut admin) = (server.join(&a), server.connect());
    admin.call(a.request(205));
    admin.call(Request::new(216).field("topic", "orders"));
    broker.call(Broker { data_version: 2, ..a }.registration());
    drop(broker);

    let who = admin.stream.local_addr().unwrap();
    let expected = [
        ("left", "its connection closed"),
        ("topicReturned", r#"for "a" brought back the deleted topic "orders""#),
        ("drainUndone", r#"made the drained "a" writable again"#),
        ("topicDeleted", &format!(r#"{who} deleted the topic "orders""#)),
        ("drained", &format!(r#"{who} wiped the write permission of "a""#)),
        ("joined", r#"broker "a-0.invalid:10911" joined"#),
    ];
    eventually("the broker has left", || api(&server, "changes")["changes"][0]["kind"] == "left");
    let changes = api(&server, "changes")["changes"].take();
    assert_eq!(changes.as_array().unwrap().len(), expected.len(), "{changes}");
    for (change, (kind, words)) in changes.as_array().unwrap().iter().zip(expected) {
        assert!(change["kind"] == kind && change["message"].as_str().unwrap().contains(words), "{changes}");
    }
}

#[test]
fn a_broker_name_in_two_clusters_is_a_warning_while_it_lasts() {
    let (server, a) =
        (TestServer::start(&[HTTP, ("waitSecondsForService", "0")]), Broker::master("a", ["t"]));
    let (_first, mut second) = (server.join(&a), server.connect());
    second.call(a.slave(1).registration().field("clusterName", "other"));
    let warning = r#"the clusters "main" and "other" share the broker name "a", so their routes are mixed"#;
    assert_eq!(api(&server, "status")["warnings"], json!([warning]));
    assert_eq!(metric(&server, "broker_name_clashes"), 1.0);
    eventually("it is noted", || api(&server, "changes")["changes"][0]["message"] == warning);
    second.call(a.slave(1).request(104).field("clusterName", "other")).assert_success();
    eventually("it is over", || api(&server, "status")["warnings"] == json!([]));
}

#[test]
fn two_live_masters_are_a_clash_and_a_fail_over_is_none() {
    let (server, a) =
        (TestServer::start(&[HTTP, ("waitSecondsForService", "0")]), Broker::master("a", ["t"]));
    let twin = Broker { address: "twin.invalid:10911".into(), ..a.clone() };
    let (mut first, mut second) = (server.join(&a), server.join(&twin));
    let clashes = || metric(&server, "broker_name_clashes");
    assert_eq!(clashes(), 0.0);
    first.call(a.registration()).assert_success();
    assert_eq!(clashes(), 1.0);
    let warning = api(&server, "status")["warnings"][0].to_string();
    assert!(warning.contains(&a.address) && warning.contains(&twin.address), "{warning}");
    second.call(Broker { id: 1, ..twin.clone() }.registration()).assert_success();
    assert_eq!(clashes(), 0.0);

    let stranger = Broker { address: "stranger.invalid:10911".into(), ..a };
    second.call(stranger.registration().field("clusterName", "other")).assert_success();
    assert_eq!(clashes(), 1.0);
}

#[test]
fn an_address_that_another_broker_name_has_taken_is_a_clash_until_its_broker_is_back() {
    let (server, a) =
        (TestServer::start(&[HTTP, ("waitSecondsForService", "0")]), Broker::master("a", ["t"]));
    let b = Broker { address: a.address.clone(), ..Broker::master("b", ["u"]) };
    let _connections = [server.join(&a), server.join(&b)];
    let warning = format!(r#"{:?} is in the routes of "a", but has since registered as "b""#, a.address);
    assert_eq!(api(&server, "status")["warnings"], json!([warning]));
    assert_eq!(metric(&server, "broker_name_clashes"), 1.0);
    let _back = server.join(&Broker { address: "moved.invalid:10911".into(), ..a });
    assert_eq!(api(&server, "status")["warnings"], json!([]));
}

#[test]
fn three_masters_and_two_pairs_are_clashes_too() {
    for ids in [&[0, 0, 0][..], &[0, 1, 0, 1]] {
        let server = TestServer::start(&[HTTP, ("waitSecondsForService", "0")]);
        let twins = ids.iter().zip(0..).map(|(&id, host)| Broker {
            id,
            address: format!("{host}.invalid:1"),
            ..Broker::master("a", ["t"])
        });
        let mut twins = Vec::from_iter(twins.map(|twin| (server.join(&twin), twin)));
        twins.iter_mut().for_each(|(client, twin)| drop(client.call(twin.registration())));
        eventually("it warns", || {
            api(&server, "status")["warnings"][0].to_string().contains("both claim id 0")
        });
    }
}

#[test]
fn a_group_without_a_master_and_a_lost_one_are_warnings_until_they_are_back() {
    let (server, a) =
        (TestServer::start(&[HTTP, ("waitSecondsForService", "0")]), Broker::master("a", ["t"]));
    let warns =
        |warnings| eventually("the warnings follow", || api(&server, "status")["warnings"] == warnings);
    warns(json!(["no broker is registered"]));
    let (master, slave) = (server.join(&a), server.join(&a.slave(1)));
    drop(master);
    warns(json!([r#""a" has no master"#]));
    assert_eq!(metric(&server, "broker_groups_without_master"), 1.0);
    drop(slave);
    warns(json!([
        r#""a" has been down since its last broker "a-1.invalid:10911" left: its connection closed"#
    ]));
    assert_eq!(metric(&server, "broker_groups_lost"), 1.0);
    let _back = server.join(&a);
    warns(json!([r#""a" has lost its broker "a-1.invalid:10911": its connection closed"#]));
    let _slave = server.join(&a.slave(1));
    warns(json!([]));
}

#[test]
fn a_server_that_takes_no_more_connections_warns() {
    let server = TestServer::start(&[HTTP, ("waitSecondsForService", "0"), ("maxConnections", "2")]);
    let _broker = server.join(&Broker::master("a", ["t"]));
    assert_eq!(api(&server, "status")["warnings"], json!([]));
    let _last = server.join(&Broker::master("b", ["t"]));
    assert!(api(&server, "status")["warnings"][0].to_string().contains("maxConnections"));
}

#[test]
fn a_crashed_replica_is_a_problem_until_it_is_replaced_and_a_stopped_one_is_none() {
    let (server, a) =
        (TestServer::start(&[HTTP, ("waitSecondsForService", "0")]), Broker::master("a", ["t"]));
    let lost = || metric(&server, r#"problems{kind="replica_lost"}"#);
    let (master, crashing, mut stopping) =
        (server.join(&a), server.join(&a.slave(1)), server.join(&a.slave(2)));
    let awaits_departure = |address: &str, is_fault: bool| {
        let latest = || api(&server, "changes")["changes"][0].take();
        eventually("it has left", || latest()["kind"] == "left" && latest().to_string().contains(address));
        assert_eq!(latest()["isFault"], is_fault);
    };
    stopping.call(a.slave(2).request(104)).assert_success();
    awaits_departure("a-2", false);
    assert_eq!(lost(), 0.0);
    drop(crashing);
    awaits_departure("a-1", true);
    assert_eq!(lost(), 1.0);
    let successor = Broker { address: "successor.invalid:1".into(), ..a.slave(1) };
    let mut connection = server.join(&successor);
    assert_eq!(lost(), 0.0);

    // A fail-over leaves the group one short, until the old master returns as a slave.
    drop(master);
    awaits_departure("a-0", true);
    assert_eq!(api(&server, "status")["warnings"], json!([r#""a" has no master"#]));
    connection.call(Broker { id: 0, ..successor }.registration()).assert_success();
    assert_eq!(lost(), 1.0);
    let _back = server.join(&Broker { address: "moved.invalid:1".into(), ..a.slave(1) });
    assert_eq!(api(&server, "status")["problems"], json!([]));
}

#[test]
fn the_api_says_of_a_topic_what_the_route_command_says() {
    let server = TestServer::start(&[HTTP, ("waitSecondsForService", "0")]);
    let (a, b) = (Broker::master("a", ["orders", "refunds"]), Broker::master("b", ["logs"]));
    let says = |topic: &str, can_send: bool, words: &[&str]| {
        let (home, diagnosis) = (Home::new(), api(&server, &format!("diagnosis?topic={topic}")));
        run(home.command(WAYPOST).args(["route", topic, "-n", &server.address().to_string()]));
        let (printed, notes) = (home.read("stderr"), diagnosis["notes"].as_array().unwrap());
        assert_eq!((&diagnosis["canSend"], notes.len()), (&json!(can_send), words.len()), "{diagnosis}");
        for (note, words) in notes.iter().map(|note| note["message"].as_str().unwrap()).zip(words) {
            assert!(note.contains(words) && printed.contains(note), "{diagnosis}\n{printed}");
        }
        diagnosis
    };
    let (master, _slave, only) = (server.join(&a), server.join(&a.slave(1)), server.join(&b));
    assert_eq!(says("orders", true, &[])["route"]["queueDatas"][0]["brokerName"], "a");
    assert_eq!(says("ordres", false, &[r#"did you mean "orders"?"#])["nearNames"], json!(["orders"]));
    server.connect().call(Request::new(216).field("topic", "refunds")).assert_success();
    says("refunds", false, &[r#"deleted the topic "refunds""#]);

    drop((master, only));
    eventually("both are gone", || api(&server, "status")["problems"].as_array().unwrap().len() == 2);
    says("orders", false, &[r#"nobody can send to it: "a" has no master"#]);
    assert!(says("logs", false, &[r#""b" served it, until its last broker"#])["route"].is_null());
    says("payments", false, &["create it with mqadmin", r#"on a group that is missing: "b""#]);
}

use serde_json::json;

use crate::common::*;
use crate::process::{Home, WAYPOST, run};
use crate::web::{HTTP, api, metric};

#[test]
fn a_flood_of_misspelt_look_ups_leaves_a_trace_after_its_connection_has_closed() {
    let server = TestServer::start(&[HTTP]);
    let (mut flood, mut go) =
        (connect_from([127, 0, 0, 2], server.address()), connect_from([127, 0, 0, 3], server.address()));
    flood.send_bytes(&Request::route("ordres").frame().repeat(600));
    (0..600).for_each(|_| drop(flood.receive()));
    drop(flood);
    for topic in ["orders", "\u{1b}[2J\n<b>"] {
        let mut request = Request::route(topic).with("version", 317);
        request.header["language"] = "GO".into();
        go.call(request);
    }
    let _broker = server.join(&Broker::master("a", ["orders"]));

    eventually("the close is seen", || api(&server, "clients")["addresses"][0]["connections"] == 0);
    let report = api(&server, "clients");
    let (busiest, missing) = (&report["addresses"][0], report["missingTopics"].as_array().unwrap());
    assert_eq!(
        (&busiest["address"], &busiest["software"]),
        (&json!("127.0.0.2"), &json!([{"language": "JAVA", "version": "5.5.1"}]))
    );
    assert!(busiest["lookupsPerSecond"].as_f64().unwrap() > 1.0);
    assert_eq!(
        (missing.len(), &missing[0]),
        (2, &json!({"topic": "ordres", "count": 600, "lastCaller": "127.0.0.2", "mainCaller": "127.0.0.2"}))
    );
    assert_eq!(metric(&server, r#"client_connections{language="GO",version="4.5"}"#), 1.0);

    let home = Home::new();
    assert_eq!(run(home.command(WAYPOST).args(["clients", "-n", &server.address().to_string()])), 0);
    let output = home.read("stdout");
    assert!(output.contains("GO 4.5.2") && output.contains(r"\u{1b}[2J\n<b>"), "{output}");
    assert!(output.contains("WATCHES") && output.contains("waypost\n"), "{output}");
}

#[test]
fn the_reply_stays_bounded_however_many_addresses_and_names_there_are() {
    let server = TestServer::start(&[]);
    for number in 0..1500u16 {
        let [high, low] = number.to_be_bytes();
        connect_from([127, 1, high, low], server.address()).call(Request::route(&format!("{number:01000}")));
    }
    let report = server.connect().call(Request::new(22106)).json();
    assert_eq!(
        (&report["addressCount"], report["addresses"].as_array().unwrap().len()),
        (&json!(1501), 1000)
    );
    assert!(report["missingTopics"].to_string().len() < 20_000);
}

#[test]
fn a_flood_is_a_problem_that_names_its_host_whoever_asked_last_and_only_to_an_admin() {
    let server = TestServer::start(&[HTTP, ("waitSecondsForService", "0"), ("adminAllowList", "127.0.0.1")]);
    let (mut flood, _a) =
        (connect_from([127, 0, 0, 2], server.address()), server.join(&Broker::master("a", ["t"])));
    (0..2000).for_each(|_| drop(flood.call(Request::route("ordres"))));
    (0..1900).for_each(|_| drop(flood.call(Request::route("TBW102"))));
    server.connect().call(Request::route("ordres"));
    let missing = &api(&server, "clients")["missingTopics"][0];
    assert_eq!([&missing["mainCaller"], &missing["lastCaller"]], ["127.0.0.2", "127.0.0.1"]);

    let problems = api(&server, "status")["problems"].take();
    assert_eq!([&problems[0]["kind"], &problems[0]["subject"]], ["client_flooding", "127.0.0.2"]);
    let [full, told] =
        [&mut server.connect(), &mut flood].map(|client| client.call(Request::new(22110)).json().to_string());
    assert!(full.contains("127.0.0.2 asks about") && full.contains("ordres"), "{full}");
    assert!(told.contains("a client asks about") && !told.contains("127.0.0.2"), "{told}");

    let _b = server.join(&Broker::master("b", ["ordres"]));
    assert_eq!(metric(&server, r#"problems{kind="client_flooding"}"#), 0.0);
}

#[test]
fn the_polls_of_many_clients_behind_one_address_are_no_flood() {
    let server = TestServer::start(&[HTTP]);
    let mut clients = Vec::from_iter((0..200).map(|_| server.connect()));
    for _ in 0..3 {
        clients.iter_mut().for_each(|client| drop(client.call(Request::route("TBW102"))));
    }
    assert_eq!(metric(&server, r#"problems{kind="client_flooding"}"#), 0.0);
}

#[test]
fn a_host_that_is_being_slowed_is_a_problem() {
    let server =
        TestServer::start(&[HTTP, ("waitSecondsForService", "0"), ("maxLookupsPerSecondPerAddress", "2")]);
    let (mut hog, _a) =
        (connect_from([127, 0, 0, 2], server.address()), server.join(&Broker::master("a", ["t"])));
    hog.send_bytes(&Request::route("t").frame().repeat(100));
    let slowed = || metric(&server, r#"problems{kind="client_slowed"}"#);
    eventually("it shows", || slowed() == 1.0);
    let warning = "127.0.0.2 is being slowed to 2 look-ups a second (maxLookupsPerSecondPerAddress)";
    assert_eq!(api(&server, "status")["warnings"], json!([warning]));
    server.connect().call(Request::new(318).body("maxLookupsPerSecondPerAddress=")).assert_success();
    assert_eq!(slowed(), 0.0);
}

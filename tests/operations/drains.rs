use std::fs;

use crate::common::{Broker, Client, Request};
use crate::process::{Home, run};

const HOLD: &str = "-DholdWipedWritePerm=true";
const FILE: &str = "namesrv/kvConfig.drains.json";

/// Registers the broker, and gives the permission of its topic.
fn perm_after(broker: &Broker, client: &mut Client) -> i64 {
    client.call(broker.registration()).assert_success();
    client.call(Request::route(&broker.topics[0])).json()["queueDatas"][0]["perm"].as_i64().unwrap()
}

#[test]
fn a_held_drain_lasts_through_a_crash_until_write_permission_is_added() {
    let (home, a) = (Home::new(), Broker::master("a", ["old"]));
    let server = home.serve(home.waypost().arg(HOLD));
    let mut client = server.connect();
    assert_eq!(perm_after(&a, &mut client), 6);
    assert_eq!(client.call(a.request(205)).field("wipeTopicCount"), Some("2"));
    assert_eq!(perm_after(&Broker { data_version: 2, ..Broker::master("a", ["new"]) }, &mut client), 4);
    drop(server);
    let saved: serde_json::Value = serde_json::from_str(&home.read(FILE)).unwrap();
    assert_eq!([&saved["brokerNames"][0], &saved["changes"]["a"]["by"]], ["a", "127.0.0.1"]);

    let server = home.serve(home.waypost().arg(HOLD));
    let mut client = server.connect();
    assert_eq!(perm_after(&a, &mut client), 4);
    client.call(a.request(327)).assert_success();
    assert_eq!(perm_after(&a, &mut client), 6);
    drop(server);
    assert_eq!(perm_after(&a, &mut home.serve(home.waypost().arg(HOLD)).connect()), 6);
}

#[test]
fn a_group_can_be_drained_while_it_is_down() {
    let (home, a) = (Home::new(), Broker::master("a", ["t"]));
    let server = home.serve(home.waypost().arg(HOLD));
    assert_eq!(server.connect().call(a.request(205)).field("wipeTopicCount"), Some("0"));
    assert_eq!(perm_after(&a, &mut server.connect()), 4);
}

#[test]
fn without_the_setting_the_reversal_is_logged_and_no_file_is_written() {
    let (home, a) = (Home::new(), Broker::master("a", ["t"]));
    let server = home.serve(&mut home.waypost());
    let mut client = server.connect();
    perm_after(&a, &mut client);
    client.call(a.request(205));
    assert_eq!(perm_after(&Broker { data_version: 2, ..a }, &mut client), 6);
    server.stop();
    assert!(home.read("stderr").contains(r#"WARN a registration made the drained "a" writable again"#));
    assert!(!home.path(FILE).exists());
}

#[test]
fn a_drain_that_cannot_be_saved_is_refused() {
    let (home, a) = (Home::new(), Broker::master("a", ["t"]));
    let server = home.serve(home.waypost().arg(HOLD));
    fs::create_dir_all(home.path(FILE)).unwrap();
    server.connect().call(a.request(205)).assert_refused(1, "kvConfig.drains.json");
    assert_eq!(perm_after(&a, &mut server.connect()), 6);
}

#[test]
fn an_edited_file_is_read_but_a_damaged_or_newer_one_stops_the_start() {
    let home = Home::new();
    home.write(FILE, "\u{feff}{\"formatVersion\": 1,\r\n\"brokerNames\": [\"a\"]}\r\n");
    assert_eq!(
        perm_after(&Broker::master("a", ["t"]), &mut home.serve(home.waypost().arg(HOLD)).connect()),
        4
    );
    for (content, cause) in [("{\"formatVersion\": 1,", "EOF"), ("{\"formatVersion\": 2}", "formatVersion 2")]
    {
        home.write(FILE, content);
        assert_eq!(run(home.waypost().arg(HOLD)), 255);
        assert!(home.read("stderr").contains(FILE) && home.read("stderr").contains(cause));
        assert_eq!(home.read(FILE), content);
    }
}

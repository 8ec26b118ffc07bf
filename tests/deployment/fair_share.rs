//! `maxConnectionsPerAddress` and `maxLookupsPerSecondPerAddress`.

use crate::common::*;
use crate::process::Home;

const OTHER: [u8; 4] = [127, 0, 0, 2];

#[test]
fn an_address_has_so_many_connections_and_one_warning_names_it() {
    let home = Home::new();
    let server = home.serve(&mut home.waypost());
    let mut admin = server.connect();
    admin.call(Request::new(318).body("maxConnectionsPerAddress=2")).assert_success();
    let mut admitted = [(); 2].map(|()| connect_from(OTHER, server.address));
    (0..5).for_each(|_| connect_from(OTHER, server.address).assert_closed());
    admitted.iter_mut().for_each(|client| drop(client.call(Request::new(106)).assert_success()));
    server.connect().call(Request::new(318).body("maxConnectionsPerAddress=")).assert_success();
    connect_from(OTHER, server.address).call(Request::new(106)).assert_success();
    server.stop();
    assert_eq!(home.read("stderr").matches("closing new connections of 127.0.0.2").count(), 1);
}

#[test]
fn beyond_its_rate_an_address_waits_and_loses_nothing_while_its_broker_and_others_go_on() {
    let home = Home::new();
    let server =
        home.serve(home.waypost().args(["-DmaxLookupsPerSecondPerAddress=2", "-DframeTimeoutSeconds=1"]));
    let lookups = |count| {
        Vec::from_iter((0..count).flat_map(|opaque| Request::route("orders").with("opaque", opaque).frame()))
    };
    let (mut broker, mut hogs) =
        (connect_from(OTHER, server.address), [(); 2].map(|()| connect_from(OTHER, server.address)));
    let master = Broker::master("a", ["orders"]);
    broker.call(master.registration()).assert_success();
    hogs.iter_mut().for_each(|hog| hog.send_bytes(&lookups(1000)));
    home.await_log("slowing 127.0.0.2 down");

    broker.send_bytes(&lookups(1000));
    (0..1000).for_each(|_| drop(broker.receive().assert_success()));
    broker.call(master.request(904)).assert_success();
    let mut admin = server.connect();
    assert_eq!(admin.groups_of("orders"), ["a"]);
    (0..4).for_each(|opaque| assert_eq!(hogs[0].receive().opaque(), opaque));
    assert_eq!(admin.call(Request::new(22106)).json()["addresses"][0]["slowed"], true);

    admin.call(Request::new(318).body("maxLookupsPerSecondPerAddress=")).assert_success();
    for (hog, first) in hogs.iter_mut().zip([4, 0]) {
        (first..1000).for_each(|opaque| assert_eq!(hog.receive().assert_success().opaque(), opaque));
    }
    server.stop();
    assert_eq!(home.read("stderr").matches("slowing").count(), 1);
}

#[test]
fn a_first_registration_or_heartbeat_passes_the_slowed_look_ups_of_its_own_connection() {
    let home = Home::new();
    let server = home.serve(home.waypost().arg("-DmaxLookupsPerSecondPerAddress=1"));
    let master = Broker::master("a", 0..2000);
    for request in [master.registration(), master.request(904)] {
        let mut broker = connect_from(OTHER, server.address);
        (1..=100).for_each(|opaque| broker.send_bytes(&Request::route("0").with("opaque", opaque).frame()));
        home.await_log("slowing 127.0.0.2 down");
        broker.send_bytes(&request.with("opaque", 0).frame());
        // At the rate, these would take longer than the client waits.
        let replies = Vec::from_iter((0..=100).map(|_| broker.receive().opaque()));
        assert!(replies.iter().filter(|&&opaque| opaque != 0).copied().eq(1..=100), "{replies:?}");
    }
}

#[test]
fn slowed_look_ups_keep_their_order_whatever_their_size_and_crowd_out_no_broker() {
    let home = Home::new();
    let settings = ["-DmaxLookupsPerSecondPerAddress=20", "-DmaxBufferedBytes=16000000"];
    let server = home.serve(home.waypost().args(settings));
    let (mut broker, mut hog) = (server.connect(), connect_from(OTHER, server.address));
    let registration = Broker::master("a", ["orders"]).registration().frame();
    broker.send_bytes(&registration[..100]);
    for opaque in 0..50 {
        let lookup = Request::route("orders").with("opaque", opaque);
        hog.send(match opaque {
            25..45 => lookup.body(vec![0; 1 << 20]),
            45.. => lookup.field("padding", "p".repeat(90_000)),
            _ => lookup,
        });
    }
    (0..50).for_each(|opaque| assert_eq!(hog.receive().opaque(), opaque));
    broker.send_bytes(&registration[100..]);
    broker.receive().assert_success();
}

use crate::common::*;

#[test]
fn every_broker_of_a_closed_connection_goes() {
    with_each_worker_count(&[], |server| {
        let _bystander = server.join(&Broker::master("z", ["orders"]));
        let first = Broker::master("a", ["orders"]);
        let mut container = server.join(&first);
        container.call(Broker::master("b", ["orders"]).registration()).assert_success();
        let same_address = Broker { address: first.address, ..Broker::master("c", ["orders"]) };
        container.call(same_address.registration()).assert_success();

        let mut client = server.connect();
        assert_eq!(client.groups_of("orders"), ["a", "b", "c", "z"]);
        drop(container);
        eventually("only the bystander is left", || client.groups_of("orders") == ["z"]);
    });
}

#[test]
fn an_old_connection_never_removes_a_broker_that_has_moved_on() {
    with_each_worker_count(&[], |server| {
        let small = Broker::master("a", ["orders"]);
        let slow = Broker::master("a", (0..5000).map(|number| format!("topic-{number}"))).registration();
        let mut client = server.connect();
        for _ in 0..5 {
            // The old connection closes with a long registration in flight. Its marker shows when the close applies.
            let mut old = server.join(&Broker::master("marker", ["other"]));
            old.send(slow.clone().oneway());
            drop(old);
            let _new = server.join(&small);
            eventually("the old close applies", || client.groups_of("marker").is_empty());
            assert_eq!(client.groups_of("orders"), ["a"]);
        }
    });
}

#[test]
fn the_writes_of_a_connection_apply_in_order_and_its_close_last() {
    with_each_worker_count(&[], |server| {
        let master = Broker::master("a", (0..2000).map(|number| format!("topic-{number}")));
        let _slave = server.join(&Broker::master("a", ["orders"]).slave(1));
        let mut connection = server.connect();
        let requests = [
            master.registration(),
            Request::new(216).field("topic", "topic-1"),
            Request::put_kv("a", "b", "c"),
        ];
        connection.send_bytes(&requests.map(|request| request.oneway().frame()).concat());
        drop(connection);

        let mut client = server.connect();
        eventually("the last write applies", || client.call(Request::get_kv("a", "b")).code() == 0);
        eventually("the master is gone", || {
            client.call(Request::route("topic-0")).json()["brokerDatas"][0]["brokerAddrs"].get("0").is_none()
        });
        assert!(client.groups_of("topic-1").is_empty());
    });
}

#[test]
fn a_silent_broker_expires_and_only_the_last_one_takes_the_connection_along() {
    with_each_worker_count(&[("scanNotActiveBrokerInterval", "10")], |server| {
        let (healthy, silent) = (Broker::master("a", ["orders"]), Broker::master("b", ["orders"]));
        let mut container = server.join(&healthy);
        container.call(silent.registration().field("heartbeatTimeoutMillis", 20)).assert_success();
        eventually("the silent one expires", || container.groups_of("orders") == ["a"]);

        container.call(healthy.registration().field("heartbeatTimeoutMillis", 500)).assert_success();
        container.assert_closed();
        assert!(server.connect().groups_of("orders").is_empty());
    });
}

#[test]
fn an_idle_connection_is_closed_and_its_broker_removed() {
    let server = TestServer::start(&[("serverChannelMaxIdleTimeSeconds", "2")]);
    server.join(&Broker::master("a", ["orders"])).assert_closed();
    let mut client = server.connect();
    eventually("the route is gone", || client.groups_of("orders").is_empty());
}

#[test]
fn an_unchanged_registration_brings_a_deleted_topic_back() {
    with_each_worker_count(&[], |server| {
        let broker = Broker::master("a", ["orders"]);
        let mut client = server.join(&broker);
        client.call(broker.registration()).assert_success();
        client.call(Request::new(216).field("topic", "orders")).assert_success();
        assert!(client.groups_of("orders").is_empty());
        client.call(broker.registration()).assert_success();
        assert_eq!(client.groups_of("orders"), ["a"]);
    });
}

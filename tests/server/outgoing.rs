use std::net::TcpListener;

use serde_json::json;

use crate::common::*;

#[test]
fn a_slave_hears_when_its_master_leaves_and_returns() {
    let server = TestServer::start(&[("notifyMinBrokerIdChanged", "true"), ("brokerSilenceMillis", "0")]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let master = Broker { address: "127.0.0.1:10911".into(), ..Broker::master("a", ["orders"]) };
    let slave = Broker { address: listener.local_addr().unwrap().to_string(), ..master.slave(2) };
    let mut brokers = server.join(&master);
    brokers.call(slave.registration().field("enableActingMaster", true)).assert_success();

    brokers.call(master.request(104)).assert_success();
    let mut notices = Client::accept(&listener);
    let left = notices.receive().header;
    assert_eq!((&left["code"], &left["flag"]), (&json!(905), &json!(2)));
    assert_eq!(
        left["extFields"],
        json!({"minBrokerId": "2", "minBrokerAddr": slave.address, "offlineBrokerAddr": master.address})
    );

    brokers.call(master.registration()).assert_success();
    let returned = notices.receive().header;
    assert_eq!(
        returned["extFields"],
        json!({"minBrokerId": "0", "minBrokerAddr": master.address, "haBrokerAddr": "127.0.0.1:10912"})
    );
}

#[test]
fn a_test_cluster_asks_production_for_the_topics_that_it_lacks() {
    let production = TestServer::start(&[]);
    let _real = production.join(&Broker::master("real", ["orders", "payments"]));
    let test = TestServer::start(&[
        ("clusterTest", "true"),
        ("rocketmq.namesrv.addr", &production.address().to_string()),
    ]);
    let mut client = test.join(&Broker::master("test", ["orders"]));

    assert_eq!(client.groups_of("orders"), ["test"]);
    assert_eq!(client.groups_of("payments"), ["real"]);
    client.call(Request::route("unknown")).assert_refused(17, "topic: unknown");
}

//! Against the real server, in this process.

use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tokio::time::timeout;

use super::mock::Mock;
use super::{PATIENCE, until};
use crate::client::{Client, ClientConfig, Error, Message, Producer, RouteWatch};
use crate::config::Config;
use crate::net::remoting::{Remoting, Request};
use crate::server::Server;

/// Shorter than the longest hold, so that nothing but the watch brings a change in time.
const BEFORE_A_POLL: Duration = Duration::from_secs(20);

fn config(home: &TempDir, settings: &[(&str, &str)]) -> Config {
    let mut config = Config::default();
    for (key, file) in [("kvConfigPath", "kv.json"), ("tls.config.file", "tls.properties")] {
        config.set(key, home.path().join(file).to_str().unwrap()).unwrap();
    }
    let basics = [("bindAddress", "127.0.0.1"), ("listenPort", "0"), ("workerThreads", "1")];
    basics.iter().chain(settings).for_each(|(key, value)| config.set(key, value).unwrap());
    config
}

fn start(settings: &[(&str, &str)]) -> (Server, String, TempDir) {
    let home = TempDir::new().unwrap();
    let server = Server::start(config(&home, settings)).unwrap();
    let address = server.local_addr().to_string();
    (server, address, home)
}

/// The broker has the topic `orders` until the result is dropped.
async fn register(server: &str, name: &str, broker: &Mock) -> Remoting {
    let table = json!({ "orders": { "topicName": "orders" }, name: { "topicName": name } });
    let request = Request::new(103)
        .field("clusterName", "main")
        .field("brokerName", name)
        .field("brokerId", 0)
        .field("brokerAddr", &broker.address)
        .body(json!({ "topicConfigSerializeWrapper": { "topicConfigTable": table } }).to_string());
    let connection = Remoting::default();
    connection.call(server, request, PATIENCE).await.unwrap().success().unwrap();
    connection
}

async fn next_groups(watch: &mut RouteWatch) -> Vec<String> {
    let route = timeout(BEFORE_A_POLL, watch.next()).await.unwrap().unwrap();
    route.unwrap_or_default().broker_datas.into_iter().map(|group| group.broker_name).collect()
}

#[tokio::test]
async fn a_producer_leaves_a_dead_broker_without_waiting_for_a_poll() {
    // So a close is a death, although the mock still answers.
    let (_server, address, _home) = start(&[("brokerSilenceMillis", "0")]);
    let (a, b) = (Mock::broker().await, Mock::broker().await);
    let (a_lives, _b_lives) = (register(&address, "a", &a).await, register(&address, "b", &b).await);
    let client = Client::start(ClientConfig::default().name_servers(address)).await.unwrap();
    let (producer, message) = (Producer::start(&client, "g").unwrap(), Message::new("orders", "x"));
    producer.send(&message).await.unwrap();
    drop(a_lives);
    let forgotten =
        until("the broker is forgotten", || !client.routes.brokers(|_| true).contains(&a.address));
    timeout(BEFORE_A_POLL, forgotten).await.unwrap();
    for _ in 0..32 {
        assert_eq!(producer.send(&message).await.unwrap().broker_name, "b");
    }
}

#[tokio::test]
async fn a_watch_moves_to_the_next_server() {
    let broker = Mock::broker().await;
    let mut servers = vec![start(&[]), start(&[])];
    let _lives = (register(&servers[0].1, "0", &broker).await, register(&servers[1].1, "1", &broker).await);
    let list = format!("{};{}", servers[0].1, servers[1].1);
    let mut watch = Client::start(ClientConfig::default().name_servers(list)).await.unwrap().watch("orders");
    let chosen: usize = next_groups(&mut watch).await[0].parse().unwrap();
    assert!(timeout(Duration::from_millis(50), watch.next()).await.is_err(), "nothing has changed");
    drop(servers.remove(chosen));
    assert_eq!(next_groups(&mut watch).await, [(1 - chosen).to_string()]);
}

#[tokio::test]
async fn a_server_that_parks_nothing_is_polled() {
    let broker = Mock::broker().await;
    let (_server, address, _home) = start(&[("maxRouteWatches", "0")]);
    let config = ClientConfig::default().name_servers(&address).poll_interval(super::BRISK);
    let mut watch = Client::start(config).await.unwrap().watch("orders");
    assert!(next_groups(&mut watch).await.is_empty());
    let (groups, _lives) = tokio::join!(next_groups(&mut watch), async {
        tokio::time::sleep(5 * super::BRISK).await;
        register(&address, "a", &broker).await
    });
    assert_eq!(groups, ["a"]);
}

#[tokio::test]
async fn tls_reaches_a_server_that_enforces_it() {
    let (_server, address, home) = start(&[("tls.server.mode", "enforcing")]);
    let topics = async |tls| {
        let properties = config(&home, &[("tls.enable", tls)]);
        Client::start(ClientConfig::default().name_servers(&address).properties(properties))
            .await?
            .topics()
            .await
    };
    assert!(topics("true").await.unwrap().is_empty());
    assert!(matches!(topics("false").await, Err(Error::NoNameServer(_))));
}

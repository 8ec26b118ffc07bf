mod discovery;
mod instance;
mod mock;
mod producer;
mod queues;
mod remoting;
mod waypost;

use std::time::Duration;

use serde_json::{Value, json};

use self::mock::{Mock, Reply};
use super::{Client, ClientConfig};

/// For what must happen, however loaded the machine is.
const PATIENCE: Duration = Duration::from_secs(30);
const BRISK: Duration = Duration::from_millis(20);

async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}

/// A route in which each group has a master at its address, and `queues` queues.
fn route(queues: i32, groups: &[(&str, &str)]) -> Value {
    let brokers =
        groups.iter().map(|(name, address)| json!({ "brokerName": name, "brokerAddrs": { "0": address } }));
    let queues = groups.iter().map(
        |(name, _)| json!({ "brokerName": name, "perm": 6, "readQueueNums": queues, "writeQueueNums": queues }),
    );
    json!({ "brokerDatas": Vec::from_iter(brokers), "queueDatas": Vec::from_iter(queues) })
}

/// Answers as the Java NameServer does, which has no route watch.
fn java_routes(topics: Value) -> impl Fn(&mock::Seen) -> Reply + Send + 'static {
    move |seen| match seen.code {
        105 => topics.get(seen.field("topic")).map_or(Reply::code(17), |route| Reply::code(0).body(route)),
        _ => Reply::code(3),
    }
}

async fn client_of(name_server: &Mock) -> Client {
    let config = ClientConfig::default().name_servers(&name_server.address).poll_interval(BRISK);
    Client::start(config).await.unwrap()
}

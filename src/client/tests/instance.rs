//! What producers share: the routes, and the brokers' knowledge of them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::mock::{Dead, Mock, Reply, Seen};
use super::{BRISK, client_of, java_routes, route, until};
use crate::client::{Client, ClientConfig, Error, Message, Producer};

const WATCH: i32 = 22105;
const WATCH_MANY: i32 = 22111;

async fn send(producer: &Producer) -> (String, i32) {
    let receipt = producer.send(&Message::new("orders", "x")).await.unwrap();
    (receipt.broker_name, receipt.queue_id)
}

fn orders_on(name: &str, broker: &Mock) -> Value {
    json!({ "orders": route(1, &[(name, &broker.address)]) })
}

fn last_heartbeat(broker: &Mock) -> Value {
    broker.seen(34).pop().map_or(Value::Null, |seen| serde_json::from_slice(&seen.body).unwrap())
}

#[tokio::test]
async fn a_group_has_a_legal_name_and_one_producer() {
    let dead = Dead::new();
    let client =
        Client::start(ClientConfig::default().name_servers(&dead.address).unit_name("u1")).await.unwrap();
    assert!(client.id().contains(&format!("@{}#", std::process::id())) && client.id().ends_with("@u1"));
    for group in ["", "two words", "结账", "DEFAULT_PRODUCER", &"g".repeat(121)] {
        assert!(matches!(Producer::start(&client, group), Err(Error::InvalidGroup(_))), "{group}");
    }
    let first = Producer::start(&client, "a%|_-9").unwrap();
    assert!(matches!(Producer::start(&client.clone(), "a%|_-9"), Err(Error::GroupInUse(_))));
    drop(first);
    Producer::start(&client, "a%|_-9").unwrap();
}

#[tokio::test]
async fn masters_get_heartbeats_and_all_members_a_farewell() {
    let (master, slave) = (Mock::broker().await, Mock::broker().await);
    let mut topics = orders_on("a", &master);
    topics["orders"]["brokerDatas"][0]["brokerAddrs"]["1"] = json!(slave.address);
    let name_server = Mock::start(java_routes(topics)).await;
    let client = client_of(&name_server).await;
    let [one, two] = ["one", "two"].map(|group| Producer::start(&client, group).unwrap());
    send(&one).await;
    send(&two).await;
    let producers = json!([{ "groupName": "one" }, { "groupName": "two" }]);
    let expected = json!({ "clientID": client.id(), "consumerDataSet": [], "producerDataSet": producers });
    until("the master knows both", || last_heartbeat(&master) == expected).await;
    one.shutdown().await;
    for broker in [&master, &slave] {
        let farewell = &broker.seen(35)[0];
        assert_eq!((farewell.field("clientID"), farewell.field("producerGroup")), (client.id(), "one"));
    }
    assert!(slave.seen(34).is_empty());
    assert!(master.seen(310).iter().all(|seen| seen.connection == 0));
    drop((two, client));
    until("all is closed", || {
        [&master, &slave, &name_server].iter().all(|peer| peer.closed_connections() == 1)
    })
    .await;
}

#[tokio::test]
async fn polling_follows_the_route_and_forgets_brokers_that_left() {
    let (a, b) = (Mock::broker().await, Mock::broker().await);
    let name_server = Mock::start(java_routes(orders_on("a", &a))).await;
    let config = ClientConfig::default().name_servers(&name_server.address);
    let client = Client::start(config.poll_interval(BRISK).heartbeat_interval(BRISK)).await.unwrap();
    let producer = Producer::start(&client, "g").unwrap();
    assert_eq!(send(&producer).await.0, "a");
    a.more(2, 34).await;
    name_server.answer(java_routes(orders_on("b", &b)));
    b.more(1, 34).await;
    assert_eq!(send(&producer).await.0, "b");
    let heartbeats = a.seen(34).len();
    b.more(3, 34).await;
    assert_eq!(a.seen(34).len(), heartbeats);
    assert_eq!(name_server.seen(WATCH_MANY).len(), 1, "one refusal is enough");
}

#[tokio::test]
async fn a_cached_route_outlives_every_kind_of_error() {
    let broker = Mock::broker().await;
    let name_server = Mock::start(java_routes(orders_on("a", &broker))).await;
    let producer = Producer::start(&client_of(&name_server).await, "g").unwrap();
    send(&producer).await;
    name_server.more(1, 105).await;
    let failures: [fn() -> Reply; 4] =
        [|| Reply::code(17), || Reply::code(1), || Reply::code(0), Reply::close];
    for failure in failures {
        name_server.answer(move |_| failure());
        name_server.more(2, 105).await;
        assert_eq!(send(&producer).await.0, "a");
    }
    assert!(name_server.seen(105).iter().all(|seen| seen.field("topic") == "orders"));
}

#[tokio::test]
async fn a_new_topic_borrows_the_template_until_it_has_a_route() {
    let broker = Mock::broker().await;
    let template = |name| json!({ "TBW102": route(8, &[(name, &broker.address)]) });
    let name_server = Mock::start(java_routes(template("a"))).await;
    let producer = Producer::start(&client_of(&name_server).await, "g").unwrap();
    let mut queue_ids = BTreeSet::new();
    for _ in 0..8 {
        queue_ids.insert(send(&producer).await.1);
    }
    assert_eq!(Vec::from_iter(queue_ids), [0, 1, 2, 3]);
    for (topics, name) in [(template("b"), "b"), (orders_on("c", &broker), "c")] {
        name_server.answer(java_routes(topics));
        name_server.more(3, 105).await;
        assert_eq!(send(&producer).await.0, name);
    }
}

#[tokio::test]
async fn a_watch_that_is_answered_early_does_not_spin() {
    let name_server = Mock::start(|_| Reply::code(17).field("routeDigest", "same")).await;
    let mut watch = client_of(&name_server).await.watch("orders");
    let start = tokio::time::Instant::now();
    assert_eq!(watch.next().await.unwrap(), None);
    tokio::select! {
        change = watch.next() => panic!("{change:?}"),
        () = name_server.more(4, WATCH) => assert!(start.elapsed() >= 3 * BRISK),
    }
    let seen = name_server.seen(WATCH).pop().unwrap();
    assert_eq!((seen.field("routeDigest"), seen.field("holdMillis")), ("same", "20"));
}

#[tokio::test]
async fn one_watch_has_all_topics_and_only_those_that_changed_are_looked_up() {
    let (a, b) = (Mock::broker().await, Mock::broker().await);
    let server = |address: String, watch: fn(&[u8]) -> Reply| {
        move |seen: &Seen| match seen.code {
            WATCH_MANY => watch(&seen.body),
            _ => Reply::code(0).body(route(1, &[("a", &address)])),
        }
    };
    let name_server = Mock::start(server(a.address.clone(), |_| Reply::silence())).await;
    let client = Client::start(ClientConfig::default().name_servers(&name_server.address)).await.unwrap();
    for number in 0..1000 {
        client.routes.for_sending(&format!("t{number}")).await.unwrap();
    }
    let watched = || {
        name_server.seen(WATCH_MANY).pop().map_or(0, |seen| seen.body.split(|&byte| byte == b' ').count() - 1)
    };
    until("all are watched", || watched() == 1000).await;

    name_server.answer(server(b.address.clone(), |_| Reply::code(0).body("1 t7\n")));
    client.routes.for_sending("last").await.unwrap();
    until("the change is taken", || name_server.seen(105).len() > 1001).await;
    name_server.more(2, WATCH_MANY).await;
    let again = Vec::from_iter(
        name_server.seen(105).split_off(1001).into_iter().map(|seen| seen.fields["topic"].clone()),
    );
    assert_eq!(again, ["t7"]);
}

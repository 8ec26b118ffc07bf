//! The watch of many topics.

use std::collections::BTreeMap;

use crate::common::{Broker, Client, Reply, Request, TestServer, eventually, with_each_worker_count};

type Digests = BTreeMap<String, String>;

fn watch(digests: &Digests) -> Request {
    let body: String = digests.iter().map(|(topic, digest)| format!("{digest} {topic}\n")).collect();
    Request::new(22111).field("holdMillis", 60_000).with("opaque", 7).body(body)
}

fn unknown(topics: impl IntoIterator<Item: ToString>) -> Digests {
    topics.into_iter().map(|topic| (topic.to_string(), "-".to_owned())).collect()
}

fn news(reply: Reply) -> Digests {
    let body = String::from_utf8(reply.assert_success().body).unwrap();
    let lines = body.lines().map(|line| line.split_once(' ').unwrap());
    lines.map(|(digest, topic)| (topic.to_owned(), digest.to_owned())).collect()
}

/// Gives the topics that the watch then names.
fn changed_by<T>(client: &mut Client, digests: &mut Digests, change: impl FnOnce() -> T) -> (Vec<String>, T) {
    client.send(watch(digests));
    assert_eq!(client.call(Request::route("any").with("opaque", 8)).opaque(), 8);
    let outcome = change();
    let changed = news(client.receive());
    digests.extend(changed.clone());
    (changed.into_keys().collect(), outcome)
}

#[test]
fn one_watch_has_a_thousand_topics_and_names_those_that_changed() {
    with_each_worker_count(&[("maxRouteWatches", "1")], |server| {
        let topics = Vec::from_iter((0..1000).map(|number| format!("t{number}")));
        let (_a, mut client) = (server.join(&Broker::master("a", &topics[1..])), server.connect());
        let mut digests = news(client.call(watch(&unknown(&topics))));
        assert_eq!((digests.len(), &*digests["t0"]), (1000, "0000000000000000"));
        let single = client.call(Request::new(22105).field("topic", "t1"));
        assert_eq!(single.field("routeDigest"), Some(&*digests["t1"]));

        let (changed, b) =
            changed_by(&mut client, &mut digests, || server.join(&Broker::master("b", ["t0", "t5"])));
        assert_eq!(changed, ["t0", "t5"]);
        assert_eq!(changed_by(&mut client, &mut digests, || drop(b)).0, ["t0", "t5"]);
        let drain = || server.connect().call(Request::new(205).field("brokerName", "a"));
        assert_eq!(changed_by(&mut client, &mut digests, drain).0.len(), 999);
        assert!(news(client.call(watch(&digests).field("holdMillis", 1))).is_empty());
    });
}

#[test]
fn a_watch_replaces_the_one_before_and_its_owner_is_named() {
    let server = TestServer::start(&[]);
    let mut client = server.connect();
    let mut first = watch(&unknown(["orders"]));
    first.header["remark"] = "waypost-agent".into();
    let mut digests = news(client.call(first));
    client.send(watch(&digests).with("opaque", 1));
    digests.extend(unknown(["mail"]).into_keys().map(|topic| (topic, "0".to_owned())));
    client.send(watch(&digests).with("opaque", 2));
    assert_eq!(client.receive().assert_success().opaque(), 1);

    let report = server.connect().call(Request::new(22106)).json();
    assert_eq!(report["addresses"][0]["watches"], 1);
    assert!(report.to_string().contains(r#""language":"waypost-agent""#), "{report}");
    let _a = server.join(&Broker::master("a", ["mail"]));
    assert_eq!(Vec::from_iter(news(client.receive()).into_keys()), ["mail"]);
}

#[test]
fn a_watch_of_many_that_cannot_be_kept_says_why() {
    let server = TestServer::start(&[("maxRouteWatches", "1")]);
    let (mut client, mut other) = (server.connect(), server.connect());
    client.call(Request::new(22111)).assert_refused(1, "no topic");
    client.call(Request::new(22111).body("- orders\nmail\n")).assert_refused(1, "line 2");
    client.call(watch(&unknown(0..32_769))).assert_refused(1, "at most 32768 topics");
    let digests = news(client.call(watch(&unknown(["x".repeat(100_000), String::new()]))));
    assert_eq!(digests.len(), 2);

    other.send(watch(&digests));
    other.call(Request::route("any"));
    client.call(watch(&digests)).assert_refused(215, "maxRouteWatches");
    drop(other);
    eventually("there is room", || client.call(watch(&unknown(["orders"]))).code() == 0);
}

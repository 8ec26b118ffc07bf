use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::mock::{Dead, Mock, Reply};
use super::{PATIENCE, client_of, java_routes, route};
use crate::client::{Error, Message, Producer, SendStatus};

/// A producer for the topic `orders`, which has two queues on each group.
async fn producer(groups: &[(&str, &str)]) -> (Producer, Mock) {
    let name_server = Mock::start(java_routes(json!({ "orders": route(2, groups) }))).await;
    let mut producer = Producer::start(&client_of(&name_server).await, "checkout").unwrap();
    producer.set_send_timeout(PATIENCE);
    (producer, name_server)
}

fn order() -> Message {
    Message::new("orders", "two teas")
}

#[tokio::test]
async fn a_message_reaches_the_broker_whole() {
    let broker = Mock::broker().await;
    let (producer, _name_server) = producer(&[("a", &broker.address)]).await;
    let receipt =
        producer.send(&order().tag("paid").key("k1").key("k2").property("城市", "杭州")).await.unwrap();
    let (seen, id) = (&broker.seen(310)[0], &receipt.message_id);
    assert_eq!(seen.body, b"two teas");
    assert_eq!(
        ["a", "b", "c", "d", "f", "n"].map(|name| seen.field(name)),
        ["checkout", "orders", "TBW102", "4", "0", "a"]
    );
    let properties = seen.field("i").replace('\u{1}', "=").replace('\u{2}', ";");
    assert_eq!(properties, format!("UNIQ_KEY={id};WAIT=true;TAGS=paid;KEYS=k1 k2;城市=杭州;"));
    assert!(id.len() == 32 && id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'A'..=b'F')), "{id}");
    assert_eq!((&*receipt.broker_name, &*receipt.offset_message_id, receipt.queue_offset), ("a", "7F00", 41));
    assert_ne!(producer.send(&order()).await.unwrap().message_id, *id);
}

#[tokio::test]
async fn queues_take_turns_unless_a_key_picks_one() {
    let (a, b) = (Mock::broker().await, Mock::broker().await);
    let (producer, _name_server) = producer(&[("b", &b.address), ("a", &a.address)]).await;
    let (mut in_turn, mut by_key) = (BTreeSet::new(), BTreeSet::new());
    for _ in 0..4 {
        for (used, message) in [(&mut in_turn, order()), (&mut by_key, order().sharding_key("hello"))] {
            let receipt = producer.send(&message).await.unwrap();
            used.insert(format!("{}{}", receipt.broker_name, receipt.queue_id));
        }
    }
    assert_eq!(Vec::from_iter(in_turn), ["a0", "a1", "b0", "b1"]);
    assert_eq!(Vec::from_iter(by_key), ["b0"]);
}

#[tokio::test]
async fn a_failed_send_moves_on_with_the_same_id() {
    let (dead, busy, good) = (Dead::new(), Mock::start(|_| Reply::code(2)).await, Mock::broker().await);
    let (producer, _name_server) =
        producer(&[("a", &dead.address), ("b", &busy.address), ("c", &good.address)]).await;
    for _ in 0..6 {
        assert_eq!(producer.send(&order()).await.unwrap().broker_name, "c");
    }
    let properties =
        |broker: &Mock| BTreeSet::from_iter(broker.seen(310).iter().map(|seen| seen.field("i").to_owned()));
    assert!(properties(&busy).len() >= 2 && properties(&busy).is_subset(&properties(&good)));
}

#[tokio::test]
async fn a_hanging_broker_leaves_time_for_another() {
    let (hanging, good) = (Mock::start(|_| Reply::silence()).await, Mock::broker().await);
    let (mut producer, _name_server) = producer(&[("a", &hanging.address), ("b", &good.address)]).await;
    producer.set_send_timeout(Duration::from_secs(6));
    while hanging.seen(310).is_empty() {
        assert_eq!(producer.send(&order()).await.unwrap().broker_name, "b");
    }
}

#[tokio::test]
async fn a_sharding_key_never_strays_to_another_queue() {
    let (a, b) = (Mock::broker().await, Mock::start(|_| Reply::code(14).remark("disk full")).await);
    let (producer, _name_server) = producer(&[("a", &a.address), ("b", &b.address)]).await;
    let error = producer.send(&order().sharding_key("hello")).await.unwrap_err();
    assert!(matches!(&error, Error::SendFailed(attempts) if attempts.len() == 3), "{error}");
    assert!(error.to_string().contains(r#"code 14: "disk full""#), "{error}");
    assert_eq!((a.seen(310).len(), b.seen(310).len()), (0, 3));
}

#[tokio::test]
async fn results_and_final_refusals_are_not_retried() {
    let broker = Mock::broker().await;
    let (producer, _name_server) = producer(&[("a", &broker.address)]).await;
    use SendStatus::*;
    for (code, status) in
        [(0, Stored), (10, FlushDiskTimeout), (11, SlaveNotAvailable), (12, FlushSlaveTimeout)]
    {
        broker.answer(move |seen| Mock::stored(code, seen));
        assert_eq!(producer.send(&order()).await.unwrap().status, status);
    }
    broker.answer(|_| Reply::code(13));
    assert!(matches!(producer.send(&order()).await, Err(Error::Refused { code: 13, .. })));
    broker.answer(|_| Reply::code(0));
    assert!(matches!(producer.send(&order()).await, Err(Error::BadReply { .. })));
    assert_eq!(broker.seen(310).len(), 6);
}

#[tokio::test]
async fn a_message_that_cannot_arrive_intact_is_refused_with_its_cause() {
    let (producer, name_server) = producer(&[]).await;
    for (message, cause) in [
        (Message::new("my orders", "x"), "has ' ' in it"),
        (Message::new("", "x"), "needs 1 to 127 characters"),
        (Message::new("t".repeat(128), "x"), "has 128"),
        (Message::new("SCHEDULE_TOPIC_XXXX", "x"), "reserved"),
        (Message::new("orders", ""), "this one has 0"),
        (Message::new("orders", vec![0; (4 << 20) + 1]), "this one has 4194305"),
        (order().key("two words"), "has a space"),
        (order().tag(""), "\"TAGS\" is empty"),
        (order().tag("a\u{2}DELAY\u{1}3"), "U+0001"),
        (order().property("a\u{1}", "b"), "U+0001"),
        (order().property("UNIQ_KEY", "mine"), "reserved"),
        (order().property("long", "x".repeat(32767)), "at most 32767"),
    ] {
        let error = producer.send(&message).await.unwrap_err();
        assert!(matches!(&error, Error::InvalidMessage(text) if text.contains(cause)), "{error}");
    }
    assert!(name_server.seen(105).is_empty());
}

#[tokio::test]
async fn a_topic_without_a_route_or_a_queue_says_which() {
    let (producer, _name_server) = producer(&[]).await;
    assert!(matches!(producer.send(&order()).await, Err(Error::NoWritableQueue(topic)) if topic == "orders"));
    let typo = Message::new("odrers", "x");
    assert!(matches!(producer.send(&typo).await, Err(Error::UnknownTopic(topic)) if topic == "odrers"));
}

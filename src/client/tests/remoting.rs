use std::io::ErrorKind;
use std::time::Duration;

use super::mock::{Dead, Mock, Reply};
use super::{BRISK, PATIENCE, until};
use crate::net::remoting::{Credentials, Error, Remoting, Request, Response};
use crate::wire::{Head, HeaderForm};

async fn call(remoting: &Remoting, peer: &Mock, code: i32) -> Result<Response, Error> {
    remoting.call(&peer.address, Request::new(code), PATIENCE).await
}

fn connections(peer: &Mock, code: i32) -> Vec<usize> {
    peer.seen(code).iter().map(|seen| seen.connection).collect()
}

#[tokio::test]
async fn replies_find_their_calls_in_any_order_on_one_connection() {
    let peer = Mock::start(|seen| match seen.opaque {
        0 => Reply::silence(),
        _ => Reply::code(0).body("second").after(Reply::code(0).body("stray").encode(99)),
    })
    .await;
    let remoting = Remoting::default();
    let (first, ()) = tokio::join!(call(&remoting, &peer, 1), async {
        until("the first call arrives", || !peer.seen(1).is_empty()).await;
        assert_eq!(call(&remoting, &peer, 1).await.unwrap().body, "second");
        peer.answer(|_| Reply::code(0).after(Reply::code(0).body("first").encode(0)));
        call(&remoting, &peer, 1).await.unwrap();
    });
    assert_eq!(first.unwrap().body, "first");
    assert_eq!(connections(&peer, 1), [0, 0, 0]);
}

#[tokio::test]
async fn a_request_from_the_peer_is_not_taken_for_a_reply() {
    let peer = Mock::start(|seen| {
        let mut request = Vec::new();
        Head::request(40, seen.opaque, &[]).write(HeaderForm::Binary, 0, &mut request);
        Reply::code(22).after(request)
    })
    .await;
    assert_eq!(call(&Remoting::default(), &peer, 1).await.unwrap().code, 22);
}

#[tokio::test]
async fn oneway_requests_are_flagged_and_wait_for_nothing() {
    let peer = Mock::start(|_| Reply::silence()).await;
    let remoting = Remoting::default();
    remoting.send_oneway(&peer.address, Request::new(905).field("minBrokerId", 1), PATIENCE).await.unwrap();
    until("it arrives", || !peer.seen(905).is_empty()).await;
    let seen = &peer.seen(905)[0];
    assert_eq!((seen.oneway, seen.field("minBrokerId")), (true, "1"));
}

#[tokio::test]
async fn go_away_is_retried_once_on_a_new_connection() {
    let peer = Mock::start(|seen| Reply::code(if seen.connection == 0 { 1500 } else { 0 })).await;
    let remoting = Remoting::default();
    assert_eq!(call(&remoting, &peer, 1).await.unwrap().code, 0);
    peer.answer(|_| Reply::code(1500));
    assert_eq!(call(&remoting, &peer, 1).await.unwrap().code, 1500);
    assert_eq!(connections(&peer, 1), [0, 1, 1, 2]);
}

#[tokio::test]
async fn a_silent_connection_times_out_and_is_replaced() {
    let peer = Mock::start(|seen| if seen.code == 1 { Reply::code(0) } else { Reply::silence() }).await;
    let remoting = Remoting::default();
    call(&remoting, &peer, 1).await.unwrap();
    let error = remoting.call(&peer.address, Request::new(2), BRISK).await.unwrap_err();
    assert_eq!(error.to_string(), format!("{:?} did not answer within 20 ms", peer.address));
    call(&remoting, &peer, 1).await.unwrap();
    assert_eq!(connections(&peer, 1), [0, 1]);
}

#[tokio::test]
async fn a_broken_connection_names_its_cause() {
    let kind = |outcome: Result<Response, Error>| match outcome {
        Err(Error::Connection { cause, .. }) => cause.kind(),
        other => panic!("{other:?}"),
    };
    let (remoting, dead) = (Remoting::default(), Dead::new());
    assert_eq!(
        kind(remoting.call(&dead.address, Request::new(1), PATIENCE).await),
        ErrorKind::ConnectionRefused
    );
    let peer = Mock::start(|_| Reply::close()).await;
    assert_eq!(kind(call(&remoting, &peer, 1).await), ErrorKind::UnexpectedEof);
    peer.answer(|_| Reply::silence().after("HTTP/1.1 400 Bad Request\r\n\r\n"));
    assert_eq!(kind(call(&remoting, &peer, 1).await), ErrorKind::InvalidData);
}

#[tokio::test]
async fn idle_and_abandoned_connections_close() {
    let (peer, remoting) = (Mock::start(|_| Reply::code(0)).await, Remoting::default());
    call(&remoting, &peer, 1).await.unwrap();
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(121)).await;
    tokio::time::resume();
    until("the idle one closes", || peer.closed_connections() == 1).await;
    call(&remoting, &peer, 1).await.unwrap();
    drop(remoting);
    until("the abandoned one closes", || peer.closed_connections() == 2).await;
}

#[tokio::test]
async fn requests_are_signed_and_the_secret_is_never_shown() {
    let credentials =
        Credentials { access_key: "rocketmq2".into(), secret_key: "12345678".into(), security_token: None };
    assert!(!format!("{credentials:?}").contains("12345678"));
    let peer = Mock::start(|_| Reply::code(0)).await;
    let remoting = Remoting::new(None, Some(credentials));
    // What is signed is the values in name order and then the body, so all of these sign the same bytes.
    for request in [
        Request::new(1).field("topic", "TopicTest"),
        Request::new(1).field("z", "Test").field("a", "Topic"),
        Request::new(1).field("topic", "Topic").body("Test"),
    ] {
        remoting.call(&peer.address, request, PATIENCE).await.unwrap();
        let seen = peer.seen(1).pop().unwrap();
        assert_eq!(
            (seen.field("AccessKey"), seen.field("Signature")),
            ("rocketmq2", "GeeGoP9mRvDhoVp4PD5omX0prgE=")
        );
    }
}

use serde_json::{Value, json};

use crate::common::{Broker, Request, TestServer};
use crate::peers;
use crate::process::{Home, WAYPOST, run};

/// The exit status, the output and the errors.
fn diff(arguments: &str) -> (i32, String, String) {
    let home = Home::new();
    let status = run(home.command(WAYPOST).arg("diff").args(arguments.split(' ')));
    (status, home.read("stdout"), home.read("stderr"))
}

fn two_servers() -> ([TestServer; 2], String) {
    let servers = [TestServer::start(&[]), TestServer::start(&[])];
    let flag = format!("-n {};{}", servers[0].address(), servers[1].address());
    (servers, flag)
}

#[test]
fn equal_servers_agree() {
    let (servers, flag) = two_servers();
    let _brokers = servers.each_ref().map(|server| server.join(&Broker::master("a", 0..500)));
    let (status, output, errors) = diff(&flag);
    assert_eq!((status, &*errors), (0, ""));
    assert!(output.ends_with("1 broker group, 501 topics, 0 order topics\nThe servers agree.\n"), "{output}");
}

#[test]
fn each_difference_is_named_once() {
    let (([left, right], flag), a) = (two_servers(), Broker::master("a", ["same", "odd\u{1b}[2J"]));
    let _brokers = [left.join(&a), left.join(&a.slave(1)), right.join(&a)];
    right.connect().call(Request::new(216).field("topic", &a.topics[1]));
    right.connect().call(Request::put_kv("ORDER_TOPIC_CONFIG", "same", "a:4"));

    let (status, output, _) = diff(&flag);
    let output = output.replace(&left.address().to_string(), "L").replace(&right.address().to_string(), "R");
    let expected = r#"broker "a"
          L  cluster "main", id 0 at "a-0.invalid:10911", id 1 at "a-1.invalid:10911"
          R  cluster "main", id 0 at "a-0.invalid:10911"
        topic "odd\u{1b}[2J"
          L  "a" read=4 write=4 perm=6
          R  absent
        order topic "same"
          L  absent
          R  "a:4"
        L  1 broker group, 3 topics, 0 order topics
        R  1 broker group, 2 topics, 1 order topic
        3 differences."#;
    assert!(status == 1 && output.split_whitespace().eq(expected.split_whitespace()), "{output}");
}

#[test]
fn a_long_list_is_cut_for_people_and_whole_in_json() {
    let ([left, right], flag) = two_servers();
    let a = Broker::master("a", 0..99);
    let _brokers = [left.join(&a), right.join(&Broker { queues: 8, ..a })];
    assert!(diff(&flag).1.contains("and 80 more topics; --json lists all"));

    let (status, output, _) = diff(&format!("{flag} --json"));
    let report: Value = serde_json::from_str(&output).unwrap();
    let (differences, first) = (report["differences"].as_array().unwrap(), &report["differences"][0]);
    assert_eq!((status, &report["same"], differences.len()), (1, &json!(false), 100));
    assert_eq!([&first["kind"], &first["name"]], ["topic", "0"]);
    assert_eq!(first["values"][1]["queueDatas"][0]["readQueueNums"], 8);
}

#[test]
fn a_change_in_flight_is_no_difference() {
    let ([behind, ahead], _) = two_servers();
    let _a = ahead.join(&Broker::master("a", ["t"]));
    // Each reading begins with request 106, and the first finds the server still empty.
    let (mut readings, before, after) = (0, behind.address(), ahead.address());
    let lagging = peers::relay(move |request| {
        readings += usize::from(request.code() == 106);
        Some(if readings == 1 { before } else { after })
    });
    assert_eq!(diff(&format!("-n {lagging};{after}")).0, 0);
}

#[test]
fn whatever_prevents_an_answer_exits_with_2() {
    let (server, secretive) = (TestServer::start(&[]), TestServer::start(&[("enableAllTopicList", "false")]));
    let ((_socket, dead), good) = (peers::dead(), server.address());
    for (arguments, cause) in [
        (format!("-n {good};{dead}"), &*dead.to_string()),
        (format!("-n {good};{}", secretive.address()), "enableAllTopicList"),
        (format!("-n {good};{good}"), "two name servers or more"),
        ("--json".to_owned(), "no name server is configured"),
        ("--jsno".to_owned(), "unexpected argument"),
    ] {
        let (status, output, errors) = diff(&arguments);
        assert!(status == 2 && output.is_empty() && errors.contains(cause), "{arguments}: {errors}");
    }
}

#[test]
fn clusters_says_when_the_servers_differ() {
    let ([one, other], a) = ([(); 2].map(|()| TestServer::start(&[])), Broker::master("a", ["t"]));
    let remarks = || {
        let list = format!("{};{}", one.address(), other.address());
        let output = std::process::Command::new(WAYPOST).args(["clusters", "-n", &list]).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    let _first = one.join(&a);
    assert!(remarks().contains(r#"has another view of "a""#), "{}", remarks());
    let _second = other.join(&a);
    assert_eq!(remarks(), "");
}

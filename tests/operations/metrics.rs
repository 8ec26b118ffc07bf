use std::collections::BTreeSet;

use crate::common::{Broker, Request, TestServer, eventually};
use crate::web::{HTTP, get, metric};

#[test]
fn requests_are_counted_over_all_workers_by_code_and_result() {
    let (server, a) = (TestServer::start(&[HTTP]), Broker::master("a", ["orders"]));
    let mut clients = [server.join(&a), server.join(&a.slave(1))];
    for client in &mut clients {
        let pipelined = [Request::route("orders").frame().repeat(100), Request::route("none").frame()];
        client.send_bytes(&pipelined.concat());
        (0..101).for_each(|_| drop(client.receive_frame()));
        client.call(a.request(904));
        client.call(Request::new(105));
        client.call(Request::new(31_337));
    }
    for (series, expected) in [
        (r#"requests_total{code="105",result="success"}"#, 200.0),
        (r#"requests_total{code="105",result="not_found"}"#, 2.0),
        (r#"requests_total{code="105",result="error"}"#, 2.0),
        (r#"requests_total{code="904",result="success"}"#, 2.0),
        (r#"requests_total{code="other",result="unsupported"}"#, 2.0),
        (r#"queued_request_duration_seconds_count{code="103"}"#, 2.0),
        (r#"brokers{role="master"}"#, 1.0),
        (r#"brokers{role="slave"}"#, 1.0),
        ("publish_duration_seconds_count", 2.0),
        ("connections", 2.0),
        ("topics", 2.0),
    ] {
        assert_eq!(metric(&server, series), expected, "{series}");
    }
    eventually("a look-up is timed", || metric(&server, "lookup_duration_seconds_sum") > 0.0);
}

#[test]
fn departures_and_refusals_are_counted_by_cause() {
    let limits = [("maxTopics", "2"), ("adminAllowList", "192.0.2.1"), ("scanNotActiveBrokerInterval", "10")];
    let (server, a) = (TestServer::start(&[&[HTTP], &limits[..]].concat()), Broker::master("a", ["orders"]));
    let mut client = server.connect();
    client.call(a.request(205));
    client.call(Broker::master("b", ["x", "y"]).registration());
    client.send(a.registration().field("heartbeatTimeoutMillis", 1));
    server.connect().send_bytes(b"GET /metrics HTTP/1.1\r\n\r\n");
    for series in [
        r#"refusals_total{reason="allow_list"}"#,
        r#"refusals_total{reason="topic_limit"}"#,
        r#"refusals_total{reason="bad_frame"}"#,
        r#"broker_departures_total{cause="expired"}"#,
    ] {
        eventually(series, || metric(&server, series) == 1.0);
    }
    assert_eq!(metric(&server, "topics"), 0.0);
}

#[test]
fn the_manual_lists_exactly_the_metrics_that_exist_and_the_alerts_use_no_other() {
    let names = |pattern: &str, text: &str| -> BTreeSet<String> {
        let pattern = regex_lite::Regex::new(pattern).unwrap();
        pattern.captures_iter(text).map(|found| found[1].trim_end_matches("_bucket").to_owned()).collect()
    };
    let served = names(r"# TYPE (\w+)", &get(&TestServer::start(&[HTTP]), "/metrics").1);
    let mut documented = names(r"\| `(waypost_\w+)", include_str!("../../docs/operations.md"));
    documented.retain(|name| cfg!(target_os = "linux") || name != "waypost_resident_memory_bytes");
    assert_eq!(served, documented);
    let in_alerts = names(r"(waypost_\w+)", include_str!("../../dist/alerts.yml"));
    let known = &served | &names(r"\| `(waypost_\w+)", include_str!("../../docs/controller.md"));
    assert!(!in_alerts.is_empty() && in_alerts.is_subset(&known), "{in_alerts:?}");
}

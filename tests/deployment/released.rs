//! Two promises to those who run a release: its files still open, and all that they could rely on is still there.
//!
//! Each release wrote its own folder in `tests/fixtures/`. The Controller's store has its own tests.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex_lite::Regex;
use serde_json::Value;

use crate::common::{Broker, Request, eventually};
use crate::process::{Home, WAYPOST, run};
use crate::web::exchange;

/// The latest is last.
const RELEASES: [&str; 2] = ["0.1.0", "2fa8856"];

fn fixture(release: &str, name: &str) -> String {
    fs::read_to_string(format!("{}/tests/fixtures/release-{release}/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

#[test]
fn the_files_of_every_release_open_and_keep_their_format() {
    RELEASES.into_iter().for_each(check_files);
}

fn check_files(release: &str) {
    let released = |name| fixture(release, name);
    let files = ["namesrv.properties", "kvConfig.json", "kvConfig.drains.json"];
    let home = Home::new();
    files.iter().for_each(|name| home.write(name, &released(name)));
    let server = home.serve(home.waypost().args(["-c", "namesrv.properties"]));
    let mut client = server.connect();
    client.call(Broker::master("a", ["orders"]).registration()).assert_success();

    assert_eq!(client.call(Request::get_kv("名", "k\"ey")).field("value"), Some("line\none/值"));
    let route = client.call(Request::route("orders")).json();
    assert_eq!(route["orderTopicConf"], "a:4", "orderMessageEnable is on, and the KV file is read");
    assert_eq!(route["queueDatas"][0]["perm"], 4, "the drain is held");

    // Changing each file and changing it back gives the bytes that the release wrote, so it can read them too.
    for (drain, order, enable) in [(327, "a:8", false), (205, "a:4", true)] {
        client.call(Request::new(drain).field("brokerName", "a")).assert_success();
        client.call(Request::put_kv("ORDER_TOPIC_CONFIG", "orders", order)).assert_success();
        client.call(Request::new(318).body(format!("orderMessageEnable={enable}"))).assert_success();
        files[..2].iter().for_each(|name| assert_eq!(home.read(name) == released(name), enable, "{name}"));
        // The changes have their times.
        let [now, then] = [home.read(files[2]), released(files[2])].map(|text| {
            let mut drains: Value = serde_json::from_str(&text).unwrap();
            let changes = drains.as_object_mut().unwrap().remove("changes").unwrap_or_default();
            (drains, changes["lifted"].clone())
        });
        assert_eq!(now == then, enable);
    }
}

#[test]
fn the_interface_of_the_latest_release_is_still_there() {
    let mut interface = BTreeSet::new();
    command_line(&mut interface);
    running_server(&mut interface);
    let features = include_str!("../../Cargo.toml").split("[features]").nth(1).unwrap().split("\n[").next();
    interface.extend(matches(r"(?m)^(\w+) =", features.unwrap()).map(|name| format!("feature {name}")));

    // The next release takes this file as its fixture.
    let listing: String = interface.iter().map(|line| format!("{line}\n")).collect();
    fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("interface.txt"), listing).unwrap();
    let promised = fixture(RELEASES[RELEASES.len() - 1], "interface.txt");
    let applies = |line: &&str| {
        (cfg!(feature = "controller") || !line.contains("controller:"))
            // Its default follows the machine's memory.
            && !line.starts_with("setting maxBufferedBytes=")
            && (cfg!(target_os = "linux") || !line.contains("resident_memory"))
    };
    let missing: Vec<_> =
        promised.lines().filter(applies).filter(|line| !interface.contains(*line)).collect();
    assert!(!promised.is_empty() && missing.is_empty(), "released, and now missing: {missing:#?}");
}

fn matches(pattern: &str, text: &str) -> impl Iterator<Item = String> + use<> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found[1].to_owned()).collect::<Vec<_>>().into_iter()
}

/// Commands, their flags, and every setting with its default.
fn command_line(interface: &mut BTreeSet<String>) {
    let home = Home::new();
    let output = |arguments: &[&str]| {
        assert_eq!(run(home.command(WAYPOST).args(arguments)), 0, "{arguments:?}");
        home.read("stdout")
    };
    for command in matches(r"(?m)^  ([a-z][\w-]*) ", &output(&["-h"])).chain([String::new()]) {
        let help = output(&Vec::from_iter(["help"].into_iter().chain(command.split_whitespace())));
        let flags = matches(r"(?m)^ +(-\w, --[\w-]+|--[\w-]+|-\w)", &help);
        interface.extend(flags.map(|flag| format!("flag waypost {command}: {flag}")));
    }
    let settings = output(&["-p"]).replace(home.path("").to_str().unwrap(), "~/");
    interface.extend(settings.lines().map(|line| format!("setting {line}")));
}

/// Request codes, HTTP routes with their JSON members, and metrics with their labels.
fn running_server(interface: &mut BTreeSet<String>) {
    let home = Home::new();
    home.write("servers", "127.0.0.1:9876");
    let server =
        home.serve(home.waypost().args(["-DhttpListenAddress=127.0.0.1:0", "-DaddressServerFile=servers"]));
    let mut client = server.connect();
    client.call(Broker::master("a", ["orders"]).registration()).assert_success();
    client.call(Request::new(205).field("brokerName", "a")).assert_success();
    for code in (0..1100).chain(22100..22300) {
        if client.call(Request::new(code)).code() != 3 {
            interface.insert(format!("request {code}"));
        }
    }

    let http_address = || matches(r"serving HTTP on (\S+)\n", &home.read("stderr")).next();
    eventually("HTTP is served", || http_address().is_some());
    let get = |path: &str| {
        exchange(http_address().unwrap().parse().unwrap(), &format!("GET {path} HTTP/1.0\r\n\r\n"))
    };
    let api = ["status", "changes", "clients", "topics?search=o", "route?topic=orders"]
        .map(|path| format!("/api/v1/{path}"));
    let pages = ["/", "/healthz", "/readyz", "/metrics", "/rocketmq/nsaddr", "/rocketmq/nsaddr-unit"];
    for path in pages.into_iter().chain(api.iter().map(String::as_str)) {
        let (status, body) = get(path);
        interface.insert(format!("http {path} {status}"));
        if let Ok(json) = serde_json::from_str(&body) {
            json_members(&format!("json {path} "), &json, interface);
        }
    }
    // Whether a malformed request is queued before it is refused is no promise, so only 103 stands for those.
    let is_promised = |series: &String| {
        !series.starts_with("waypost_build_info{")
            && (!series.starts_with("waypost_queued_request") || series.contains(r#"code="103""#))
    };
    let metrics = get("/metrics").1;
    let series = matches(r"(?m)^(waypost_\S+) ", &metrics).filter(is_promised);
    interface.extend(series.chain(matches(r"# TYPE (.*)", &metrics)).map(|line| format!("metric {line}")));
}

fn json_members(path: &str, value: &Value, interface: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(members) => {
            return members
                .iter()
                .for_each(|(name, value)| json_members(&format!("{path}.{name}"), value, interface));
        }
        Value::Array(items) => {
            return items.iter().for_each(|item| json_members(&format!("{path}[]"), item, interface));
        }
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    interface.insert(format!("{path}: {kind}"));
}

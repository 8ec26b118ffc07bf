//! `waypost export-controller`, and a new group that starts from its file.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use crate::cluster::{Cluster, NOT_LEADER};
use crate::common::{Request, eventually};
use crate::requests::*;

const FILE: &str = r#"{"format": 1, "groups": {"broker-a": {"cluster": "c", "nextId": 2, "master": 1, "masterEpoch": 7,
    "inSync": [1], "inSyncEpoch": 9, "replicas": {"1": {"address": "127.0.0.1:1", "checkCode": null}}}}}"#;

fn export(from: &Cluster, file: &Path, options: &[&str]) -> Output {
    let (controller, name_server) = (from.address(0).to_string(), from.server(0).local_addr().to_string());
    let mut command = Command::new(env!("CARGO_BIN_EXE_waypost"));
    command.args(["export-controller", "-a", &controller, "-n", &name_server]).args(options).arg(file);
    command.output().unwrap()
}

fn importing(size: usize, content: impl AsRef<[u8]>) -> Cluster {
    let mut cluster = Cluster::plan(size, &[]);
    let file = cluster.home.path().join("state.json");
    fs::write(&file, content).unwrap();
    cluster.settings.push(("controllerImportPath".into(), file.display().to_string()));
    cluster
}

#[test]
fn one_node_becomes_three_with_the_same_state() {
    let old = Cluster::start(1, &[]);
    let [master, _slave] = old.found_pair();
    let file = old.home.path().join("state.json");
    let without_names = export(&old, &file, &[]);
    assert!(!without_names.status.success() && !file.exists());
    assert!(String::from_utf8_lossy(&without_names.stderr).contains("--also"));
    eventually("it is exported", || export(&old, &file, &["--also", "c/broker-a"]).status.success());

    let mut new = importing(3, fs::read(file).unwrap());
    (0..3).for_each(|node| new.start_node(node).unwrap());
    let (heartbeats, _of_slave) = (new.keep_alive(&heartbeat(1)), new.keep_alive(&heartbeat(2)));
    for request in [Request::new(1006).body(r#"["broker-a"]"#), next_id(NAME)] {
        let (expected, found) = (old.call(request.clone()), new.call(request));
        assert_eq!((found.header, found.body), (expected.header, expected.body));
    }
    drop((master, heartbeats));
    eventually("the slave is elected", || new.master().0 == 2);
}

#[test]
fn a_file_is_imported_once_and_may_then_go() {
    let mut cluster = importing(1, format!("\u{feff}{}", FILE.replace('\n', "\r\n")));
    cluster.start_node(0).unwrap();
    assert_eq!(cluster.master(), (1, 7));
    cluster.call(clean().field("isCleanLivingBroker", true)).assert_success();
    for file_is_gone in [false, true] {
        cluster.stop_node(0);
        if file_is_gone {
            fs::remove_file(cluster.home.path().join("state.json")).unwrap();
        }
        cluster.start_node(0).unwrap();
        cluster.call(replica_info()).assert_refused(2008, "not existed");
    }
}

#[test]
fn an_export_never_replaces_a_file_with_less() {
    let cluster = Cluster::start(1, &[]);
    let file = cluster.home.path().join("state.json");
    let run = |options: &[&str]| {
        let output = export(&cluster, &file, options);
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let assert_fails = |options: &[&str], complaint: &str| {
        let before = fs::read(&file).unwrap();
        let (succeeded, log) = run(options);
        assert!(!succeeded && log.contains(complaint), "{log}");
        assert_eq!(fs::read(&file).unwrap(), before);
    };
    let saved = || serde_json::from_slice::<serde_json::Value>(&fs::read(&file).unwrap()).unwrap();
    cluster.leader();
    fs::write(&file, "notes").unwrap();
    assert_fails(&[], "not an export");
    fs::write(&file, FILE).unwrap();
    assert_fails(&[], "knows none of the groups");

    cluster.call(apply_id("other", 1, "broker:1")).assert_success();
    assert_fails(&["--also", "c/other", "--also", "c/typo"], r#"--also names "typo""#);
    let (succeeded, log) = run(&["--also", "c/other"]);
    assert!(succeeded && log.contains("does not know"), "{log}");

    let _brokers = cluster.found_pair();
    cluster.call(apply_id("other", 2, "broker:2")).assert_success();
    let (succeeded, log) = run(&[]);
    assert!(succeeded && log.contains("lower epoch"), "{log}");
    assert_eq!(saved()["groups"][NAME]["masterEpoch"], 7);
    assert_eq!(saved()["groups"]["other"]["nextId"], 3);

    cluster.call(apply_id("other", i64::MAX, "broker:3")).assert_success();
    assert_fails(&[], "not below nextId");
}

#[test]
fn a_blank_group_does_not_serve_without_its_file() {
    let mut cluster = Cluster::start(1, &[]);
    cluster.leader();
    cluster.stop_node(0);
    let file = cluster.home.path().join("state.json");
    cluster.settings.push(("controllerImportPath".into(), file.display().to_string()));
    cluster.start_node(0).unwrap();
    let mut client = cluster.connect(0);
    for _ in 0..100 {
        client.call(apply_id(NAME, 1, "broker:1")).assert_refused(NOT_LEADER, "not in leader state");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }

    cluster.stop_node(0);
    fs::write(file, FILE).unwrap();
    cluster.start_node(0).unwrap();
    assert_eq!(cluster.master(), (1, 7));
}

#[test]
fn a_bad_file_stops_the_start_before_a_store_exists() {
    for (good, bad, complaint) in [
        (r#""format": 1"#, r#""format": 2"#, "has format 2"),
        (r#""nextId": 2"#, r#""nextId": 1"#, "not below nextId"),
        (r#""master": 1"#, r#""master": 2"#, "the master is not in sync"),
        (r#""master": 1"#, r#""mastr": 1"#, "unknown field `mastr`"),
        ("[1]", "[1, 2]", "unknown replica"),
        (": 7", ": 2147483647", "out of range"),
        ("}}}}}", "}}", "EOF"),
    ] {
        let mut cluster = importing(1, FILE.replace(good, bad));
        let error = cluster.start_node(0).unwrap_err().to_string();
        assert!(error.contains("controllerImportPath") && error.contains(complaint), "{error}");
        assert!(!cluster.store(0).exists());
    }
}

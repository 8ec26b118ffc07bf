//! Crashes, bad disks, a log that nobody reads, and no descriptors left.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use crate::common::{Broker, Client, Reply, Request, connect_from, eventually};
use crate::process::{Home, run};
use crate::web::exchange;

const KV_FILE: &str = "namesrv/kvConfig.json";

fn try_call(Client { stream }: &mut Client, request: &Request) -> io::Result<Reply> {
    stream.write_all(&request.frame())?;
    let mut frame = vec![0; 4];
    stream.read_exact(&mut frame)?;
    frame.resize(4 + u32::from_be_bytes(frame[..].try_into().unwrap()) as usize, 0);
    stream.read_exact(&mut frame[4..])?;
    Ok(Reply::parse(&frame))
}

#[test]
fn kill_9_at_random_moments_loses_no_acknowledged_value() {
    const KEYS: usize = 8;
    let put = |number: usize| Request::put_kv("ns", &(number % KEYS).to_string(), &format!("{number:02000}"));
    let home = Home::new();
    // Writes are numbered, and all below `next` have been acknowledged.
    let mut next = 0;
    for kills in 0..=200 {
        let server = home.serve(&mut home.waypost());
        let mut client = server.connect();
        for number in next - next.min(KEYS)..next {
            let reply = client.call(Request::get_kv("ns", &(number % KEYS).to_string())).assert_success();
            let stored: usize = reply.field("value").unwrap().parse().unwrap();
            // The write under way at the kill may have landed too.
            let is_right = stored == number || (stored == next && next == number + KEYS);
            assert!(is_right, "after {kills} kills, write {number} reads as {stored}");
        }
        // One write for certain, so that a slow disk cannot make the test empty.
        client.call(put(next)).assert_success();
        let writer = thread::spawn(move || {
            (next + 1..)
                .find(|&number| try_call(&mut client, &put(number)).map(Reply::assert_success).is_err())
        });
        thread::sleep(Duration::from_micros(fastrand::u64(..20_000)));
        drop(server);
        next = writer.join().unwrap().unwrap();
        assert!(serde_json::from_str::<serde_json::Value>(&home.read(KV_FILE)).is_ok(), "the file is torn");
    }
}

#[test]
fn a_write_that_does_not_fit_is_an_error_and_leaves_the_file_whole() {
    let home = Home::new();
    // A limit on file size stands in for a full disk: it needs no privilege, and binds root too.
    let server = home.serve(&mut home.waypost_after("trap '' XFSZ && ulimit -f 64"));
    let mut client = server.connect();
    client.call(Request::put_kv("ns", "k", "old")).assert_success();
    let before = home.read(KV_FILE);
    client.call(Request::put_kv("ns", "k", &"x".repeat(100_000))).assert_refused(1, "cannot write");
    assert_eq!(client.call(Request::get_kv("ns", "k")).field("value"), Some("old"));
    assert_eq!(home.read(KV_FILE), before);
    let mut files =
        Vec::from_iter(fs::read_dir(home.path("namesrv")).unwrap().map(|file| file.unwrap().file_name()));
    files.sort();
    assert_eq!(files, ["kvConfig.json", "kvConfig.json.bak", "kvConfig.times.json"], "nothing half written");
    client.call(Request::put_kv("ns", "k", "new")).assert_success();
}

#[test]
fn a_read_only_file_is_served_but_not_changed() {
    let (home, content) = (Home::new(), r#"{"configTable":{"ns":{"k":"old"}}}"#);
    home.write(KV_FILE, content);
    fs::set_permissions(home.path(KV_FILE), Permissions::from_mode(0o444)).unwrap();
    let server = home.serve(&mut home.waypost());
    let mut client = server.connect();
    for request in [Request::put_kv("ns", "k", "new"), Request::get_kv("ns", "k").with("code", 102)] {
        client.call(request).assert_refused(1, "cannot write");
    }
    assert_eq!(client.call(Request::get_kv("ns", "k")).field("value"), Some("old"));
    assert_eq!(home.read(KV_FILE), content);
}

#[test]
fn what_a_crashed_java_server_left_is_recovered_with_a_warning() {
    let home = Home::new();
    home.write(KV_FILE, r#"{"configTable":{"ns":{"k":"ne"#);
    home.write(&format!("{KV_FILE}.bak"), r#"{"configTable":{"ns":{"k":"old"}}}"#);
    let server = home.serve(&mut home.waypost());
    assert_eq!(server.connect().call(Request::get_kv("ns", "k")).field("value"), Some("old"));
    home.await_log("recovered the KV store");
}

#[test]
fn a_hung_disk_stalls_neither_look_ups_nor_registrations() {
    let home = Home::new();
    let server = home.serve(home.waypost().arg("-DkvConfigPath=hung"));
    // Opening a FIFO for writing blocks until somebody reads it, which nobody will.
    assert_eq!(run(std::process::Command::new("mkfifo").arg(home.path("hung"))), 0);
    let mut writer = server.connect();
    writer.send(Request::put_kv("ns", "k", "v"));
    for name in ["a", "b", "c"] {
        let mut broker = server.connect();
        broker.call(Broker::master(name, ["orders"]).registration()).assert_success();
        assert_eq!(writer.groups_of(name), [name]);
    }
    assert_eq!(server.connect().call(Request::get_kv("ns", "k")).code(), 22);
}

#[test]
fn expiry_spares_a_connection_whose_writes_are_under_way() {
    let home = Home::new();
    let server = home.serve(home.waypost().args(["-DkvConfigPath=hung", "-DscanNotActiveBrokerInterval=50"]));
    assert_eq!(run(std::process::Command::new("mkfifo").arg(home.path("hung"))), 0);
    let mut broker = server.connect();
    let hasty = Broker::master("a", ["orders"]).registration().field("heartbeatTimeoutMillis", 100);
    broker.send_bytes(&[hasty.frame(), Request::put_kv("ns", "k", "v").frame()].concat());
    broker.receive().assert_success();
    eventually("its lease has expired", || broker.groups_of("orders").is_empty());
    // The writer has asked for the close before it answers this.
    let mut other = server.connect();
    other.call(Broker::master("b", ["orders"]).registration()).assert_success();
    assert_eq!(broker.groups_of("orders"), ["b"]);
}

#[test]
fn a_log_that_nobody_reads_stalls_neither_requests_nor_the_stop() {
    let home = Home::new();
    let server = home.serve(home.waypost().stderr(Stdio::piped()));
    let (mut client, name) = (server.connect(), "x".repeat(1000));
    // Two megabytes of log: more than the pipe and the queue hold together.
    for _ in 0..1000 {
        client.call(Request::new(216).field("topic", &name)).assert_success();
        client.call(Request::new(205).field("brokerName", &name)).assert_success();
    }
    client.call(Broker::master("a", ["orders"]).registration()).assert_success();
    assert_eq!(server.connect().groups_of("orders"), ["a"]);
    server.stop();
}

#[test]
fn a_closed_log_does_not_end_the_server() {
    let home = Home::new();
    let mut server = home.serve(home.waypost().stderr(Stdio::piped()));
    drop(server.process.0.stderr.take());
    server.connect().call(Request::put_kv("ns", "k", "v")).assert_success();
    server.stop();
}

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    let home = Home::new();
    let server = home.serve(&mut home.waypost_after("ulimit -S -n 40"));
    let mut clients: Vec<_> = (0..60).map(|_| server.connect()).collect();
    clients.iter_mut().for_each(|client| assert_eq!(client.call(Request::route("absent")).code(), 17));
}

#[test]
fn connections_stop_short_of_the_descriptors_and_leave_some_for_brokers_files_and_http() {
    let home = Home::new();
    let flags = ["-DhttpListenAddress=127.0.0.1:0", "-DbrokerAllowList=127.0.0.2"];
    let server = home.serve(home.waypost_after("ulimit -n 128").args(flags));
    let mut crowd: Vec<_> = (0..200).map(|_| server.connect()).collect();
    crowd[199].assert_closed();
    home.await_log("the limit on open files (128) is reached, which allows 74 connections");

    let http = home.read("stderr").split_once("serving HTTP on ").unwrap().1.lines().next().unwrap().parse();
    let metrics = exchange(http.unwrap(), "GET /metrics HTTP/1.0\r\n\r\n").1;
    for line in ["connections_limit 74\n", "healthy 1\n", "problems{kind=\"connections_full\"} 1\n"] {
        assert!(metrics.contains(&format!("waypost_{line}")), "{line}");
    }
    crowd[0].call(Request::put_kv("ns", "k", "v")).assert_success();
    let mut broker = connect_from([127, 0, 0, 2], server.address);
    broker.call(Broker::master("a", ["orders"]).registration()).assert_success();
    assert_eq!(crowd[0].groups_of("orders"), ["a"]);
}

#[test]
fn servers_that_share_their_files_lose_none_of_each_others_changes() {
    let home = Home::new();
    let serve = || home.serve(home.waypost().arg("-DholdWipedWritePerm=true"));
    let servers = [("a", "maxTopics=7", serve()), ("b", "maxBrokers=70", serve())];
    let names = |server: &'static str| (0..20).map(move |number| format!("{server}{number}"));
    thread::scope(|scope| {
        for (server, setting, process) in &servers {
            scope.spawn(|| {
                let mut client = process.connect();
                for name in names(server) {
                    client.call(Request::put_kv("ns", &name, "v")).assert_success();
                    client.call(Request::new(205).field("brokerName", name)).assert_success();
                    client.call(Request::new(318).body(*setting)).assert_success();
                }
            });
        }
    });
    drop(servers);
    let restarted = serve();
    let drains = restarted.connect().call(Request::new(22107)).json()["drains"].take();
    for name in names("a").chain(names("b")) {
        assert_eq!(
            restarted.connect().call(Request::get_kv("ns", &name)).field("value"),
            Some("v"),
            "{name}"
        );
        assert_eq!(drains[&name], "held", "{name}");
    }
    assert_eq!(home.read("namesrv/namesrv.properties").lines().count(), 2);
}

#[test]
fn a_pause_of_the_server_is_nobodys_silence() {
    let home = Home::new();
    let brief = [
        "-DserverChannelMaxIdleTimeSeconds=2",
        "-DframeTimeoutSeconds=2",
        "-DscanNotActiveBrokerInterval=50",
    ];
    let server = home.serve(home.waypost().args(brief));
    let brokers = Vec::from_iter((10..30).map(|number| Broker::master(&format!("b{number}"), ["orders"])));
    let mut clients = Vec::from_iter(brokers.iter().map(|_| server.connect()));
    for (broker, client) in brokers.iter().zip(&mut clients) {
        client.call(broker.registration().field("heartbeatTimeoutMillis", 2000)).assert_success();
        client.send_bytes(&broker.request(904).frame()[..10]);
    }
    server.process.signal("STOP");
    thread::sleep(Duration::from_secs(3));
    server.process.signal("CONT");
    thread::sleep(Duration::from_millis(200));
    for (broker, client) in brokers.iter().zip(&mut clients) {
        client.send_bytes(&broker.request(904).frame()[10..]);
        client.receive().assert_success();
    }
    assert_eq!(clients[0].groups_of("orders").len(), brokers.len());
}

/// Each worker leaves its own pauses out of its clock, so the clocks of two drift apart.
#[cfg(target_os = "linux")]
#[test]
fn a_past_pause_of_one_worker_does_not_make_its_brokers_the_first_to_be_shed() {
    use nix::sys::ptrace;

    for worker in ["worker-0\n", "worker-1\n"] {
        let home = Home::new();
        let server = home.serve(home.waypost().args(["-DworkerThreads=2", "-DmaxBufferedBytes=40000"]));
        let broker = Broker::master("a", (0..200).map(|number| format!("topic-{number}")));
        // They are dealt to different workers, and both are in the brokers' room.
        let [mut hoarder, mut client] = [(); 2].map(|()| server.connect());
        hoarder.call(broker.request(904));
        client.call(broker.request(904));

        let mut threads = fs::read_dir(format!("/proc/{}/task", server.process.0.id())).unwrap().flatten();
        let thread = threads.find(|one| fs::read_to_string(one.path().join("comm")).unwrap() == worker);
        let thread =
            nix::unistd::Pid::from_raw(thread.unwrap().file_name().to_str().unwrap().parse().unwrap());
        ptrace::seize(thread, ptrace::Options::empty()).and_then(|()| ptrace::interrupt(thread)).unwrap();
        thread::sleep(Duration::from_secs(2));
        ptrace::detach(thread, None).unwrap();

        let frame = broker.registration().frame();
        let (start, rest) = frame.split_at(11_000);
        hoarder.send_bytes(start);
        thread::sleep(Duration::from_millis(500));
        client.send_bytes(start);
        hoarder.assert_closed();
        client.send_bytes(rest);
        client.receive().assert_success();
    }
}

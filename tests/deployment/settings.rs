//! Requests 318 and 319.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::common::{Client, Request, TestServer};
use crate::process::Home;

fn listing(client: &mut Client) -> String {
    String::from_utf8(client.call(Request::new(319)).assert_success().body).unwrap()
}

#[test]
fn an_update_applies_at_once_and_survives_a_restart() {
    let home = Home::new();
    home.write(
        "namesrv.conf",
        "# Ours\nenableAllTopicList = true\ntls.server.keyPassword=hunter2\ntoken=hunter2\n",
    );
    let server = home.serve(home.waypost().arg("-cnamesrv.conf"));
    let mut client = server.connect();
    assert_eq!(client.call(Request::new(318).body("enableAllTopicList=false")).assert_success().remark(), "");
    client.call(Request::new(206)).assert_refused(1, "disable");
    let listed = listing(&mut client);
    assert!(listed.contains("\nenableAllTopicList=false\n") && !listed.contains("hunter2"), "{listed}");
    server.stop();
    let expected = "# Ours\nenableAllTopicList=false\ntls.server.keyPassword=hunter2\ntoken=hunter2\n";
    assert_eq!(home.read("namesrv.conf"), expected);

    let server = home.serve(home.waypost().arg("-cnamesrv.conf"));
    server.connect().call(Request::new(206)).assert_refused(1, "disable");
}

#[test]
fn on_a_read_only_file_the_remark_and_the_log_say_so() {
    let home = Home::new();
    home.write("namesrv.conf", "# Mounted\n");
    fs::set_permissions(home.path("namesrv.conf"), Permissions::from_mode(0o444)).unwrap();
    let server = home.serve(home.waypost().arg("-cnamesrv.conf"));
    let mut client = server.connect();
    let reply = client.call(Request::new(318).body("enableAllTopicList=false")).assert_success();
    assert!(reply.remark().contains("will not survive a restart"), "{}", reply.header);
    home.await_log("will not survive a restart");
    client.call(Request::new(206)).assert_refused(1, "disable");
    assert_eq!(home.read("namesrv.conf"), "# Mounted\n");
}

#[test]
fn a_refused_update_is_refused_whole() {
    let server = TestServer::start(&[]);
    let mut client = server.connect();
    let before = listing(&mut client);
    for (line, code, remark) in [
        ("kvConfigPath=other.json", 16, "Can not update config in black list."),
        ("adminAllowList=", 16, "black list"),
        ("tls.server.mode=disabled", 16, "black list"),
        ("maxTopics=-1", 1, "maxTopics"),
        ("serverWorkerThreads=a\\nkvConfigPath=other.json", 1, "serverWorkerThreads"),
    ] {
        client
            .call(Request::new(318).body(format!("orderMessageEnable=true\n{line}")))
            .assert_refused(code, remark);
    }
    assert_eq!(listing(&mut client), before);
    assert!(!server.home.path().join("namesrv.properties").exists());
}

#[test]
fn turning_cluster_test_on_waits_for_a_restart() {
    let production = TestServer::start(&[]);
    let server = TestServer::start(&[("rocketmq.namesrv.addr", &production.address().to_string())]);
    let mut client = server.connect();
    client.call(Request::new(318).body("clusterTest=true")).assert_success();
    assert_eq!(client.call(Request::route("orders")).code(), 17);
    assert!(listing(&mut client).contains("\nclusterTest=true\n"));
}

/// In a mount namespace of its own, the process is shown a control group of 256 MiB.
#[cfg(target_os = "linux")]
#[test]
fn the_default_budget_follows_the_memory_limit_and_a_setting_wins() {
    use crate::process::{WAYPOST, run};

    let home = Home::new();
    for (name, content) in [("memory.max", "268435456"), ("memory.current", "1"), ("memory.stat", "anon 1")] {
        home.write(&format!("group/{name}"), content);
    }
    home.write("cgroup", "0::/\n");
    home.write("mountinfo", &format!("1 0 0:1 / {} rw - cgroup2 cgroup2 rw\n", home.path("group").display()));
    let script =
        r#"mount --bind cgroup /proc/$$/cgroup && mount --bind mountinfo /proc/$$/mountinfo && exec "$@""#;
    for (flag, bytes) in [("-DlistenPort=0", 64 << 20), ("-DmaxBufferedBytes=500000000", 500_000_000)] {
        let arguments = ["--map-root-user", "--mount", "sh", "-c", script, "sh", WAYPOST, "-p", flag];
        assert_eq!(run(home.command("unshare").args(arguments)), 0, "{}", home.read("stderr"));
        assert!(home.read("stdout").contains(&format!("\nmaxBufferedBytes={bytes}\n")), "{flag}");
    }
}

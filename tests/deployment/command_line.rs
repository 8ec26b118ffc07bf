use crate::common::Request;
use crate::process::{BOOT_LINE, Home, WAYPOST, run};

#[test]
fn it_boots_with_upstreams_lines_and_ends_cleanly_on_either_signal() {
    for signal in ["TERM", "INT"] {
        let home = Home::new();
        home.write("namesrv.conf", "orderMessageEnable=true\n");
        let mut server = home.serve(home.waypost().args(["-c", "namesrv.conf", "-n", "unused.invalid:9876"]));
        let mut client = server.connect();
        client.call(Request::put_kv("ns", "k", "v")).assert_success();
        server.process.signal(signal);
        assert_eq!(server.process.exit_status(), 0);
        client.assert_closed();
        let boot = format!("{BOOT_LINE}JSON, address {}", server.address);
        assert_eq!(home.read("stdout"), format!("load config properties file OK, namesrv.conf\n{boot}\n"));
        assert!(!home.read("stderr").contains("WARN"), "{}", home.read("stderr"));
        assert_eq!(home.read("namesrv/kvConfig.json"), r#"{"configTable":{"ns":{"k":"v"}}}"#);
    }
}

#[test]
fn a_second_signal_cuts_a_graceful_stop_short() {
    let home = Home::new();
    let graceful = ["-DenableShutdownGracefully=true", "-DshutdownWaitTimeSeconds=600"];
    let mut server = home.serve(home.waypost().args(graceful));
    server.process.signal("TERM");
    home.await_log("sending clients away");
    server.process.signal("INT");
    assert_eq!(server.process.exit_status(), 130);
}

#[test]
fn printing_shows_the_winning_source_and_no_secret() {
    let home = Home::new();
    home.write("namesrv.conf", "maxTopics=1\nmaxBrokers=1\nrocketmqHome=/file\ntls.enable=true\n");
    home.write("tls.properties", "tls.server.certPath=/tls-file\ntls.server.keyPassword=hunter2\n");
    let mut command = home.waypost();
    command.env("ROCKETMQ_HOME", "/environment").env("ROCKETMQ_SERIALIZE_TYPE", "ROCKETMQ");
    command.args(["-DmaxTopics=2", "--configFile", "namesrv.conf", "--printConfigItem"]);
    assert_eq!(run(command.args(["-Dtls.config.file=tls.properties", "-Dtls.server.certPath=/flag"])), 0);
    let printed = home.read("stdout");
    let expected = "maxTopics=2 maxBrokers=1 rocketmqHome=/file rocketmq.serialize.type=ROCKETMQ tls.enable=true \
                    tls.server.certPath=/tls-file configStorePath=namesrv.conf";
    for line in expected.split(' ') {
        assert!(printed.lines().any(|printed| printed == line), "{line} is not in {printed}");
    }
    assert!(!printed.contains("hunter2") && !printed.contains(BOOT_LINE));
}

#[test]
fn help_exits_with_0_and_a_bad_flag_with_1() {
    let home = Home::new();
    assert_eq!(run(home.command(WAYPOST).arg("-h")), 0);
    assert!(home.read("stdout").contains("--configFile"));
    assert_eq!(run(home.waypost().arg("--port")), 1);
    assert!(home.read("stderr").contains("--port"));
}

#[test]
fn a_failed_start_is_one_line_and_status_255() {
    let (home, other_home) = (Home::new(), Home::new());
    let other = other_home.serve(&mut other_home.waypost());
    let port = other.address.port();
    home.write("bad.conf", "# ours\nmaxTopics=many\n");
    home.write("cut.json", "{\"configTable\":{");
    let cases = [
        (format!("-DlistenPort={port}"), format!("port {port}: Address already in use")),
        ("-cabsent.conf".into(), "cannot read absent.conf: No such file".into()),
        ("-cbad.conf".into(), "bad.conf:2: bad value \"many\" for maxTopics".into()),
        ("-DlistenPort".into(), "for listenPort".into()),
        ("-DkvConfigPath=cut.json".into(), "cut.json is damaged".into()),
        ("-Dtls.test.mode.enable=false".into(), "tls.server.certPath must be set".into()),
        ("-DenableControllerInNamesrv=true".into(), "Controller".into()),
    ];
    for (argument, cause) in cases {
        assert_eq!(run(home.waypost().arg(argument).env("RUST_LOG", "off")), 255);
        let log = home.read("stderr");
        assert!(log.lines().count() == 1 && log.contains(&cause), "{log}");
        assert_eq!(home.read("stdout"), "");
    }
    assert_eq!(home.read("cut.json"), "{\"configTable\":{");
}

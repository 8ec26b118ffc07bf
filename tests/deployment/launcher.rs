use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::common::Broker;
use crate::process::{CONTAINED, Home, WAYPOST, run};

const LOG: &str = "logs/rocketmqlogs/namesrv.log";

/// `sh "rocket mq/mqnamesrv"`, with the binary beside the script.
fn installed(home: &Home) -> Command {
    home.write("rocket mq/mqnamesrv", include_str!("../../dist/mqnamesrv"));
    symlink(WAYPOST, home.path("rocket mq/waypost")).unwrap();
    let mut command = home.command("sh");
    command.arg("rocket mq/mqnamesrv").args(CONTAINED);
    command
}

#[test]
fn it_becomes_the_server_adds_its_log_to_upstreams_and_outlasts_its_terminal() {
    let home = Home::new();
    home.write(LOG, "from Java\n");
    let server = home.serve(&mut installed(&home));
    server.process.signal("HUP");
    home.await_log("SIGHUP is ignored");
    server.connect().call(Broker::master("a", ["orders"]).registration()).assert_success();
    server.stop();
    let log = home.read(LOG);
    assert!(
        log.starts_with("from Java\n") && log.lines().skip(1).all(|line| line.starts_with("20")),
        "{log}"
    );
    assert!(
        home.read("stderr").lines().chain(home.read("stdout").lines()).all(|line| log.contains(line)),
        "{log}"
    );
}

#[test]
fn a_start_that_fails_says_why_in_the_log_and_a_hung_log_stalls_nothing() {
    let home = Home::new();
    assert_eq!(run(installed(&home).arg("-DmaxTopics=many")), 255);
    assert!(home.read(LOG).contains("maxTopics"));

    let home = Home::new();
    assert_eq!(run(Command::new("mkfifo").arg(home.path("hung"))), 0);
    let server = home.serve(home.waypost().arg("--log-file=hung"));
    server.connect().call(Broker::master("a", ["orders"]).registration()).assert_success();
    home.await_log("joined");
    server.stop();
}

#[test]
fn it_passes_on_the_options_that_mean_something() {
    let home = Home::new();
    home.write("my conf", "maxBrokers=3\n");
    let mut command = installed(&home);
    command.env(
        "JAVA_OPT",
        "-server -Xmx4g -Dfile.encoding=UTF-8 -DmaxTopics=1 -DproductEnvName=* -DmaxKvBytes=1",
    );
    command.env(
        "JAVA_OPT_EXT",
        "-XX:+UseG1GC -Duser.home=/opt -DmaxTopics=2 -Dtls.server.mode=enforcing \
         -Dcom.rocketmq.remoting.frameMaxLength=33554432",
    );
    assert_eq!(
        run(command.args(["start", "-configFile", "my conf", "-n", "a:1;b:1", "-DmaxKvBytes=2", "-p"])),
        0
    );
    let printed = home.read("stdout");
    let expected = "maxBrokers=3 maxTopics=2 maxKvBytes=2 productEnvName=* tls.server.mode=enforcing \
                    frameMaxLength=33554432 kvConfigPath=/opt/namesrv/kvConfig.json";
    for line in expected.split(' ') {
        assert!(printed.lines().any(|printed| printed == line), "{line} is not in {printed}");
    }
    assert_eq!(home.read("stderr"), "mqnamesrv: ignoring the argument 'start', as the Java server does\n");
}

#[test]
fn it_warns_of_tls_options_left_in_runserver() {
    let home = Home::new();
    home.write("rocket mq/runserver.sh", "JAVA_OPT=\"${JAVA_OPT} -Dtls.server.mode=enforcing\"\n");
    assert_eq!(run(installed(&home).arg("-p")), 0);
    assert!(home.read("stderr").contains("runserver.sh are not read"));
}

#[test]
fn it_finds_the_binary_on_the_path_and_keeps_its_exit_status() {
    let home = Home::new();
    let mut command = installed(&home);
    fs::rename(home.path("rocket mq/waypost"), home.path("waypost")).unwrap();
    command.env("PATH", format!("{}:/usr/bin:/bin", home.path("").display()));
    assert_eq!(run(command.arg("--port")), 1);
    assert!(home.read("stderr").contains("--port"));
}

#[test]
fn an_unwritable_log_costs_one_warning() {
    let home = Home::new();
    home.write("logs", "a file, where a directory should be");
    home.serve(&mut installed(&home)).stop();
    assert_eq!(home.read("stderr").matches("cannot write the log").count(), 1);
}

#[test]
fn its_command_line_has_what_mqshutdown_looks_for() {
    let home = Home::new();
    let server = home.serve(&mut installed(&home));
    let line = fs::read_to_string(format!("/proc/{}/cmdline", server.process.0.id())).unwrap();
    assert!(line.contains("java") && line.contains("org.apache.rocketmq.namesrv.NamesrvStartup"), "{line}");
}

/// A home with the image's programs in it.
fn image() -> Home {
    let home = Home::new();
    for name in ["mqnamesrv", "mqcontroller", "entrypoint", "healthcheck"] {
        symlink(format!("{}/dist/{name}", env!("CARGO_MANIFEST_DIR")), home.path(name)).unwrap();
    }
    symlink(WAYPOST, home.path("waypost")).unwrap();
    home
}

fn in_image(home: &Home, program: &str) -> Command {
    let mut command = home.command(&format!("./{program}"));
    command.env("PATH", format!("{}:/usr/bin:/bin", home.path("").display()));
    command
}

#[test]
fn the_image_starts_in_each_way_that_the_official_one_does() {
    let home = image();
    let ways = [("sh mqnamesrv -p", "", false), ("nameserver -p", "", false), ("-p", "", false)];
    let with_controller = [("controller -p", "", true), ("-p", "controller", true)]
        .into_iter()
        .filter(|_| cfg!(feature = "controller"));
    for (command, role, is_controller) in ways.into_iter().chain(with_controller) {
        let mut entrypoint = in_image(&home, "entrypoint");
        entrypoint.env("NODE_ROLE", role);
        assert_eq!(run(entrypoint.args(command.split(' '))), 0, "{}", home.read("stderr"));
        assert!(home.read("stdout").contains(&format!("controllerOnly={is_controller}\n")), "{command}");
    }
}

#[test]
#[cfg(feature = "controller")]
fn the_operators_variables_make_the_image_a_controller() {
    let home = image();
    let given = [
        ("controllerDLegerGroup", "ControllerGroup-ctl"),
        ("controllerDLegerPeers", "ctl0-ctl-0.ctl-svc-headless:9878;ctl1-ctl-1.ctl-svc-headless:9878"),
        ("controllerStorePath", "/root/store"),
    ];
    assert_eq!(run(in_image(&home, "entrypoint").envs(given).env("MY_POD_NAME", "ctl-1").arg("-p")), 0);
    for (key, value) in
        given.into_iter().chain([("controllerOnly", "true"), ("controllerDLegerSelfId", "ctl1")])
    {
        assert!(home.read("stdout").contains(&format!("\n{key}={value}\n")), "{key}");
    }
}

#[test]
fn the_health_check_finds_a_server_without_brokers_and_fails_while_it_is_frozen() {
    let home = image();
    // No other test takes ports of this address.
    let port = TcpListener::bind("127.0.98.76:0").unwrap().local_addr().unwrap().port();
    home.write("conf", &format!("bindAddress=127.0.98.76\nlistenPort={port}\ntls.server.mode=ENFORCING\n"));
    let server =
        home.serve(in_image(&home, "entrypoint").args(["-c", "conf", "-Dtls.config.file=/dev/null"]));
    let check = || run(in_image(&home, "healthcheck").arg(server.process.0.id().to_string()));
    assert_eq!(check(), 0, "{}", home.read("stderr"));
    server.process.signal("STOP");
    assert_eq!(check(), 1);
}

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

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
fn it_becomes_the_server_and_adds_the_boot_line_to_upstreams_log() {
    let home = Home::new();
    home.write(LOG, "from Java\n");
    home.serve(&mut installed(&home)).stop();
    assert_eq!(home.read(LOG), format!("from Java\n{}", home.read("stdout")));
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
    assert_eq!(home.read("stderr").matches("cannot write the boot line").count(), 1);
}

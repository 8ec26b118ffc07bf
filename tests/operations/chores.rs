//! The commands that change servers, and what `route` and `clusters` say of trouble.

use crate::common::{Broker, Client, Request, TestServer, eventually};
use crate::peers;
use crate::process::{Home, WAYPOST, run};

struct Pair {
    servers: [TestServer; 2],
    brokers: Vec<Client>,
    list: String,
}

impl Pair {
    fn new() -> Self {
        let servers = [TestServer::start(&[("holdWipedWritePerm", "true")]), TestServer::start(&[])];
        let brokers =
            servers.iter().map(|server| server.join(&Broker::master("broker-a", ["orders"]))).collect();
        Self { list: format!("{};{}", servers[0].address(), servers[1].address()), servers, brokers }
    }

    /// Its output and its errors, which must have all of `parts`.
    #[track_caller]
    fn expect(&self, command: &str, status: i32, parts: &[&str]) {
        let home = Home::new();
        let actual = run(home.command(WAYPOST).args(command.split(' ')).env("NAMESRV_ADDR", &self.list));
        let text = home.read("stdout") + &home.read("stderr");
        assert!(
            actual == status && parts.iter().all(|part| text.contains(part)),
            "{command} gave {actual}:\n{text}"
        );
    }
}

#[test]
fn a_drain_goes_to_every_server_and_a_mistyped_one_to_none() {
    let mut pair = Pair::new();
    pair.expect(
        "drain broker-b",
        1,
        &[r#"no server has the broker group "broker-b"; the nearest is "broker-a""#],
    );
    pair.expect("undrain broker-b", 1, &["failed: it has no topics"]);
    pair.expect("drain broker-a", 0, &["drained 2 topics", "until undrain", "until it next changes"]);
    pair.expect("route orders", 0, &[r#"nobody can send to it: "broker-a" is drained or read-only"#]);
    pair.expect("clusters", 0, &["drained"]);
    pair.expect("diff", 1, &[r#"drain "broker-a""#, "held", "wiped"]);
    pair.expect("undrain broker-a --json", 0, &[r#""result":"gave 2 topics"#]);
    pair.expect("diff", 0, &["agree"]);
    pair.expect("drain broker-a --timeout 1", 2, &["--wait"]);

    let (_socket, dead) = peers::dead();
    pair.list = format!("{};{dead}", pair.servers[0].address());
    pair.expect("drain down --even-if-absent", 1, &["until undrain", "failed: the connection"]);
    pair.expect("clusters", 0, &["not registered; drained, held since 20", " by 127.0.0.1"]);
}

#[test]
fn kv_values_and_settings_change_and_unknown_keys_fail() {
    let pair = Pair::new();
    pair.expect("kv put ns key a:4;b:4", 0, &["set"]);
    pair.expect("kv get ns key --json", 0, &[r#""result":"a:4;b:4""#]);
    pair.expect("kv list ns", 0, &["key=a:4;b:4"]);
    pair.expect("kv delete ns key", 0, &["deleted"]);
    ["kv delete ns key", "kv get ns key", "kv list other"]
        .iter()
        .for_each(|command| pair.expect(command, 1, &["No config item"]));

    pair.expect("config set orderMessageEnable=true maxTopics=7", 0, &["set"]);
    pair.expect("config set maxTopics=8 orderMesageEnable=false", 1, &["the nearest is orderMessageEnable"]);
    pair.expect("config set maxTopics=many", 1, &["bad value"]);
    pair.expect("config get", 0, &["orderMessageEnable=true", "maxTopics=7"]);
    pair.expect("config set holdWipedWritePerm=true", 0, &["takes effect at the next start"]);
    pair.expect("config set listenPort=1", 1, &["listenPort can be set only at the start"]);
    pair.expect("config set maxTopics", 2, &["KEY=VALUE"]);
    pair.expect("completions bash", 0, &["delete-topic"]);
}

#[test]
fn an_order_config_that_java_cannot_read_is_refused_and_a_stored_one_is_a_problem() {
    let pair = Pair::new();
    pair.expect(
        "kv put ORDER_TOPIC_CONFIG orders b:4,c:4",
        2,
        &[r#""b:4,c:4" is not brokerName:queueCount"#],
    );
    pair.expect("kv get ORDER_TOPIC_CONFIG orders", 1, &["No config item"]);
    let mut admin = pair.servers[0].connect();
    let is_problem =
        |admin: &mut Client| admin.call(Request::new(22110)).json().to_string().contains("bad_order_config");
    admin.call(Request::put_kv("ORDER_TOPIC_CONFIG", "orders", "b")).assert_success();
    assert!(is_problem(&mut admin));
    pair.expect("kv put ORDER_TOPIC_CONFIG orders b:4;c:4", 0, &["set"]);
    assert!(!is_problem(&mut admin));
}

#[test]
fn a_change_that_gets_no_answer_has_an_unknown_outcome() {
    let (mut pair, frozen) = (Pair::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    pair.list = frozen.local_addr().unwrap().to_string();
    pair.expect("drain broker-a --even-if-absent", 1, &["  outcome unknown: ", "did not answer"]);
}

#[test]
fn route_says_what_the_servers_know_of_a_topic_that_has_none() {
    let mut pair = Pair::new();
    pair.expect("route ordres", 1, &[r#"did you mean "orders"?"#]);
    pair.expect("route payments", 1, &["create it with mqadmin updateTopic"]);
    pair.expect("delete-topic payments", 1, &["it has no topic"]);
    pair.expect("delete-topic broker-a", 0, &["deleted"]);
    pair.expect("route broker-a", 1, &[r#"deleted the topic "broker-a""#]);

    let rival = Broker { address: "rival.invalid:1".into(), ..Broker::master("broker-a", ["orders"]) };
    *pair.brokers.last_mut().unwrap() = pair.servers[1].join(&rival);
    pair.expect("route orders", 0, &["the servers disagree", "master rival.invalid:1"]);

    for (index, expected) in
        [(1, "the servers disagree"), (0, r#""broker-a" served it, until its last broker"#)]
    {
        pair.brokers.pop();
        eventually("it is gone", || {
            pair.servers[index].connect().call(Request::route("orders")).code() == 17
        });
        let home = Home::new();
        run(home.command(WAYPOST).args(["route", "orders", "-n", &pair.list]));
        assert!(home.read("stderr").contains(expected), "{}", home.read("stderr"));
    }
    pair.expect("route orders", 1, &["its connection closed"]);
}

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use crate::common::{Broker, Client, PATIENCE, Request, TestServer};

fn waypost(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_waypost"));
    command.args(arguments.split(' ')).env_remove("NAMESRV_ADDR").env_remove("RUST_LOG");
    command
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn ask(server: &TestServer, arguments: &str) -> String {
    output(&mut waypost(&format!("{arguments} -n {}", server.address())))
}

#[test]
fn answers_are_tables_or_standard_json() {
    let (server, a) = (TestServer::start(&[]), Broker::master("a", ["orders"]));
    let _brokers = [server.join(&Broker::master("b", ["orders"])), server.join(&a), server.join(&a.slave(1))];
    server.connect().call(a.request(205));
    assert_eq!(
        ask(&server, "route orders"),
        "CLUSTER  BROKER  ZONE  PERM  READ  WRITE  MASTER             SLAVES\n\
         main     a       -     r-    4     4      a-0.invalid:10911  1=a-1.invalid:10911\n\
         main     b       -     rw    4     4      b-0.invalid:10911  -\n"
    );
    assert_eq!(
        ask(&server, "clusters"),
        "CLUSTER  BROKER  ZONE  MASTER             SLAVES               STATE\n\
         main     a       -     a-0.invalid:10911  1=a-1.invalid:10911  drained\n\
         main     b       -     b-0.invalid:10911  -                    -\n"
    );
    assert_eq!(ask(&server, "topics"), "a\nb\norders\n");

    let json = |arguments| serde_json::from_str::<Value>(&ask(&server, arguments)).unwrap();
    assert_eq!(json("route orders --json")["brokerDatas"][0]["brokerAddrs"]["1"], "a-1.invalid:10911");
    assert_eq!(json("clusters --json")["brokerAddrTable"]["b"]["brokerAddrs"]["0"], "b-0.invalid:10911");
    assert_eq!(json("topics --json"), json!(["a", "b", "orders"]));
}

#[test]
fn a_name_cannot_break_a_table_or_the_terminal() {
    let server = TestServer::start(&[]);
    let _broker = server.join(&Broker::master("杭州\t\n\u{1b}[2J", ["orders"]));
    for arguments in ["route orders", "clusters", "topics"] {
        let text = ask(&server, arguments);
        assert!(text.contains(r"杭州\t\n\u{1b}[2J") && text.lines().count() == 2, "{text}");
    }
}

#[test]
fn servers_are_found_by_flag_then_property_then_variable() {
    let names = ["flag", "property", "variable"];
    let servers = names.map(|_| TestServer::start(&[]));
    let _brokers = Vec::from_iter(
        names.iter().zip(&servers).map(|(name, server)| server.join(&Broker::master(name, ["x"]))),
    );
    let [flag, property, variable] = servers.each_ref().map(TestServer::address);
    let with_property = format!("topics -Drocketmq.namesrv.addr={property}");
    for (arguments, name) in
        [&format!("{with_property} -n {flag}"), &with_property, "topics"].iter().zip(names)
    {
        assert_eq!(
            output(waypost(arguments).env("NAMESRV_ADDR", format!(" {variable}; "))),
            format!("{name}\nx\n")
        );
    }
}

#[test]
fn failures_have_a_status_and_plain_lines() {
    let server = TestServer::start(&[("enableAllTopicList", "false")]);
    let not_listening = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    not_listening.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let dead = not_listening.local_addr().unwrap().as_socket().unwrap();
    for (arguments, status, cause) in [
        (format!("route odrers -n {}", server.address()), 1, r#"the topic "odrers" has no route"#),
        (format!("clusters --json -n {dead}"), 2, "no name server answered"),
        (format!("route orders --watch -n {dead}"), 2, "no name server answered"),
        (format!("topics -n {}", server.address()), 2, "enableAllTopicList is false"),
        ("topics".to_owned(), 2, "no name server is configured"),
        ("topics -n localhost".to_owned(), 2, r#""localhost" is not host:port"#),
    ] {
        let output = waypost(&arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), &*output.stdout), (Some(status), &[][..]), "{message}");
        assert!(
            message.lines().all(|line| line.starts_with("waypost: "))
                && message.lines().next().unwrap().contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_typing_mistake_does_not_exit_as_an_unknown_topic() {
    for arguments in ["route", "route orders --jsno", "clusters --jsno", "topics --jsno"] {
        assert_eq!(waypost(arguments).output().unwrap().status.code(), Some(2), "{arguments}");
    }
}

#[test]
fn a_misspelt_setting_is_warned_of_once() {
    let server = TestServer::start(&[]);
    let output = waypost(&format!("route orders -Dtypo=1 -n {}", server.address())).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(message.matches(r#"unknown key "typo""#).count(), 1, "{message}");
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn watching_prints_a_line_for_each_change() {
    let server = TestServer::start(&[]);
    let mut command = waypost(&format!("route orders --watch --json -n {}", server.address()));
    let mut running = Running(command.stdout(Stdio::piped()).spawn().unwrap());
    let (stdout, (sender, lines)) = (running.0.stdout.take().unwrap(), mpsc::channel());
    thread::spawn(move || BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap())));
    // Shorter than the poll interval, so that only the watch can bring a change in time.
    let next = || serde_json::from_str::<Value>(&lines.recv_timeout(PATIENCE * 2 / 3).unwrap()).unwrap();

    assert_eq!(next(), Value::Null);
    let broker = server.join(&Broker::master("a", ["orders"]));
    assert_eq!(next()["queueDatas"][0]["brokerName"], "a");
    drop(broker);
    assert_eq!(next(), Value::Null);
}

/// A Waypost lets anyone watch, so only a stand-in can see the signature.
#[test]
fn watching_signs_its_requests() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = waypost(&format!("route orders --watch -n {}", listener.local_addr().unwrap()));
    command.envs([("WAYPOST_ACCESS_KEY", "ops"), ("WAYPOST_SECRET_KEY", "hush")]);
    let _running = Running(command.spawn().unwrap());

    let sent = Client::accept(&listener).receive().header;
    let expected = Request::new(22105).field("topic", "orders").signed("ops", "hush").header;
    assert_eq!((&sent["code"], &sent["extFields"]), (&expected["code"], &expected["extFields"]));
}

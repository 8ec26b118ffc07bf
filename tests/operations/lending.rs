//! Servers that name each other, while they run.

use std::net::SocketAddr;

use socket2::Socket;
use tempfile::TempDir;

use crate::common::{Broker, Request, TestServer, eventually};
use crate::peers;
use crate::web::{HTTP, api, get};

/// Two ports, with the settings of the servers that listen there.
struct Pair {
    ports: [(Socket, SocketAddr); 2],
    settings: Vec<(&'static str, String)>,
}

impl Pair {
    fn new(settings: &[(&'static str, &str)]) -> Self {
        let ports = [(); 2].map(|()| peers::dead());
        let list = format!("{};{}", ports[0].1, ports[1].1);
        let own = [HTTP, ("warmStartPeers", &list), ("waitSecondsForService", "0")];
        Self {
            ports,
            settings: own.iter().chain(settings).map(|&(key, value)| (key, value.to_owned())).collect(),
        }
    }

    fn start(&self, index: usize, home: TempDir) -> TestServer {
        let port = self.ports[index].1.port().to_string();
        let settings = self.settings.iter().map(|(key, value)| (*key, &**value));
        TestServer::start_in(home, &Vec::from_iter(settings.chain([("listenPort", &*port)])))
    }

    fn start_both(&self) -> [TestServer; 2] {
        [0, 1].map(|index| self.start(index, TempDir::new().unwrap()))
    }
}

fn stop(TestServer { server, home }: TestServer) -> TempDir {
    drop(server);
    home
}

fn problems(server: &TestServer, kind: &str) -> Vec<String> {
    let all = server.connect().call(Request::new(22110)).json();
    let of_kind = all.as_array().unwrap().iter().filter(|problem| problem["kind"] == kind);
    of_kind.map(|problem| problem["message"].as_str().unwrap().to_owned()).collect()
}

fn value(server: &TestServer, key: &str) -> Option<String> {
    server.connect().call(Request::get_kv("ns", key)).field("value").map(str::to_owned)
}

#[test]
fn a_broker_that_registers_with_one_is_served_by_both_and_named_as_a_problem() {
    let pair = Pair::new(&[]);
    let ([one, other], a, b) = (pair.start_both(), Broker::master("a", ["t"]), Broker::master("b", ["t"]));
    let (mut to_one, _b) = (one.join(&a), other.join(&b));
    for server in [&one, &other] {
        eventually("it has both", || server.connect().groups_of("t") == ["a", "b"]);
    }
    let expected = format!(
        "{:?} of \"a\" is registered with the peer {}, but not with this server",
        a.address,
        one.address()
    );
    assert_eq!(problems(&other, "broker_missing"), [expected]);
    assert_eq!(api(&other, "status")["groups"][0]["brokers"][0]["condition"], "lent");

    to_one.call(Broker { data_version: 2, ..Broker::master("a", ["new"]) }.registration()).assert_success();
    eventually("a new topic follows", || other.connect().groups_of("new") == ["a"]);
    to_one.call(a.request(104)).assert_success();
    eventually("its goodbye is no fault", || problems(&other, "group_stopped").len() == 1);
    assert_eq!(other.connect().groups_of("t"), ["b"]);
}

#[test]
fn a_broker_that_one_server_loses_stays_until_both_have() {
    let (pair, a) = (Pair::new(&[]), Broker::master("a", ["t"]));
    let servers = pair.start_both();
    let to_other = servers[1].join(&a);
    eventually("it is lent", || servers[0].connect().groups_of("t") == ["a"]);
    drop(servers[0].join(&a));
    eventually("it is lent again", || problems(&servers[0], "broker_missing").len() == 1);
    assert!(!api(&servers[0], "changes").to_string().contains(r#""left""#));
    drop(to_other);
    eventually("it is gone", || servers.iter().all(|server| problems(server, "group_lost").len() == 1));
}

#[test]
fn a_replica_that_crashes_is_lost_to_both_and_a_lent_one_that_stops_to_neither() {
    let (pair, a) = (Pair::new(&[]), Broker::master("a", ["t"]));
    let servers = pair.start_both();
    let all_show = |slave: &Broker, is_shown: bool| {
        let route = |server: &TestServer| server.connect().call(Request::route("t")).json().to_string();
        servers.iter().all(|server| route(server).contains(&slave.address) == is_shown)
    };
    let [_master, crashing] = [&a, &a.slave(1)].map(|broker| servers.each_ref().map(|one| one.join(broker)));
    let mut stopping = servers[0].join(&a.slave(2));
    eventually("it is lent", || all_show(&a.slave(2), true));
    stopping.call(a.slave(2).request(104)).assert_success();
    drop(crashing);
    eventually("both have left", || all_show(&a.slave(1), false) && all_show(&a.slave(2), false));
    for server in &servers {
        let lost = || problems(server, "replica_lost");
        eventually(
            "one is lost",
            || matches!(&*lost(), [one] if one.contains("a-1") && !one.contains("a-2")),
        );
    }
}

#[test]
fn a_copy_of_many_pages_is_whole_and_so_is_the_list_of_topics() {
    let (pair, name) = (Pair::new(&[]), |number| format!("{number:0>500}"));
    let one = pair.start(0, TempDir::new().unwrap());
    let _a = one.join(&Broker::master("a", (0..6000).map(name)));
    let other = pair.start(1, TempDir::new().unwrap());
    assert_eq!(api(&other, "status")["topics"], 6001);
    assert!(other.connect().call(Request::new(206).field("pageFrom", 0)).field("pageNext").is_some());
    let mut command = std::process::Command::new(crate::process::WAYPOST);
    let listed = command.args(["topics", "--json", "-n", &other.address().to_string()]).output().unwrap();
    assert_eq!(serde_json::from_slice::<Vec<String>>(&listed.stdout).unwrap().len(), 6001);
}

#[test]
fn kv_entries_converge_under_tls_and_credentials_and_outlast_a_rollout_without_volumes() {
    let keys = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&keys, "ops hush admin").unwrap();
    let pair = Pair::new(&[("credentialsFile", keys.path().to_str().unwrap()), ("tls.enable", "true")]);
    let change = |server: &TestServer, request: Request| {
        _ = server.connect().call(request.signed("ops", "hush")).assert_success()
    };
    let [one, other] = pair.start_both();
    ["changed", "deleted"].into_iter().for_each(|key| change(&one, Request::put_kv("ns", key, "old")));
    eventually("they follow", || value(&other, "deleted").is_some());

    let home = stop(other);
    change(&one, Request::put_kv("ns", "changed", "new"));
    change(&one, Request::new(102).field("namespace", "ns").field("key", "deleted"));
    let other = pair.start(1, home);
    drop(one);
    let one = pair.start(0, TempDir::new().unwrap());
    drop(other);
    for server in [pair.start(1, TempDir::new().unwrap()), one] {
        assert_eq!([value(&server, "changed"), value(&server, "deleted")], [Some("new".into()), None]);
        server.connect().call(Request::new(22121).field("table", "kv")).assert_refused(16, "adminAllowList");
    }
}

#[test]
fn the_later_change_of_a_held_drain_wins_without_a_registration() {
    let (pair, a) = (Pair::new(&[("holdWipedWritePerm", "true")]), Broker::master("a", ["t"]));
    let [one, other] = pair.start_both();
    let perm = |server: &TestServer| {
        server.connect().call(Request::route("t")).json()["queueDatas"][0]["perm"].clone()
    };
    let _connections = [one.join(&a), other.join(&a)];
    one.connect().call(a.request(205)).assert_success();
    eventually("the drain spreads", || perm(&other) == 4);
    other.connect().call(a.request(327)).assert_success();
    let other = pair.start(1, stop(other));
    eventually("both take writes", || [perm(&one), perm(&other)] == [6, 6]);
}

#[test]
fn values_without_a_time_settings_that_differ_and_a_silent_peer_are_problems() {
    let pair = Pair::new(&[]);
    let [one, other] = [0, 1].map(|index| {
        let home = TempDir::new().unwrap();
        let content = format!(r#"{{"configTable":{{"ns":{{"k":"{index}"}}}}}}"#);
        std::fs::write(home.path().join("kvConfig.json"), content).unwrap();
        pair.start(index, home)
    });
    other.connect().call(Request::new(318).body("orderMessageEnable=true")).assert_success();
    for kind in ["kv_differs", "settings_differ"] {
        eventually(kind, || [&one, &other].iter().all(|server| problems(server, kind).len() == 1));
    }
    assert_eq!([value(&one, "k").unwrap(), value(&other, "k").unwrap()], ["0", "1"]);
    other.connect().call(Request::put_kv("ns", "k", "1")).assert_success();
    eventually("it is settled", || {
        [&one, &other].iter().all(|server| problems(server, "kv_differs").is_empty())
    });

    let address = other.address().to_string();
    drop(other);
    eventually("it is missed", || problems(&one, "peer_unreachable").concat().contains(&address));
    assert_eq!(problems(&one, "peer_unreachable").len(), 1);
    let connections = || get(&one, "/metrics").1.contains("\nwaypost_connections 0\n");
    eventually("it has no connection to itself", connections);
}

#[test]
fn a_lone_server_restarts_with_the_brokers_that_still_answer() {
    let ((_reserved, address), [stays, dies]) = (peers::dead(), [(); 2].map(|()| TestServer::start(&[])));
    let start = |home| TestServer::start_in(home, &[("listenPort", &address.port().to_string()), HTTP]);
    // Like a broker, a name server answers a request that it does not know.
    let at = |name, host: &TestServer| Broker {
        address: host.address().to_string(),
        ..Broker::master(name, ["t"])
    };
    let server = start(TempDir::new().unwrap());
    let brokers = [at("stays", &stays), at("dies", &dies), Broker::master("never-answered", ["t"])];
    let connections = brokers.each_ref().map(|broker| server.join(broker));
    let offers = || server.connect().call(Request::new(22120).body("[]")).json().to_string();
    eventually("two have answered", || offers().matches("isTls").count() == 2);
    let home = stop(server);
    drop((connections, dies));

    let server = start(home);
    assert_eq!(server.connect().groups_of("t"), ["stays"]);
    let home = stop(server);
    let file = home.path().join(format!("kvConfig.127.0.0.1-{}.routes", address.port()));
    let saved = std::fs::read(&file).unwrap();
    let flipped = Vec::from_iter(saved.iter().map(|&byte| if byte == b'4' { b'5' } else { byte }));
    let mut home = Some(home);
    for damaged in [&saved[..saved.len() - 8], &flipped, b"waypost routes 2\n"] {
        std::fs::write(&file, damaged).unwrap();
        let server = start(home.take().unwrap());
        assert_eq!(server.connect().call(Request::route("t")).code(), 17);
        home = Some(stop(server));
    }
}

//! `mqcontroller`, and what the Controller's port shares with the name server.

use std::net::{SocketAddr, TcpStream};

use crate::cluster::Cluster;
use crate::common::{Broker, Client, Request, eventually};
use crate::process::{Home, Process, WAYPOST};
use crate::requests::*;
use crate::web::exchange;

/// Node `index` of three, from a file in the form that the official Helm chart writes.
fn launch(home: &Home, nodes: &[SocketAddr], index: usize) -> Process {
    let names = Vec::from_iter((0..3).map(|node| format!("mq-controller-{node}.mq-controller.default:9880")));
    let (addresses, host) =
        (Vec::from_iter(nodes.iter().map(SocketAddr::to_string)).join(","), nodes[index].ip());
    let file = format!(
        "controllerType=jRaft\njRaftGroupId=jRaft-controller-group\njRaftServerId = {}  \njRaftInitConf={}\n\
         jRaftControllerRPCAddr={addresses}\njRaftSnapshotIntervalSecs = 3600\ncontrollerStorePath=store\n\
         bindAddress={host}\nmetricsExporterType=PROM\nmetricsPromExporterHost={host}\nmetricsPromExporterPort={}\n",
        names[index],
        names.join(","),
        http(nodes[index]).port()
    );
    home.write("controller.conf", &file);
    home.write("mqcontroller", include_str!("../../dist/mqcontroller"));
    std::os::unix::fs::symlink(WAYPOST, home.path("waypost")).unwrap();
    let process =
        Process(home.command("sh").args(["mqcontroller", "-c", "controller.conf"]).spawn().unwrap());
    eventually("it has booted", || {
        home.read("stdout").ends_with("The Controller Server boot success. serializeType=JSON\n")
    });
    process
}

fn http(node: SocketAddr) -> SocketAddr {
    (node.ip(), node.port() + 100).into()
}

#[test]
fn a_rollout_that_waits_for_each_node_forms_a_group_and_opens_no_name_server() {
    let plan = Cluster::plan(3, &[]);
    let (nodes, homes) = ([0, 1, 2].map(|node| plan.address(node)), [(); 3].map(|()| Home::new()));
    let get = |node: usize, path| exchange(http(nodes[node]), &format!("GET {path} HTTP/1.0\r\n\r\n"));
    let mut processes = Vec::new();
    for (node, home) in homes.iter().enumerate() {
        processes.push(launch(home, &nodes, node));
        eventually("it is ready", || get(node, "/readyz").0 == 200);
    }
    eventually("all have a leader", || {
        (0..3).all(|node| get(node, "/metrics").1.contains("waypost_controller_has_leader 1"))
    });
    assert!(
        !get(0, "/metrics").1.contains("waypost_broker_groups")
            && TcpStream::connect((nodes[0].ip(), 9876)).is_err()
    );
    assert!(homes[0].read("logs/rocketmqlogs/controller.log").contains("boot success"));

    processes.truncate(1);
    eventually("the lost majority shows", || get(0, "/readyz").0 == 503);
    assert_eq!(get(0, "/healthz").0, 200);

    // A node that has lost its volume is no first rollout. Nor does a name server's damaged file concern it.
    let wiped = Home::new();
    std::fs::create_dir(wiped.path("namesrv")).unwrap();
    wiped.write("namesrv/kvConfig.json", "damaged");
    let _wiped = launch(&wiped, &nodes, 1);
    eventually("it has had time to be found", || get(1, "/api/v1/status").1.contains(r#""uptimeSeconds":7"#));
    assert_eq!(get(1, "/readyz").0, 503);
}

#[test]
fn a_name_server_with_a_controllers_file_warns() {
    let home = Home::new();
    home.serve(home.waypost().arg("-DcontrollerDLegerPeers=n0-127.0.0.1:1")).stop();
    assert!(home.read("stderr").contains("enableControllerInNamesrv=true, or use mqcontroller"));
}

#[test]
fn credentials_guard_this_port_too_and_leave_raft_alone() {
    let home = Home::new();
    home.write("keys", "fleet one broker\nops two admin");
    let cluster = Cluster::start(2, &[("credentialsFile", home.path("keys").to_str().unwrap())]);
    let mut client = Client::connect(cluster.address(0));
    let long = update_config(&format!("#{}\nprocessReadEvent=true", " ".repeat(30_000)));
    for (request, right, wrong) in [
        (long, ("ops", "two"), ("fleet", "one")),
        (Request::new(1010), ("ops", "two"), ("ops", "one")),
        (heartbeat(1), ("fleet", "one"), ("ops", "two")),
    ] {
        client.call(request.clone()).assert_refused(16, "no key of that role");
        client.call(request.clone().signed(wrong.0, wrong.1)).assert_refused(16, "no key of that role");
        client.call(request.signed(right.0, right.1)).assert_success();
    }
}

#[test]
fn a_setting_that_is_changed_on_this_port_wakes_route_watches() {
    let cluster = Cluster::start(1, &[]);
    let (mut client, watch) =
        (Client::connect(cluster.server(0).local_addr()), Request::new(22105).field("topic", "orders"));
    client.call(Broker::master("a", ["orders"]).registration()).assert_success();
    client.call(Request::put_kv("ORDER_TOPIC_CONFIG", "orders", "a:4")).assert_success();
    let digest = client.call(watch.clone()).field("routeDigest").unwrap().to_owned();
    client.send(watch.field("routeDigest", digest).field("holdMillis", 60_000));
    cluster.call(update_config("orderMessageEnable=true")).assert_success();
    assert_eq!(client.receive().json()["orderTopicConf"], "a:4");
}

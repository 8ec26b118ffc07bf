//! A store that an earlier release wrote, and one that can no longer be written.

use std::fs::{self, File};
use std::io;

use flate2::read::GzDecoder;

use crate::cluster::Cluster;
use crate::requests::*;

/// Never rewrite it. It has a vote, a snapshot with `broker-a`, a purged log, and `tail` in the entries after that.
const FORMAT_1: &[u8] = include_bytes!("store-format-1.redb.gz");

#[test]
fn a_store_of_format_1_opens_whole() {
    let mut cluster = Cluster::plan(1, &[]);
    fs::create_dir(cluster.store(0)).unwrap();
    let mut file = File::create(cluster.store(0).join("waypost-controller.redb")).unwrap();
    io::copy(&mut GzDecoder::new(FORMAT_1), &mut file).unwrap();
    cluster.start_node(0).unwrap();
    assert_eq!(cluster.master(), (1, 1));
    let info = cluster.call(replica_info());
    assert_eq!(info.field("masterAddress"), Some("broker-1:1"));
    assert_eq!(info.body, br#"{"syncStateSet":[1,2],"syncStateSetEpoch":2}"#);
    assert_eq!(cluster.call(next_id("tail")).field("nextBrokerId"), Some("2"));
    cluster.call(apply_id("tail", 2, "broker:2")).assert_success();
}

#[cfg(target_os = "linux")]
#[test]
fn after_a_disk_error_the_controller_stops_and_the_name_server_goes_on() {
    use std::net::{SocketAddr, TcpStream};
    use std::process::{Child, Command, Stdio};

    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use crate::cluster::NOT_LEADER;
    use crate::common::{Broker, Client, eventually};

    struct KilledOnDrop(Child);
    impl Drop for KilledOnDrop {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }

    let mut cluster = Cluster::plan(1, &[]);
    let [name_server, http] = [29_876, 29_877].map(|port| SocketAddr::new(cluster.address(0).ip(), port));
    cluster.settings.push(("listenPort".into(), name_server.port().to_string()));
    cluster.settings.push(("httpListenAddress".into(), http.to_string()));
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap '' XFSZ && exec "$@""#, "sh", env!("CARGO_BIN_EXE_waypost")]);
    command.args(cluster.settings_of(0).iter().map(|(key, value)| format!("-D{key}={value}")));
    let process = KilledOnDrop(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("it listens", || {
        [name_server, http, cluster.address(0)].iter().all(|address| TcpStream::connect(address).is_ok())
    });
    let mut client = cluster.connect(0);
    eventually("it serves", || client.call(apply_id(NAME, 1, "broker:1")).code() == 0);

    // From here on, every write to a file fails.
    let nothing = Rlimit { current: Some(0), maximum: Some(0) };
    prlimit(Some(Pid::from_child(&process.0)), Resource::Fsize, nothing).unwrap();
    assert_ne!(client.call(apply_id(NAME, 2, "broker:2")).code(), 0);
    eventually("the metrics show it", || {
        let mut scraper = Client::connect(http);
        scraper.send_bytes(b"GET /metrics HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n");
        io::read_to_string(scraper.stream).unwrap().contains("\nwaypost_controller_stopped 1\n")
    });
    client.call(replica_info()).assert_refused(NOT_LEADER, "not in leader state");
    let mut broker = Client::connect(name_server);
    broker.call(Broker::master(NAME, ["orders"]).registration()).assert_success();
    eventually("the route is served", || broker.groups_of("orders") == [NAME]);

    drop(process);
    cluster.start_node(0).unwrap();
    assert_eq!(cluster.call(next_id(NAME)).field("nextBrokerId"), Some("2"));
}

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::mock::{Dead, Mock, Reply};
use super::until;
use crate::client::{Discovery, Error, NameServers};
use crate::config::Config;
use crate::net::parse_list;
use crate::net::remoting::Remoting;
use crate::util::Task;

fn choose(
    explicit: Option<&str>,
    properties: &[(&str, &str)],
    environment: Option<&str>,
    unit: Option<&str>,
) -> Result<Discovery, Error> {
    let mut config = Config::default();
    properties.iter().for_each(|(key, value)| config.set(&format!("rocketmq.namesrv.{key}"), value).unwrap());
    Discovery::choose_with(explicit, config.settings(), environment, unit)
}

#[test]
fn sources_count_in_upstreams_order() {
    let list = |address: &str| Discovery::List(vec![address.to_owned()]);
    let both = [("addr", "property:1"), ("domain", "domain")];
    assert_eq!(choose(Some("own:1"), &both, Some("env:1"), None).unwrap(), list("own:1"));
    assert_eq!(choose(Some(" "), &both, Some("env:1"), None).unwrap(), list("property:1"));
    assert_eq!(choose(None, &both[1..], Some("env:1"), None).unwrap(), list("env:1"));
    assert!(matches!(choose(None, &both[1..], Some(""), None), Ok(Discovery::AddressServer(_))));
    let message = choose(None, &[], None, Some("unit")).unwrap_err().to_string();
    for way in ["-n", "rocketmq.namesrv.addr", "NAMESRV_ADDR", "rocketmq.namesrv.domain"] {
        assert!(message.contains(way), "{message}");
    }
}

#[test]
fn the_address_servers_url_is_upstreams() {
    let url = |properties, unit| match choose(None, properties, None, unit) {
        Ok(Discovery::AddressServer(server)) => server.url(),
        other => other.unwrap_err().to_string(),
    };
    assert_eq!(url(&[("domain", "a.test")], None), "http://a.test:8080/rocketmq/nsaddr");
    assert_eq!(
        url(&[("domain", "a.test:81"), ("domain.subgroup", "east")], Some("u1")),
        "http://a.test:81/rocketmq/east-u1?nofix=1"
    );
    assert!(url(&[("domain", "http://a.test")], None).contains("neither host nor host:port"));
    assert!(url(&[("domain", "a.test")], Some("a\r\nb")).contains("no URL path"));
}

#[test]
fn lists_are_read_as_people_type_them() {
    assert_eq!(parse_list(" a:1 ; b.test:2;;a:1;\r\n").unwrap(), ["a:1", "b.test:2"]);
    assert_eq!(parse_list("http://a:1/;[::1]:2;::1:3").unwrap(), ["a:1", "[::1]:2", "::1:3"]);
    for bad in ["a", "a:", ":1", "a:65536", "a:1,b:2", "a:1 b:2", "a:1；b:2", "<html>"] {
        assert_eq!(
            parse_list(bad).unwrap_err(),
            format!("{bad:?} is not host:port; write 'host1:9876;host2:9876'")
        );
    }
    let error = choose(None, &[], Some(";"), None).unwrap_err();
    assert_eq!(error.to_string(), "NAMESRV_ADDR: the list is empty");
}

async fn holding(topic: &'static str) -> Mock {
    Mock::start(move |_| Reply::code(0).body(json!({ "topicList": [topic] }))).await
}

#[tokio::test]
async fn one_call_passes_over_dead_busy_and_unready_servers() {
    let (dead, good) = (Dead::new(), holding("orders").await);
    let busy = Mock::start(|_| Reply::code(2)).await;
    let unready = Mock::start(|_| Reply::code(1).remark("name server not ready")).await;
    let list = [&dead.address, &busy.address, &unready.address, &good.address].map(String::clone).to_vec();
    let start = || NameServers::start(Discovery::List(list.clone()), Remoting::default());
    for _ in 0..20 {
        let servers = start().await; // In a new order each time.
        assert_eq!(servers.topics().await.unwrap(), ["orders"]);
        let detours = busy.seen(206).len() + unready.seen(206).len();
        servers.topics().await.unwrap();
        assert_eq!(busy.seen(206).len() + unready.seen(206).len(), detours, "it stays with the good one");
    }
    good.answer(|_| Reply::code(1).remark("disable"));
    assert!(matches!(start().await.topics().await, Err(Error::Refused { code: 1, .. })));
    good.answer(|_| Reply::close());
    let message = start().await.topics().await.unwrap_err().to_string();
    assert!(list.iter().all(|address| message.contains(address)), "{message}");
}

struct Http {
    authority: String,
    answer: Arc<Mutex<(u16, String)>>,
    requests: Arc<Mutex<Vec<String>>>,
    _serving: Task,
}

impl Http {
    async fn start(status: u16, body: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let authority = listener.local_addr().unwrap().to_string();
        let (answer, requests) =
            (Arc::new(Mutex::new((status, body.to_owned()))), Arc::<Mutex<Vec<_>>>::default());
        let shared = (answer.clone(), requests.clone());
        let serving = Task::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (mut stream, mut head) = (BufReader::new(stream), String::new());
                while stream.read_line(&mut head).await.unwrap() > 2 {}
                let (status, body) = shared.0.lock().clone();
                let response = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len());
                stream.write_all(response.as_bytes()).await.unwrap();
                stream.read_line(&mut head).await.ok(); // Until the client has read it and hangs up.
                shared.1.lock().push(head);
            }
        });
        Self { authority, answer, requests, _serving: serving }
    }

    async fn name_servers(&self) -> NameServers {
        let discovery = choose(None, &[("domain", &self.authority)], None, Some("u1")).unwrap();
        let servers = NameServers::start(discovery, Remoting::default()).await;
        until("the first fetch is done", || self.requests.lock().len() == 1).await;
        servers
    }

    async fn answer_after(&self, seconds: u64, status: u16, body: &str) {
        *self.answer.lock() = (status, body.to_owned());
        let before = self.requests.lock().len();
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        tokio::time::resume();
        until("the list is fetched again", || self.requests.lock().len() > before).await;
    }
}

#[tokio::test]
async fn the_list_follows_the_address_server_and_survives_its_failures() {
    let (first, second) = (holding("first").await, holding("second").await);
    let http = Http::start(200, &format!("\u{feff}\r\n{};\r\nignored", first.address)).await;
    let servers = http.name_servers().await;
    assert!(http.requests.lock()[0].starts_with("GET /rocketmq/nsaddr-u1?nofix=1 HTTP/1.1\r\n"));
    assert_eq!(servers.topics().await.unwrap(), ["first"]);
    http.answer_after(10, 200, &second.address).await;
    assert_eq!(servers.topics().await.unwrap(), ["second"]);
    for (status, body) in [(500, &*first.address), (200, " \n"), (200, "<html>Sign in</html>")] {
        http.answer_after(120, status, body).await;
        assert_eq!(servers.topics().await.unwrap(), ["second"]);
    }
}

#[tokio::test]
async fn without_a_list_each_call_asks_the_address_server() {
    let (server, http) = (holding("orders").await, Http::start(404, "").await);
    let servers = http.name_servers().await;
    let message = servers.topics().await.unwrap_err().to_string();
    assert!(message.contains(&http.authority) && message.contains("404"), "{message}");
    *http.answer.lock() = (200, server.address.clone());
    assert_eq!(servers.topics().await.unwrap(), ["orders"]);
}

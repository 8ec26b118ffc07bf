//! A program that uses all of the Rust API of release 2fa8856. The compiler checks it; it is never run.

#![expect(dead_code, reason = "it only has to compile")]

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use waypost::client::{Client, ClientConfig, Error, Message, Producer, Receipt, RouteWatch, SendStatus};
use waypost::{
    BrokerData, BrokerRegistration, ClusterInfo, Config, ConfigError, QueueData, QueueMapping, Refusal,
    Route, RouteReader, RouteTable, Server, ServerFailure, StartError,
};

fn traits() {
    fn sent<T: Send + 'static>() {}
    fn shared<T: Send + Sync + 'static>() {}
    fn cloned<T: Clone + Debug + Send + Sync>() {}
    fn body<T: Clone + Debug + Eq + Serialize + DeserializeOwned>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    let _ = [
        sent::<RouteTable>,
        shared::<Server>,
        shared::<RouteReader>,
        shared::<Producer>,
        shared::<RouteWatch>,
    ];
    let _ = [cloned::<Config>, cloned::<BrokerRegistration>, cloned::<ClientConfig>, cloned::<Client>];
    let _ = [cloned::<Message>, cloned::<Receipt>, cloned::<SendStatus>];
    let _ = [body::<Route>, body::<BrokerData>, body::<QueueData>, body::<QueueMapping>, body::<ClusterInfo>];
    let _ =
        [error::<ConfigError>, error::<StartError>, error::<ServerFailure>, error::<Refusal>, error::<Error>];
    let _ = <(Config, ClientConfig, Route, BrokerData, QueueData, ClusterInfo)>::default();
}

fn server() {
    let _: Result<Config, ConfigError> = Config::from_file("file");
    let _: fn(&mut Config, &str, &str) -> Result<(), ConfigError> = Config::set;
    let _: fn(Config) -> Result<Server, StartError> = Server::start;
    let _: fn(&Server) -> SocketAddr = Server::local_addr;
    let _: fn(&Server) -> Option<SocketAddr> = Server::http_addr;
    let _: fn(&Server, Duration) -> Option<ServerFailure> = Server::wait_for_failure;
    let _: fn(Server) = Server::stop;
}

fn route_table(config: &Config, now: Duration) {
    let mut table = RouteTable::new(config);
    let broker = BrokerRegistration::new("", "", 0_i64, "").topic("", 1_u16).data_version(1_i64);
    let _: Result<(), Refusal> = table.register(broker, now);
    let _ = [Refusal::SingleTopic, Refusal::NameTooLong(""), Refusal::TooManyTopics, Refusal::TooManyBrokers];
    let _ = [Refusal::TooManyPairs, Refusal::TooManyQueueConfigs, Refusal::TooManyQueueConfigsInGroup];
    let _ = Refusal::TooManyMappings;
    table.unregister("", "", "");
    table.expire(now);
    let reader: RouteReader = table.reader().clone();
    let _: (Option<Route>, Vec<String>, ClusterInfo) =
        (reader.route(""), reader.topics(), reader.cluster_info());
    let _: [bool; 2] = [reader.write_route_json("", &mut Vec::new()), reader.heartbeat("", "", now)];
}

fn bodies(route: Route, group: BrokerData, queues: QueueData, mapping: QueueMapping, clusters: ClusterInfo) {
    let _: (Vec<BrokerData>, Vec<QueueData>) = (route.broker_datas, route.queue_datas);
    let _: BTreeMap<String, Vec<String>> = route.filter_server_table;
    let _: BTreeMap<String, QueueMapping> = route.topic_queue_mapping_by_broker;
    let _: (BTreeMap<i64, String>, BTreeMap<i32, i32>) = (group.broker_addrs, mapping.curr_id_map);
    let _: [String; 5] = [group.broker_name, group.cluster, queues.broker_name, mapping.bname, mapping.scope];
    let _: [Option<String>; 3] = [route.order_topic_conf, group.zone_name, mapping.topic];
    let _: [i32; 4] = [queues.perm, queues.read_queue_nums, queues.write_queue_nums, queues.topic_sys_flag];
    let _: (bool, bool, i64, i32) =
        (group.enable_acting_master, mapping.dirty, mapping.epoch, mapping.total_queues);
    let _: BTreeMap<String, BrokerData> = clusters.broker_addr_table;
    let _: BTreeMap<String, BTreeSet<String>> = clusters.cluster_addr_table;
}

fn client(time: Duration) -> impl Future<Output = Result<(), Error>> + Send {
    let config = ClientConfig::default().name_servers("").properties(Config::default()).unit_name("");
    let config = config.credentials("", "", Some("")).poll_interval(time).heartbeat_interval(time);
    async move {
        let client = Client::start(config).await?;
        let _: (&str, Route, ClusterInfo) = (client.id(), client.route("").await?, client.clusters().await?);
        let _: (Vec<String>, Option<Route>) = (client.topics().await?, client.watch("").next().await?);
        let mut producer = Producer::start(&client, "")?;
        producer.set_send_timeout(time);
        producer.set_retries(1_usize);
        producer.set_max_body_bytes(1_usize);
        let receipt =
            producer.send(&Message::new("", "").tag("").key("").property("", "").sharding_key("")).await?;
        let _: [String; 3] = [receipt.message_id, receipt.offset_message_id, receipt.broker_name];
        let _: (i32, i64) = (receipt.queue_id, receipt.queue_offset);
        let _ = [receipt.status, SendStatus::Stored, SendStatus::SlaveNotAvailable];
        let _ = [SendStatus::FlushDiskTimeout, SendStatus::FlushSlaveTimeout];
        producer.shutdown().await;
        Ok(())
    }
}

fn client_errors(error: Error) {
    let _ =
        [Error::InvalidConfig, Error::UnknownTopic, Error::NoWritableQueue].map(|make| make(String::new()));
    let _ = [Error::InvalidGroup, Error::GroupInUse, Error::InvalidMessage].map(|make| make(String::new()));
    let _ = [Error::NoNameServer, Error::SendFailed].map(|make| make(vec![Error::NotConfigured]));
    match error {
        Error::AddressServer { url: address, cause, .. } | Error::BadReply { address, cause, .. } => {
            drop::<(String, String)>((address, cause));
        }
        Error::Connection { address, cause, .. } => drop::<(String, io::Error)>((address, cause)),
        Error::Timeout { address, after, .. } => drop::<(String, Duration)>((address, after)),
        Error::Refused { address, code, remark, .. } => {
            drop::<(String, i32, String)>((address, code, remark))
        }
        _ => {}
    }
}

//! Every setting, once. A row gives the field, its default, its key, and how it may be changed and shown.
//!
//! To add a setting, add a row here and one to `docs/configuration.md`; a test compares the two.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;

use super::AllowList;
use super::value::{
    ControllerType, EngineKind, ListenAddress, Secret, Value, Word, controller_is_built, host, within,
};
use crate::wire::HeaderForm;

/// What a request to update the configuration (318) does with a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Update {
    /// Takes effect at once.
    Now,
    /// Is saved, and takes effect at the next start.
    Restart,
    /// Is refused: upstream's black list, and whatever names a path, an address, an allow list or TLS.
    Refused,
}

pub(super) struct Row {
    pub key: &'static str,
    pub update: Update,
    pub ends_at_comment: bool,
    pub set: fn(&mut Settings, &str) -> Result<(), String>,
    /// `None` for a secret.
    pub show: fn(&Settings) -> Option<String>,
}

macro_rules! settings {
    ($($field:ident: $type:ty = $default:expr, $key:literal, $update:ident $(, $check:expr)?;)*) => {
        /// The value of every setting. `docs/configuration.md` says what each one means.
        #[derive(Clone, Debug)]
        pub(crate) struct Settings {
            $(pub $field: $type,)*
            /// The keys of [`WITHOUT_EFFECT`], kept only to be shown.
            pub(super) without_effect: BTreeMap<&'static str, String>,
        }

        impl Default for Settings {
            fn default() -> Self {
                let without_effect = WITHOUT_EFFECT.iter().map(|&(key, value)| (key, value.into())).collect();
                Self { $($field: $default,)* without_effect }
            }
        }

        pub(super) static ROWS: &[Row] = &[$(Row {
            key: $key,
            update: Update::$update,
            ends_at_comment: <$type>::ENDS_AT_COMMENT,
            set: |settings, text| {
                let value = <$type as Value>::parse(text)?;
                $($check(&value)?;)?
                settings.$field = value;
                Ok(())
            },
            show: |settings| settings.$field.show(),
        },)*];
    };
}

const MIB: usize = 1 << 20;
/// Upstream's numbers are Java `int`s. The same bound keeps our arithmetic on deadlines from overflowing.
const INT_MAX: u64 = i32::MAX as u64;
const INT_MAX_BYTES: usize = i32::MAX as usize;

settings! {
    bind_address: String = "0.0.0.0".into(), "bindAddress", Refused, host;
    listen_port: u16 = 9876, "listenPort", Refused;
    extra_listen_ports: Vec<u16> = Vec::new(), "extraListenPorts", Refused;
    server_socket_backlog: usize = 1024, "serverSocketBacklog", Restart, within(0..=INT_MAX_BYTES);
    server_socket_snd_buf_size: usize = 0, "serverSocketSndBufSize", Restart, within(0..=INT_MAX_BYTES);
    server_socket_rcv_buf_size: usize = 0, "serverSocketRcvBufSize", Restart, within(0..=INT_MAX_BYTES);
    server_channel_max_idle_time_seconds: u64 = 120, "serverChannelMaxIdleTimeSeconds", Now, within(0..=INT_MAX);
    serialize_type: HeaderForm = HeaderForm::Json, "rocketmq.serialize.type", Refused;
    enable_shutdown_gracefully: bool = false, "enableShutdownGracefully", Now;
    shutdown_wait_time_seconds: u64 = 30, "shutdownWaitTimeSeconds", Now, within(0..=INT_MAX);

    rocketmq_home: Option<PathBuf> = None, "rocketmqHome", Refused;
    kv_config_path: PathBuf = in_home("namesrv/kvConfig.json"), "kvConfigPath", Refused;
    config_store_path: PathBuf = in_home("namesrv/namesrv.properties"), "configStorePath", Refused;
    boot_log_path: Option<PathBuf> = None, "bootLogPath", Refused;
    config_black_list: String = "configBlackList;configStorePath;kvConfigPath".into(), "configBlackList", Refused;

    scan_not_active_broker_interval: u64 = 5000, "scanNotActiveBrokerInterval", Now, within(1..=INT_MAX);
    broker_silence_millis: u64 = 10_000, "brokerSilenceMillis", Restart, silence;
    broker_address_map_file: Option<PathBuf> = None, "brokerAddressMapFile", Refused;
    order_message_enable: bool = false, "orderMessageEnable", Now;
    return_order_topic_config_to_broker: bool = true, "returnOrderTopicConfigToBroker", Now;
    support_acting_master: bool = false, "supportActingMaster", Now;
    notify_min_broker_id_changed: bool = false, "notifyMinBrokerIdChanged", Now;
    delete_topic_with_broker_registration: bool = false, "deleteTopicWithBrokerRegistration", Now;
    enable_all_topic_list: bool = true, "enableAllTopicList", Now;
    enable_topic_list: bool = true, "enableTopicList", Now;
    need_wait_for_service: bool = false, "needWaitForService", Now;
    wait_seconds_for_service: u64 = 45, "waitSecondsForService", Now, within(0..=INT_MAX);

    cluster_test: bool = false, "clusterTest", Restart;
    product_env_name: String = "center".into(), "productEnvName", Refused;
    namesrv_addr: Option<String> = None, "rocketmq.namesrv.addr", Refused;
    namesrv_domain: Option<String> = None, "rocketmq.namesrv.domain", Refused;
    namesrv_domain_subgroup: Option<String> = None, "rocketmq.namesrv.domain.subgroup", Refused;

    http_listen_address: Option<ListenAddress> = None, "httpListenAddress", Refused;
    address_server_file: Option<PathBuf> = None, "addressServerFile", Refused;
    warm_start_peers: Option<Word> = None, "warmStartPeers", Refused;
    warm_start_timeout_seconds: u64 = 30, "warmStartTimeoutSeconds", Restart, within(1..=3600);
    hold_wiped_write_perm: bool = false, "holdWipedWritePerm", Restart;

    enable_controller_in_namesrv: bool = false, "enableControllerInNamesrv", Refused, controller_is_built;
    controller_only: bool = false, "controllerOnly", Refused, controller_is_built;
    controller_type: ControllerType = ControllerType::DLedger, "controllerType", Refused;
    controller_group: Option<Word> = None, "controllerDLegerGroup", Refused;
    controller_peers: Option<Word> = None, "controllerDLegerPeers", Refused;
    controller_self_id: Option<Word> = None, "controllerDLegerSelfId", Refused;
    controller_store_path: Option<PathBuf> = None, "controllerStorePath", Refused;
    controller_import_path: Option<PathBuf> = None, "controllerImportPath", Refused;
    controller_allow_list: AllowList = AllowList::default(), "controllerPeerAllowList", Refused;
    enable_elect_unclean_master: bool = false, "enableElectUncleanMaster", Now;
    elect_master_max_retry_count: u64 = 3, "electMasterMaxRetryCount", Now;
    notify_broker_role_changed: bool = true, "notifyBrokerRoleChanged", Now;
    scan_inactive_master_interval: u64 = 5000, "scanInactiveMasterInterval", Now, within(1..=INT_MAX);
    process_read_event: bool = false, "processReadEvent", Now;
    raft_election_timeout: u64 = 1000, "jRaftElectionTimeoutMs", Restart, within(100..=60_000);
    jraft_group: Word = Word("jRaft-Controller".into()), "jRaftGroupId", Refused;
    jraft_server_id: Word = Word("localhost:9880".into()), "jRaftServerId", Refused;
    jraft_peers: Word = Word("localhost:9880,localhost:9881,localhost:9882".into()), "jRaftInitConf", Refused;
    jraft_addresses: Word = Word("localhost:9770,localhost:9771,localhost:9772".into()), "jRaftControllerRPCAddr", Refused;
    metrics_exporter_type: Option<Word> = None, "metricsExporterType", Refused;
    metrics_prom_exporter_host: Option<Word> = None, "metricsPromExporterHost", Refused;
    metrics_prom_exporter_port: u16 = 5557, "metricsPromExporterPort", Refused;

    worker_threads: usize = 0, "workerThreads", Restart, within(0..=1024);
    pin_worker_threads: bool = false, "pinWorkerThreads", Restart;
    route_engine: EngineKind = EngineKind::Snapshot, "routeEngine", Restart;

    frame_max_length: usize = 16 * MIB, "frameMaxLength", Now, within(1024..=INT_MAX_BYTES);
    frame_timeout_seconds: u64 = 30, "frameTimeoutSeconds", Now, within(1..=INT_MAX);
    max_inflated_bytes: usize = 256 * MIB, "maxInflatedBytes", Now, within(1024..=INT_MAX_BYTES);
    max_name_length: usize = 1024, "maxNameLength", Now, within(1..=65_535);
    max_topics: usize = 5_000_000, "maxTopics", Now, within(1..=INT_MAX_BYTES);
    max_topic_group_pairs: usize = 50_000_000, "maxTopicGroupPairs", Now, within(1..=INT_MAX_BYTES);
    max_queue_configs: usize = 1_000_000, "maxQueueConfigs", Now, within(1..=INT_MAX_BYTES);
    max_queue_mappings: usize = 1_000_000, "maxQueueMappings", Now, within(0..=INT_MAX_BYTES);
    max_brokers: usize = 10_000, "maxBrokers", Now, within(1..=65_535);
    max_kv_bytes: usize = 64 * MIB, "maxKvBytes", Restart;
    max_connections: usize = 100_000, "maxConnections", Now, within(1..=INT_MAX_BYTES);
    max_connections_per_address: Option<NonZero<u32>> = None, "maxConnectionsPerAddress", Now;
    max_lookups_per_second_per_address: Option<NonZero<u32>> = None, "maxLookupsPerSecondPerAddress", Now;
    max_route_watches: usize = 100_000, "maxRouteWatches", Now, within(0..=INT_MAX_BYTES);
    max_buffered_bytes: usize = 1024 * MIB, "maxBufferedBytes", Now, within(1024..=usize::MAX / 2);

    broker_allow_list: AllowList = AllowList::default(), "brokerAllowList", Refused;
    admin_allow_list: AllowList = AllowList::default(), "adminAllowList", Refused;
    credentials_file: Option<PathBuf> = None, "credentialsFile", Refused;
    enforce_credentials: bool = true, "enforceCredentials", Refused;

    tls_config_file: PathBuf = "/etc/rocketmq/tls.properties".into(), "tls.config.file", Refused;
    tls_server_mode: Word = Word("permissive".into()), "tls.server.mode", Refused;
    tls_test_mode_enable: bool = true, "tls.test.mode.enable", Refused;
    tls_server_cert_path: Option<PathBuf> = None, "tls.server.certPath", Refused;
    tls_server_key_path: Option<PathBuf> = None, "tls.server.keyPath", Refused;
    tls_server_key_password: Secret = Secret::default(), "tls.server.keyPassword", Refused;
    tls_server_need_client_auth: Word = Word("none".into()), "tls.server.need.client.auth", Refused;
    tls_server_auth_client: bool = false, "tls.server.authClient", Refused;
    tls_server_trust_cert_path: Option<PathBuf> = None, "tls.server.trustCertPath", Refused;
    tls_enable: bool = false, "tls.enable", Refused;
    tls_client_cert_path: Option<PathBuf> = None, "tls.client.certPath", Refused;
    tls_client_key_path: Option<PathBuf> = None, "tls.client.keyPath", Refused;
    tls_client_key_password: Secret = Secret::default(), "tls.client.keyPassword", Refused;
    tls_client_auth_server: bool = false, "tls.client.authServer", Refused;
    tls_client_trust_cert_path: Option<PathBuf> = None, "tls.client.trustCertPath", Refused;
    tls_protocols: Option<Word> = None, "tls.protocols", Refused;
    tls_ciphers: Option<Word> = None, "tls.ciphers", Refused;
}

/// Upstream's other names for a setting, with the key that each stands for.
pub(super) const ALIASES: &[(&str, &str)] = &[
    ("com.rocketmq.remoting.frameMaxLength", "frameMaxLength"),
    ("com.rocketmq.remoting.socket.backlog", "serverSocketBacklog"),
    ("com.rocketmq.remoting.socket.rcvbuf.size", "serverSocketRcvBufSize"),
    ("com.rocketmq.remoting.socket.sndbuf.size", "serverSocketSndBufSize"),
    ("isProcessReadEvent", "processReadEvent"),
    ("rocketmq.home.dir", "rocketmqHome"),
    ("useTLS", "tls.enable"),
];

/// The Netty and thread-pool keys that upstream's 319 lists, with its defaults.
pub(super) const WITHOUT_EFFECT: &[(&str, &str)] = &[
    ("clientRequestThreadPoolNums", "8"),
    ("clientRequestThreadPoolQueueCapacity", "50000"),
    ("defaultThreadPoolNums", "16"),
    ("defaultThreadPoolQueueCapacity", "10000"),
    ("serverAsyncSemaphoreValue", "64"),
    ("serverCallbackExecutorThreads", "0"),
    ("serverNettyWorkerGroupEnable", "true"),
    ("serverOnewaySemaphoreValue", "256"),
    ("serverPooledByteBufAllocatorEnable", "true"),
    ("serverSelectorThreads", "3"),
    ("serverWorkerThreads", "8"),
    ("unRegisterBrokerQueueCapacity", "3000"),
    ("useEpollNativeSelector", "false"),
    ("writeBufferHighWaterMark", "0"),
    ("writeBufferLowWaterMark", "0"),
];

/// Keys without effect that are never shown.
pub(super) const UNLISTED: &[&str] = &[
    // Upstream's `NettyClientConfig`, whose `socksProxyConfig` holds passwords.
    "channelNotActiveInterval",
    "clientAsyncSemaphoreValue",
    "clientCallbackExecutorThreads",
    "clientChannelMaxIdleTimeSeconds",
    "clientCloseSocketIfTimeout",
    "clientOnewaySemaphoreValue",
    "clientPooledByteBufAllocatorEnable",
    "clientSocketRcvBufSize",
    "clientSocketSndBufSize",
    "clientWorkerThreads",
    "connectTimeoutMillis",
    "disableCallbackExecutor",
    "disableNettyWorkerGroup",
    "enableReconnectForGoAway",
    "enableTransparentRetry",
    "maxReconnectIntervalTimeSeconds",
    "scanAvailableNameSrv",
    "socksProxyConfig",
    // Those of upstream's `ControllerConfig` that tune its own consensus and metrics.
    "controllerRequestThreadPoolQueueCapacity",
    "controllerThreadPoolNums",
    "jRaftScanWaitTimeoutMs",
    "jRaftSnapshotIntervalSecs",
    "mappedFileSize",
    "metricGrpcExporterIntervalInMills",
    "metricGrpcExporterTimeOutInMills",
    "metricLoggingExporterIntervalInMills",
    "metricsGrpcExporterHeader",
    "metricsGrpcExporterTarget",
    "metricsInDelta",
    "metricsLabel",
];

fn silence(millis: &u64) -> Result<(), String> {
    if *millis == 0 {
        Ok(())
    } else {
        within(1000..=INT_MAX)(millis).map_err(|range| format!("{range}, or 0"))
    }
}

fn in_home(path: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(path)
}

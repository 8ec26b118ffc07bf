//! Request and response codes, under upstream's names.

/// Those of upstream's `RequestCode` that Waypost sends. Each port's table has the requests that it serves.
pub mod request {
    pub const GET_BROKER_RUNTIME_INFO: i32 = 28;
    pub const GET_MAX_OFFSET: i32 = 30;
    pub const HEART_BEAT: i32 = 34;
    pub const UNREGISTER_CLIENT: i32 = 35;
    pub const GET_ALL_CONSUMER_OFFSET: i32 = 43;
    pub const PUT_KV_CONFIG: i32 = 100;
    pub const GET_KV_CONFIG: i32 = 101;
    pub const DELETE_KV_CONFIG: i32 = 102;
    pub const REGISTER_BROKER: i32 = 103;
    pub const UNREGISTER_BROKER: i32 = 104;
    pub const GET_ROUTEINFO_BY_TOPIC: i32 = 105;
    pub const GET_BROKER_CLUSTER_INFO: i32 = 106;
    pub const GET_CONSUMER_CONNECTION_LIST: i32 = 203;
    pub const WIPE_WRITE_PERM_OF_BROKER: i32 = 205;
    pub const GET_ALL_TOPIC_LIST_FROM_NAMESERVER: i32 = 206;
    pub const DELETE_TOPIC_IN_NAMESRV: i32 = 216;
    pub const GET_KVLIST_BY_NAMESPACE: i32 = 219;
    pub const SEND_MESSAGE_V2: i32 = 310;
    pub const UPDATE_NAMESRV_CONFIG: i32 = 318;
    pub const GET_NAMESRV_CONFIG: i32 = 319;
    pub const ADD_WRITE_PERM_OF_BROKER: i32 = 327;
    pub const BROKER_HEARTBEAT: i32 = 904;
    pub const NOTIFY_MIN_BROKER_ID_CHANGE: i32 = 905;

    /// No broker knows it, so each answers at once and does nothing.
    pub const PROBE: i32 = 22100;
    /// Waypost's own: a look-up that waits for a change. It fits the `i16` of a binary header.
    pub const WATCH_ROUTE: i32 = 22105;
    /// Waypost's own: waits until any of many routes changes, and says which.
    pub const WATCH_ROUTES: i32 = 22111;
    /// Waypost's own: who asks for what.
    pub const GET_CLIENTS: i32 = 22106;
    /// Waypost's own, for warm starts and the command line.
    pub const GET_SERVER_STATE: i32 = 22107;
    pub const GET_ALL_ROUTES: i32 = 22108;
    pub const EXPLAIN_TOPIC: i32 = 22109;
    pub const GET_PROBLEMS: i32 = 22110;
    /// Waypost's own, between peers.
    pub const GET_OFFERS: i32 = 22120;
    pub const GET_ENTRIES: i32 = 22121;
}

/// From upstream's `ResponseCode`.
pub mod response {
    pub const SUCCESS: i32 = 0;
    pub const SYSTEM_ERROR: i32 = 1;
    pub const SYSTEM_BUSY: i32 = 2;
    pub const REQUEST_CODE_NOT_SUPPORTED: i32 = 3;
    pub const FLUSH_DISK_TIMEOUT: i32 = 10;
    pub const SLAVE_NOT_AVAILABLE: i32 = 11;
    pub const FLUSH_SLAVE_TIMEOUT: i32 = 12;
    pub const SERVICE_NOT_AVAILABLE: i32 = 14;
    pub const NO_PERMISSION: i32 = 16;
    pub const TOPIC_NOT_EXIST: i32 = 17;
    pub const QUERY_NOT_FOUND: i32 = 22;
    pub const NO_BUYER_ID: i32 = 204;
    pub const NOT_IN_CURRENT_UNIT: i32 = 205;
    pub const CONSUMER_NOT_ONLINE: i32 = 206;
    pub const FLOW_CONTROL: i32 = 215;
    pub const GO_AWAY: i32 = 1500;
}

/// The Controller's own, without upstream's `CONTROLLER_` prefix.
#[cfg(feature = "controller")]
pub mod controller {
    /// Those that Waypost sends. The table of the Controller's port has those that it serves.
    pub mod request {
        pub const GET_BROKER_HA_STATUS: i32 = 907;
        pub const ELECT_MASTER: i32 = 1002;
        pub const GET_SYNC_STATE_DATA: i32 = 1006;
        pub const GET_BROKER_EPOCH_CACHE: i32 = 1007;
        pub const NOTIFY_BROKER_ROLE_CHANGED: i32 = 1008;
        pub const GET_NEXT_BROKER_ID: i32 = 1012;

        /// Waypost's own, between the nodes of a group.
        pub const RAFT_MESSAGE: i32 = 23000;
        /// Waypost's own, from `waypost controller`.
        pub const GET_CONTROLLER_STATUS: i32 = 23010;
        pub const TRANSFER_LEADER: i32 = 23011;
        pub const ADD_CONTROLLER: i32 = 23012;
        pub const REMOVE_CONTROLLER: i32 = 23013;
    }

    pub mod response {
        pub const FENCED_MASTER_EPOCH: i32 = 2000;
        pub const FENCED_SYNC_STATE_SET_EPOCH: i32 = 2001;
        pub const INVALID_MASTER: i32 = 2002;
        pub const INVALID_REPLICAS: i32 = 2003;
        pub const MASTER_NOT_AVAILABLE: i32 = 2004;
        pub const INVALID_REQUEST: i32 = 2005;
        pub const BROKER_NOT_ALIVE: i32 = 2006;
        pub const NOT_LEADER: i32 = 2007;
        pub const BROKER_METADATA_NOT_EXIST: i32 = 2008;
        pub const INVALID_CLEAN_BROKER_METADATA: i32 = 2009;
        pub const BROKER_NEED_TO_BE_REGISTERED: i32 = 2010;
        pub const MASTER_STILL_EXIST: i32 = 2011;
        pub const ELECT_MASTER_FAILED: i32 = 2012;
        pub const ALTER_SYNC_STATE_SET_FAILED: i32 = 2013;
        pub const BROKER_ID_INVALID: i32 = 2014;
    }
}

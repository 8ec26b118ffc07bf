//! Every request that the name server serves: its code, who may ask, where it runs, and its handler.
//!
//! Dispatch, the allow lists and the labels of the metrics follow from a row. [`Handler`] explains the threads.

mod brokers;
mod clients;
mod clusters;
mod copies;
mod handler;
mod kv;
mod settings;
mod topics;

use self::Handler::{Disk, List, Lookup, Query, Steps, Watch, Worker, Writer};
pub use self::handler::{Handler, WorkerHandlerContext};
use super::mailbox::JobLane::{InOrder, Overtaking};
use crate::net::Access::{Admin, Anyone, Broker, BrokerOrAdmin};
use crate::net::table::{Row, requests};
use crate::wire::code::request::GET_ROUTEINFO_BY_TOPIC;

requests! {
    Handler;
    GET_ROUTEINFO_BY_TOPIC             = 105,   Anyone,        Lookup;
    WATCH_ROUTE                        = 22105, Anyone,        Watch;

    BROKER_HEARTBEAT                   = 904,   Broker,        Worker(brokers::heartbeat);
    QUERY_DATA_VERSION                 = 322,   Broker,        Worker(brokers::query_data_version);
    REGISTER_BROKER                    = 103,   Broker,        Steps(brokers::register);
    UNREGISTER_BROKER                  = 104,   Broker,        Writer(brokers::unregister);

    GET_BROKER_MEMBER_GROUP            = 901,   Anyone,        Worker(clusters::member_group);
    GET_BROKER_CLUSTER_INFO            = 106,   Anyone,        Query(Overtaking, clusters::info);
    WIPE_WRITE_PERM_OF_BROKER          = 205,   Admin,         Steps(clusters::wipe_write_perm);
    ADD_WRITE_PERM_OF_BROKER           = 327,   Admin,         Steps(clusters::add_write_perm);

    REGISTER_TOPIC_IN_NAMESRV          = 217,   BrokerOrAdmin, Steps(topics::register);
    DELETE_TOPIC_IN_NAMESRV            = 216,   Admin,         Writer(topics::delete);
    GET_ALL_TOPIC_LIST_FROM_NAMESERVER = 206,   Anyone,        List(Overtaking, topics::all);
    GET_TOPICS_BY_CLUSTER              = 224,   Anyone,        List(Overtaking, topics::of_cluster);
    GET_SYSTEM_TOPIC_LIST_FROM_NS      = 304,   Anyone,        Query(Overtaking, topics::of_system);
    GET_UNIT_TOPIC_LIST                = 311,   Anyone,        List(Overtaking, topics::of_units);
    GET_HAS_UNIT_SUB_TOPIC_LIST        = 312,   Anyone,        List(Overtaking, topics::with_unit_sub);
    GET_HAS_UNIT_SUB_UNUNIT_TOPIC_LIST = 313,   Anyone,        List(Overtaking, topics::with_unit_sub_only);

    PUT_KV_CONFIG                      = 100,   Admin,         Disk(kv::put);
    GET_KV_CONFIG                      = 101,   Anyone,        Query(InOrder, kv::get);
    DELETE_KV_CONFIG                   = 102,   Admin,         Disk(kv::delete);
    GET_KVLIST_BY_NAMESPACE            = 219,   Anyone,        List(InOrder, kv::list);

    UPDATE_NAMESRV_CONFIG              = 318,   Admin,         Disk(settings::update);
    GET_NAMESRV_CONFIG                 = 319,   Admin,         Query(InOrder, settings::list);

    GET_CLIENTS                        = 22106, Admin,         List(Overtaking, clients::report);
    GET_SERVER_STATE                   = 22107, Anyone,        List(Overtaking, copies::state);
    GET_ALL_ROUTES                     = 22108, Anyone,        List(Overtaking, copies::routes);
    EXPLAIN_TOPIC                      = 22109, Anyone,        Writer(topics::explain);
}

// Workers answer and count look-ups without reading the table, on these assumptions.
const _: () = assert!(matches!(REQUESTS.rows[0], Row { code: GET_ROUTEINFO_BY_TOPIC, access: Anyone, .. }));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_row() {
        let line = |row: &Row<_>| {
            let who = match row.access {
                Anyone => "anyone",
                Broker => "brokers",
                Admin => "admins",
                BrokerOrAdmin => "brokers, admins",
                #[cfg(feature = "controller")]
                _ => panic!("{} has a rule of the Controller's", row.name),
            };
            format!("| {} | `{}` | {who} |\n", row.code, row.name)
        };
        let table = format!("|---|---|---|\n{}\n", REQUESTS.rows.iter().map(line).collect::<String>());
        let page = include_str!("../../../docs/compatibility.md");
        assert!(page.contains(&table), "the requests in docs/compatibility.md should read:\n{table}");
    }
}

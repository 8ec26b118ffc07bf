//! Every request that the name server serves: its code, who may ask, its class in the budget, and its handler.
//!
//! Dispatch, the allow lists, the budget and the labels of the metrics follow from a row.

mod brokers;
mod clusters;
mod copies;
mod handler;
mod kv;
mod reports;
mod settings;
mod topics;

pub use self::brokers::disconnect;
use self::handler::Handler::{Lookup, Watch, Worker};
use self::handler::task;
pub use self::handler::{Call, Handler, authorize, note_refusal};
use super::budget::Class::{self, Immediate, Parked, Query, Read, Registration, Write};
use crate::net::Access::{Admin, Anyone, Broker, BrokerOrAdmin};
use crate::net::table::{Row, requests};
use crate::wire::code::request::GET_ROUTEINFO_BY_TOPIC;

requests! {
    (Class, Handler);
    GET_ROUTEINFO_BY_TOPIC             = 105,   Anyone,        Immediate,    Lookup;
    WATCH_ROUTE                        = 22105, Anyone,        Parked,       Watch;
    WATCH_ROUTES                       = 22111, Anyone,        Parked,       Watch;

    BROKER_HEARTBEAT                   = 904,   Broker,        Immediate,    Worker(brokers::heartbeat);
    QUERY_DATA_VERSION                 = 322,   Broker,        Immediate,    Worker(brokers::query_data_version);
    REGISTER_BROKER                    = 103,   Broker,        Registration, task!(brokers::register);
    UNREGISTER_BROKER                  = 104,   Broker,        Write,        task!(brokers::unregister);

    GET_BROKER_MEMBER_GROUP            = 901,   Anyone,        Immediate,    Worker(clusters::member_group);
    GET_BROKER_CLUSTER_INFO            = 106,   Anyone,        Query,        task!(clusters::info);
    WIPE_WRITE_PERM_OF_BROKER          = 205,   Admin,         Write,        task!(clusters::wipe_write_perm);
    ADD_WRITE_PERM_OF_BROKER           = 327,   Admin,         Write,        task!(clusters::add_write_perm);

    REGISTER_TOPIC_IN_NAMESRV          = 217,   BrokerOrAdmin, Write,        task!(topics::register);
    DELETE_TOPIC_IN_NAMESRV            = 216,   Admin,         Write,        task!(topics::delete);
    GET_ALL_TOPIC_LIST_FROM_NAMESERVER = 206,   Anyone,        Query,        task!(topics::all);
    GET_TOPICS_BY_CLUSTER              = 224,   Anyone,        Query,        task!(topics::of_cluster);
    GET_SYSTEM_TOPIC_LIST_FROM_NS      = 304,   Anyone,        Query,        task!(topics::of_system);
    GET_UNIT_TOPIC_LIST                = 311,   Anyone,        Query,        task!(topics::of_units);
    GET_HAS_UNIT_SUB_TOPIC_LIST        = 312,   Anyone,        Query,        task!(topics::with_unit_sub);
    GET_HAS_UNIT_SUB_UNUNIT_TOPIC_LIST = 313,   Anyone,        Query,        task!(topics::with_unit_sub_only);

    PUT_KV_CONFIG                      = 100,   Admin,         Write,        task!(kv::put);
    GET_KV_CONFIG                      = 101,   Anyone,        Read,         task!(kv::get);
    DELETE_KV_CONFIG                   = 102,   Admin,         Write,        task!(kv::delete);
    GET_KVLIST_BY_NAMESPACE            = 219,   Anyone,        Read,         task!(kv::list);

    UPDATE_NAMESRV_CONFIG              = 318,   Admin,         Write,        task!(settings::update);
    GET_NAMESRV_CONFIG                 = 319,   Admin,         Read,         task!(settings::list);

    GET_CLIENTS                        = 22106, Admin,         Query,        task!(reports::clients);
    GET_SERVER_STATE                   = 22107, Anyone,        Query,        task!(copies::state);
    GET_ALL_ROUTES                     = 22108, Anyone,        Query,        task!(copies::routes);
    EXPLAIN_TOPIC                      = 22109, Anyone,        Query,        task!(reports::explain_topic);
    GET_PROBLEMS                       = 22110, Anyone,        Query,        task!(reports::problems);
    GET_OFFERS                         = 22120, Anyone,        Query,        task!(copies::offers);
    GET_ENTRIES                        = 22121, Admin,         Query,        task!(copies::entries);
}

// Workers answer and count look-ups without reading the table, on these assumptions.
const _: () = assert!(matches!(REQUESTS.rows[0], Row { code: GET_ROUTEINFO_BY_TOPIC, access: Anyone, .. }));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_suits_its_handler() {
        for Row { name, handler, .. } in REQUESTS.rows {
            let suits = matches!(
                handler,
                (Immediate, Lookup | Worker(_))
                    | (Parked, Watch)
                    | (Registration | Write | Read | Query, Handler::Task(_))
            );
            assert!(suits, "{name}");
        }
    }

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

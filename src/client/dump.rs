//! All that one name server knows, read over the stock protocol and, from a Waypost, its own.
//! A warm start from a Java server copies it, and `diff` compares it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use hashbrown::HashMap;
use twox_hash::XxHash3_128;

use super::Error;
use super::name_servers::{CALL_TIME, LIST_TIME, read_route, read_topics};
use crate::net::remoting::{Pages, Remoting, Request, Response};
use crate::wire::body::{ClusterInfo, KvList, ORDER_TOPIC_NAMESPACE, Route};
use crate::wire::code::{request, response};
use crate::wire::state::ServerState;
use crate::wire::{AS_CLIENT_FIELD, NO_CLIENT};

/// Enough to hide the round trip, and few enough that the server's own clients do not queue behind them.
const LOOKUPS_IN_FLIGHT: usize = 128;

/// It fills as it reads, so what it has is of use after a failure too.
#[derive(Default)]
pub(crate) struct ServerDump {
    pub remoting: Remoting,
    pub address: String,
    pub clusters: ClusterInfo,
    /// On which `clusters` came.
    pub connection: Option<u64>,
    /// `None` from a Java server and from release 0.1.0.
    pub state: Option<ServerState>,
    /// By topic, without `broker_datas`: those may show a slave as the master, and `clusters` has the true ids.
    pub routes: HashMap<String, Arc<Route>>,
    /// By topic.
    pub order_topics: BTreeMap<String, String>,
}

impl ServerDump {
    pub fn new(remoting: &Remoting, address: &str) -> Self {
        Self { remoting: remoting.clone(), address: address.to_owned(), ..Self::default() }
    }

    pub async fn read_brokers(&mut self) -> Result<(), Error> {
        let reply = self.call(unmapped(request::GET_BROKER_CLUSTER_INFO)).await?.success()?;
        // Java logs an error for each request that it does not know.
        let is_same_stock_server = self.state.is_none() && self.connection == Some(reply.connection);
        let state: Option<ServerState> = match is_same_stock_server {
            true => None,
            false => self.call(Request::new(request::GET_SERVER_STATE)).await?.if_supported()?,
        };
        (self.clusters, self.connection, self.state) = (reply.json()?, Some(reply.connection), state);
        Ok(())
    }

    /// Reads the brokers, the drains and the order-topic entries, or reads them again.
    pub async fn read_tables(&mut self) -> Result<(), Error> {
        self.read_brokers().await?;
        let request =
            Request::new(request::GET_KVLIST_BY_NAMESPACE).field("namespace", ORDER_TOPIC_NAMESPACE);
        self.order_topics = match self.call(request).await? {
            reply if reply.code == response::QUERY_NOT_FOUND => BTreeMap::new(),
            reply => reply.success()?.json::<KvList>()?.table,
        };
        Ok(())
    }

    pub async fn list_topics(&self) -> Result<Vec<String>, Error> {
        let (mut pages, mut topics) =
            (Pages::of(Request::new(request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER)), Vec::new());
        while let Some(request) = pages.next_request() {
            topics.extend(read_topics(
                pages.take(self.remoting.call(&self.address, request, LIST_TIME).await?)?,
            )?);
        }
        Ok(topics)
    }

    /// Reads the routes of these topics, or reads them again. Calls `progress` after each.
    pub async fn read_routes(&mut self, topics: Vec<String>, progress: impl Fn()) -> Result<(), Error> {
        let Self { remoting, address, routes, .. } = self;
        let look_up = async |topic: String| {
            let request = unmapped(request::GET_ROUTEINFO_BY_TOPIC).field("topic", &topic);
            remoting.call(address, request, CALL_TIME).await.map(|reply| (topic, reply))
        };
        let mut replies = stream::iter(topics).map(look_up).buffer_unordered(LOOKUPS_IN_FLIGHT);
        // Most topics share their route with many others, which is then parsed and kept once.
        let mut by_digest = HashMap::new();
        while let Some((topic, reply)) = replies.next().await.transpose()? {
            let digest = (reply.code, XxHash3_128::oneshot(&reply.body));
            if !by_digest.contains_key(&digest) {
                let route = read_route(reply)?.filter(|route| !route.queue_datas.is_empty());
                by_digest
                    .insert(digest, route.map(|route| Arc::new(Route { broker_datas: Vec::new(), ..route })));
            }
            match &by_digest[&digest] {
                Some(route) => routes.insert(topic, Arc::clone(route)),
                None => routes.remove(&topic),
            };
            progress();
        }
        Ok(())
    }

    async fn call(&self, request: Request) -> Result<Response, Error> {
        Ok(self.remoting.call(&self.address, request, CALL_TIME).await?)
    }
}

fn unmapped(code: i32) -> Request {
    Request::new(code).field(AS_CLIENT_FIELD, NO_CLIENT)
}

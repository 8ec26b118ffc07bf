use std::fmt;
use std::sync::Arc;

use super::groups::ProducerGroups;
use super::route_cache::RouteCache;
use super::{ClientConfig, Discovery, Error, NameServers, RouteWatch, identity};
use crate::net::remoting::Remoting;
use crate::util::Task;
use crate::wire::body::{ClusterInfo, Route};

/// One client id, with the connections, routes and heartbeats that its producers share.
///
/// Clones are the same client. It stops when they, its producers and its watches have all been dropped.
#[derive(Clone)]
pub struct Client {
    name_servers: NameServers,
    pub(crate) remoting: Remoting,
    pub(super) routes: Arc<RouteCache>,
    pub(super) groups: Arc<ProducerGroups>,
    _tasks: Arc<[Task; 2]>,
}

impl Client {
    /// Fails only for a bad configuration: no name server has to be up yet.
    pub async fn start(config: ClientConfig) -> Result<Self, Error> {
        let (settings, unit) = (config.properties.settings(), config.unit_name.as_deref());
        let discovery = Discovery::choose(config.name_servers.as_deref(), settings, unit)?;
        let tls =
            crate::net::client_tls(settings).map_err(|error| Error::InvalidConfig(error.to_string()))?;
        let remoting = Remoting::new(tls, config.credentials);
        let name_servers = NameServers::start(discovery, remoting.clone()).await;
        let routes = Arc::new(RouteCache::new(name_servers.clone(), config.poll_interval));
        let groups =
            Arc::new(ProducerGroups::new(identity::client_id(unit), remoting.clone(), routes.clone()));
        let heartbeats = Task::spawn(groups.clone().send_heartbeats(config.heartbeat_interval));
        let tasks = [heartbeats, Task::spawn(routes.clone().keep_fresh())];
        Ok(Self { name_servers, remoting, routes, groups, _tasks: Arc::new(tasks) })
    }

    /// The id under which brokers list this client.
    pub fn id(&self) -> &str {
        &self.groups.client_id
    }

    /// Asks a name server where a topic lives now. The groups come in name order.
    pub async fn route(&self, topic: &str) -> Result<Route, Error> {
        self.name_servers.look_up(topic).await?.ok_or_else(|| Error::UnknownTopic(topic.to_owned()))
    }

    /// Follows a topic's route. Waypost reports a change as it happens; the Java NameServer is polled.
    pub fn watch(&self, topic: &str) -> RouteWatch {
        self.routes.watch(topic)
    }

    /// Asks a name server for all of its broker groups.
    pub async fn clusters(&self) -> Result<ClusterInfo, Error> {
        self.name_servers.clusters().await
    }

    /// Asks a name server for all of its topics, and sorts them.
    pub async fn topics(&self) -> Result<Vec<String>, Error> {
        self.name_servers.topics().await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Client").field("id", &self.id()).finish_non_exhaustive()
    }
}

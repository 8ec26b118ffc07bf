//! The server's own calls: notices to brokers (905), and look-ups that `clusterTest` sends on.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore};

use super::lookup::{Lookup, NoRouteRemark};
use crate::client::{Discovery, NameServers};
use crate::config::Settings;
use crate::net::client_tls;
use crate::net::remoting::{Remoting, Request};
use crate::net::reply::Reply;
use crate::routes::LowestIdNotice;
use crate::util::throttled;
use crate::wire::body::Route;
use crate::wire::code::{request, response};
use crate::wire::json;

const NOTICE_TIMEOUT: Duration = Duration::from_secs(3);

/// Any peer can register the addresses that notices go to, so the work that they cause is bounded.
const MAX_NOTICES_IN_FLIGHT: usize = 256;

pub struct OutgoingCalls {
    remoting: Remoting,
    notices: Arc<Semaphore>,
    /// Where `clusterTest` finds the production name servers.
    discovery: Option<Discovery>,
    production: OnceCell<NameServers>,
}

impl OutgoingCalls {
    pub fn new(settings: &Settings) -> Result<Self, Box<dyn Error>> {
        let discovery = settings
            .cluster_test
            .then(|| Discovery::choose(None, settings, Some(&settings.product_env_name)));
        Ok(Self {
            discovery: discovery
                .transpose()
                .map_err(|error| format!("clusterTest needs other name servers: {error}"))?,
            production: OnceCell::new(),
            remoting: Remoting::new(client_tls(settings)?, None),
            notices: Arc::new(Semaphore::new(MAX_NOTICES_IN_FLIGHT)),
        })
    }

    /// One call for each recipient, to be spawned.
    pub fn notices(&self, notice: &LowestIdNotice) -> impl Iterator<Item = impl Future<Output = ()> + use<>> {
        let mut request = Request::new(request::NOTIFY_MIN_BROKER_ID_CHANGE)
            .field("minBrokerId", notice.lowest_id)
            .field("minBrokerAddr", &notice.lowest_address);
        for (field, value) in
            [("offlineBrokerAddr", &notice.offline_address), ("haBrokerAddr", &notice.ha_address)]
        {
            if let Some(value) = value {
                request = request.field(field, value);
            }
        }
        notice.recipients.iter().map_while(move |address| {
            let Ok(permit) = Arc::clone(&self.notices).try_acquire_owned() else {
                throttled!(WARN, "dropped a notice to broker {address:?}: too many are under way");
                return None;
            };
            let (remoting, request, address) = (self.remoting.clone(), request.clone(), address.clone());
            Some(async move {
                if let Err(error) = remoting.send_oneway(&address, request, NOTICE_TIMEOUT).await {
                    throttled!(WARN, "cannot notify broker {address:?}: {:?}", error.to_string());
                }
                drop(permit);
            })
        })
    }

    /// As upstream, any failure reads as a topic that does not exist.
    pub async fn forward(&self, lookup: &Lookup<'_>) -> Reply {
        let discovery = || self.discovery.clone().expect("only clusterTest forwards");
        let production =
            self.production.get_or_init(|| NameServers::start(discovery(), self.remoting.clone())).await;
        let answer = production.call(lookup.to_forwarded_request()).await.inspect_err(|error| {
            throttled!(WARN, "cannot ask the production name servers: {:?}", error.to_string());
        });
        let found = answer.ok().filter(|answer| answer.code == response::SUCCESS);
        match found.and_then(|answer| json::parse::<Route>(&answer.body).ok()) {
            Some(route) => Reply::success().json(&route),
            None => Reply::new(response::TOPIC_NOT_EXIST, NoRouteRemark(&lookup.topic)),
        }
    }
}

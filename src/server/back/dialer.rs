//! The server's own calls: notices to brokers (905), and look-ups that `clusterTest` sends on.

use std::error::Error;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use crate::client::{Discovery, NameServers};
use crate::config::Settings;
use crate::net::client_tls;
use crate::net::remoting::{Remoting, Request};
use crate::routes::LowestIdNotice;
use crate::server::job::{Call, Job};
use crate::server::reply::{NoRoute, Reply};
use crate::server::request::{FORWARDED, Forward, ZONE_MODE, ZONE_NAME};
use crate::util::throttled;
use crate::wire::body::Route;
use crate::wire::code::{request, response};
use crate::wire::json;

const NOTICE_TIMEOUT: Duration = Duration::from_secs(3);

/// Any peer can register the addresses that notices go to, so the work that they cause is bounded.
const MAX_NOTICES_IN_FLIGHT: usize = 256;

pub struct Dialer {
    runtime: Runtime,
    remoting: Remoting,
    /// Where `clusterTest` finds the production name servers.
    production: Option<Discovery>,
}

impl Dialer {
    pub fn new(settings: &Settings) -> Result<Self, Box<dyn Error>> {
        let production = settings
            .cluster_test
            .then(|| Discovery::choose(None, settings, Some(&settings.product_env_name)));
        Ok(Self {
            production: production
                .transpose()
                .map_err(|error| format!("clusterTest needs other name servers: {error}"))?,
            remoting: Remoting::new(client_tls(settings)?, None),
            runtime: Builder::new_current_thread().enable_all().build()?,
        })
    }

    pub fn run(self, mut calls: UnboundedReceiver<Call>) {
        let Self { runtime, remoting, production } = self;
        runtime.block_on(async {
            let production = match production {
                Some(discovery) => Some(NameServers::start(discovery, remoting.clone()).await),
                None => None,
            };
            let mut notices = JoinSet::new();
            loop {
                match calls.recv().await {
                    Some(Call::Notify(notice)) => notify(&notice, &remoting, &mut notices),
                    Some(Call::Forward(Job { task, ticket })) => {
                        let production = production.clone().expect("only clusterTest forwards");
                        tokio::spawn(async move { ticket.complete(forward(task, &production).await) });
                    }
                    Some(Call::Halt) | None => return,
                }
            }
        });
        runtime.shutdown_background();
    }
}

fn notify(notice: &LowestIdNotice, remoting: &Remoting, in_flight: &mut JoinSet<()>) {
    let mut request = Request::new(request::NOTIFY_MIN_BROKER_ID_CHANGE)
        .field("minBrokerId", notice.lowest_id.to_string())
        .field("minBrokerAddr", &notice.lowest_address);
    for (field, value) in
        [("offlineBrokerAddr", &notice.offline_address), ("haBrokerAddr", &notice.ha_address)]
    {
        if let Some(value) = value {
            request = request.field(field, value);
        }
    }
    while in_flight.try_join_next().is_some() {}
    for address in &notice.recipients {
        if in_flight.len() >= MAX_NOTICES_IN_FLIGHT {
            throttled!(WARN, "dropped a notice to broker {address:?}: too many are under way");
            return;
        }
        let (remoting, request, address) = (remoting.clone(), request.clone(), address.clone());
        in_flight.spawn(async move {
            if let Err(error) = remoting.send_oneway(&address, request, NOTICE_TIMEOUT).await {
                throttled!(WARN, "cannot notify broker {address:?}: {:?}", error.to_string());
            }
        });
    }
}

/// As upstream, any failure reads as a topic that does not exist.
async fn forward(Forward { topic, zone }: Forward, production: &NameServers) -> Result<Reply, Reply> {
    let mut request =
        Request::new(request::GET_ROUTEINFO_BY_TOPIC).field("topic", &topic).field(FORWARDED, "true");
    if let Some(zone) = zone {
        request = request.field(ZONE_MODE, "true").field(ZONE_NAME, zone);
    }
    let answer = production.call(request).await.inspect_err(|error| {
        throttled!(WARN, "cannot ask the production name servers: {:?}", error.to_string());
    });
    let found = answer.ok().filter(|answer| answer.code == response::SUCCESS);
    let route = found.and_then(|answer| json::parse::<Route>(&answer.body).ok());
    route
        .map(|route| Reply::success().json(&route))
        .ok_or_else(|| Reply::new(response::TOPIC_NOT_EXIST, NoRoute(&topic)))
}

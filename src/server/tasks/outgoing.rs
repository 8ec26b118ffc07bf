//! The server's own calls: notices to brokers (905), and look-ups that `clusterTest` sends on.

use std::error::Error;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::job::OutgoingCall;
use crate::client::{Discovery, NameServers};
use crate::config::Settings;
use crate::net::client_tls;
use crate::net::remoting::{Remoting, Request};
use crate::net::reply::Reply;
use crate::routes::LowestIdNotice;
use crate::server::lifecycle::Lifecycle;
use crate::server::lookup::{Lookup, NoRouteRemark};
use crate::util::throttled;
use crate::wire::body::Route;
use crate::wire::code::{request, response};
use crate::wire::json;

const NOTICE_TIMEOUT: Duration = Duration::from_secs(3);

/// Any peer can register the addresses that notices go to, so the work that they cause is bounded.
const MAX_NOTICES_IN_FLIGHT: usize = 256;

pub struct OutgoingCalls {
    runtime: Runtime,
    remoting: Remoting,
    /// Where `clusterTest` finds the production name servers.
    production: Option<Discovery>,
}

impl OutgoingCalls {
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

    pub fn run(self, mut calls: UnboundedReceiver<OutgoingCall>, lifecycle: &Lifecycle) {
        let Self { runtime, remoting, production } = self;
        lifecycle.run_until_stopped(runtime, async {
            let production = match production {
                Some(discovery) => Some(NameServers::start(discovery, remoting.clone()).await),
                None => None,
            };
            let mut notices = JoinSet::new();
            while let Some(call) = calls.recv().await {
                match call {
                    OutgoingCall::Notify(notice) => notify(&notice, &remoting, &mut notices),
                    OutgoingCall::Forward(lookup, responder) => {
                        let production = production.clone().expect("only clusterTest forwards");
                        tokio::spawn(async move { responder.reply(forward(&lookup, &production).await) });
                    }
                }
            }
        });
    }
}

fn notify(notice: &LowestIdNotice, remoting: &Remoting, in_flight: &mut JoinSet<()>) {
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
async fn forward(lookup: &Lookup<'_>, production: &NameServers) -> Reply {
    let answer = production.call(lookup.to_forwarded_request()).await.inspect_err(|error| {
        throttled!(WARN, "cannot ask the production name servers: {:?}", error.to_string());
    });
    let found = answer.ok().filter(|answer| answer.code == response::SUCCESS);
    let route = found.and_then(|answer| json::parse::<Route>(&answer.body).ok());
    match route {
        Some(route) => Reply::success().json(&route),
        None => Reply::new(response::TOPIC_NOT_EXIST, NoRouteRemark(&lookup.topic)),
    }
}

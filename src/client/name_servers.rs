//! Calls to whichever name server answers.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::discovery::AddressServer;
use super::{Discovery, Error};
use crate::net::remoting::{Pages, Remoting, Request, Response};
use crate::util::Task;
use crate::wire::body::{ClusterInfo, Route, TopicList};
use crate::wire::code::{request, response};

/// Upstream's `mqClientApiTimeout`.
pub(crate) const CALL_TIME: Duration = Duration::from_secs(3);
/// The list of a million topics takes a Java server seconds.
pub(crate) const LIST_TIME: Duration = Duration::from_secs(20);
const FIRST_REFETCH: Duration = Duration::from_secs(10);
const REFETCH_INTERVAL: Duration = Duration::from_secs(120);
/// The Java server logs an error for each unknown request, but may one day be replaced at its address.
const WATCH_RETRY_INTERVAL: Duration = Duration::from_secs(600);

/// Stays with one server for as long as it serves. Clones share the list and the choice.
#[derive(Clone)]
pub(crate) struct NameServers {
    remoting: Remoting,
    list: Arc<List>,
    /// The server that last refused a route watch, and when.
    lacks_watch: Arc<Mutex<Option<(String, Instant)>>>,
    _refetching: Option<Arc<Task>>,
}

#[derive(Default)]
struct List {
    source: Option<AddressServer>,
    /// In the order in which they are tried.
    addresses: Mutex<Vec<String>>,
}

impl NameServers {
    /// Asks the address server, if that is the source. Its failure shows in the calls that follow.
    pub async fn start(discovery: Discovery, remoting: Remoting) -> Self {
        let mut list = List::default();
        match discovery {
            Discovery::List(addresses) => _ = list.replace(addresses),
            Discovery::AddressServer(server) => list.source = Some(server),
        }
        let list = Arc::new(list);
        list.refetch_or_warn().await;
        let refetching = list.source.is_some().then(|| Arc::new(Task::spawn(list.clone().keep_fresh())));
        Self { remoting, list, lacks_watch: Arc::default(), _refetching: refetching }
    }

    /// The first response of a server that is alive and ready, whatever its code.
    pub async fn call(&self, request: Request) -> Result<Response, Error> {
        self.call_within(request, CALL_TIME).await
    }

    /// Each server that is tried has `limit` to answer.
    pub(super) async fn call_within(&self, request: Request, limit: Duration) -> Result<Response, Error> {
        if self.list.addresses.lock().is_empty() {
            self.list.refetch().await?;
        }
        let addresses = self.list.addresses.lock().clone();
        let mut failures = Vec::new();
        for address in addresses {
            let failure = match self.remoting.call(&address, request.clone(), limit).await {
                Ok(response) if cannot_serve(&response) => response.into_refusal(),
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            debug!("passing over a name server: {failure}");
            self.list.addresses.lock().sort_by_key(|other| *other == address);
            failures.push(failure.into());
        }
        Err(Error::NoNameServer(failures))
    }

    pub(super) async fn look_up(&self, topic: &str) -> Result<Option<Route>, Error> {
        read_route(self.call(Request::new(request::GET_ROUTEINFO_BY_TOPIC).field("topic", topic)).await?)
    }

    pub(super) fn may_have_watch(&self) -> bool {
        self.lacks_watch.lock().as_ref().is_none_or(|(address, since)| {
            since.elapsed() > WATCH_RETRY_INTERVAL || self.list.addresses.lock().first() != Some(address)
        })
    }

    pub(super) fn note_lacks_watch(&self, address: String) {
        *self.lacks_watch.lock() = Some((address, Instant::now()));
    }

    pub async fn clusters(&self) -> Result<ClusterInfo, Error> {
        Ok(self.call(Request::new(request::GET_BROKER_CLUSTER_INFO)).await?.success()?.json()?)
    }

    /// Sorted.
    pub async fn topics(&self) -> Result<Vec<String>, Error> {
        let (mut pages, mut topics) =
            (Pages::of(Request::new(request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER)), Vec::new());
        while let Some(request) = pages.next_request() {
            topics.extend(read_topics(pages.take(self.call_within(request, LIST_TIME).await?)?)?);
        }
        topics.sort_unstable();
        Ok(topics)
    }
}

fn cannot_serve(response: &Response) -> bool {
    match response.code {
        response::SYSTEM_BUSY | response::GO_AWAY => true,
        response::SYSTEM_ERROR => response.remark.as_deref() == Some("name server not ready"),
        _ => false,
    }
}

/// Java lists groups in hash order; sorted, equal routes compare equal. `None`: there is no such topic.
pub(crate) fn read_route(response: Response) -> Result<Option<Route>, Error> {
    if response.code == response::TOPIC_NOT_EXIST {
        return Ok(None);
    }
    let mut route: Route = response.success()?.json()?;
    route.broker_datas.sort_by(|a, b| a.broker_name.cmp(&b.broker_name));
    route.queue_datas.sort_by(|a, b| a.broker_name.cmp(&b.broker_name));
    Ok(Some(route))
}

pub(super) fn read_topics(mut response: Response) -> Result<Vec<String>, Error> {
    if let Some(remark) = response.remark.as_mut().filter(|remark| *remark == "disable") {
        remark.push_str(" (enableAllTopicList is false there)");
    }
    Ok(response.success()?.json::<TopicList>()?.topic_list)
}

impl List {
    async fn keep_fresh(self: Arc<Self>) {
        tokio::time::sleep(FIRST_REFETCH).await;
        loop {
            self.refetch_or_warn().await;
            tokio::time::sleep(REFETCH_INTERVAL).await;
        }
    }

    async fn refetch_or_warn(&self) {
        if let Err(error) = self.refetch().await {
            warn!("{error}");
        }
    }

    async fn refetch(&self) -> Result<(), Error> {
        let Some(source) = &self.source else { return Ok(()) };
        let addresses = source.fetch().await?;
        if self.replace(addresses.clone()) {
            info!("{} lists the name servers {addresses:?}", source.url());
        }
        Ok(())
    }

    /// Shuffled, so that clients spread over the servers. The one in use stays first if it is still listed.
    fn replace(&self, mut fresh: Vec<String>) -> bool {
        let mut addresses = self.addresses.lock();
        if fresh.len() == addresses.len() && fresh.iter().all(|address| addresses.contains(address)) {
            return false;
        }
        fastrand::shuffle(&mut fresh);
        fresh.sort_by_key(|address| Some(address) != addresses.first());
        *addresses = fresh;
        true
    }
}

//! The routes of the topics that have been sent to, kept fresh by one watch and by a poll.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::{debug, warn};

use super::queues::PublishQueues;
use super::watch::ChangedTopics;
use super::{Error, NameServers, RouteWatch};
use crate::wire::body::{Route, TEMPLATE_TOPIC};

pub(super) const NEW_TOPIC_QUEUES: i32 = 4;

/// Topics that are first used within this time join the watch together.
const GATHERING_TIME: Duration = Duration::from_millis(100);
const LOOKUPS_AT_ONCE: usize = 32;

pub(super) struct RouteCache {
    name_servers: NameServers,
    poll_interval: Duration,
    topics: Mutex<HashMap<String, Arc<CachedRoute>>>,
    added: Notify,
    /// Held for a round of look-ups, so that a slow poll cannot undo a newer change. It says whether the last round failed.
    round: tokio::sync::Mutex<bool>,
    /// Signalled when the set of brokers may have changed.
    pub changed: Notify,
}

pub(super) struct CachedRoute {
    route: Route,
    /// The topic has never had a route of its own.
    from_template: bool,
    pub queues: PublishQueues,
}

impl RouteCache {
    pub fn new(name_servers: NameServers, poll_interval: Duration) -> Self {
        let (topics, added, round, changed) = Default::default();
        Self { name_servers, poll_interval, topics, added, round, changed }
    }

    pub fn watch(&self, topic: &str) -> RouteWatch {
        RouteWatch::new(self.name_servers.clone(), topic, self.poll_interval)
    }

    pub fn cached(&self, topic: &str) -> Option<Arc<CachedRoute>> {
        self.topics.lock().get(topic).cloned()
    }

    /// Asks a name server only if the cache has no queue to write.
    pub async fn for_sending(&self, topic: &str) -> Result<Arc<CachedRoute>, Error> {
        let before = self.cached(topic);
        if let Some(usable) = before.as_ref().filter(|cached| !cached.queues.is_empty()) {
            return Ok(usable.clone());
        }
        let answer = self.name_servers.look_up(topic).await?;
        let Some(fresh) = interpret(&self.name_servers, answer, before.as_deref()).await? else {
            return before.ok_or_else(|| Error::UnknownTopic(topic.to_owned()));
        };
        // A slow look-up must not undo a newer change.
        Ok(self.put(topic, fresh, |current| before.is_some_and(|before| Arc::ptr_eq(&before, current))))
    }

    /// The addresses in the cached routes whose broker id passes `wanted`. A broker that has left every route
    /// is thereby forgotten.
    pub fn brokers(&self, wanted: impl Fn(i64) -> bool) -> BTreeSet<String> {
        let routes: Vec<_> = self.topics.lock().values().cloned().collect();
        let members =
            routes.iter().flat_map(|cached| &cached.route.broker_datas).flat_map(|group| &group.broker_addrs);
        members.filter(|&(&id, _)| wanted(id)).map(|(_, address)| address.clone()).collect()
    }

    pub async fn keep_fresh(self: Arc<Self>) {
        self.added.notified().await;
        tokio::join!(self.follow_changes(), self.poll());
    }

    async fn follow_changes(&self) {
        let mut watch = ChangedTopics::new(self.name_servers.clone());
        loop {
            let topics = self.names();
            let more_topics = async {
                self.added.notified().await;
                sleep(GATHERING_TIME).await;
            };
            tokio::select! {
                changed = watch.next(&topics) => self.refresh(changed).await,
                () = more_topics => {}
            }
        }
    }

    /// For a server that has no watch or no room for one, and for the topics that borrow the template's route.
    async fn poll(&self) {
        loop {
            sleep(self.poll_interval).await;
            self.refresh(self.names()).await;
        }
    }

    async fn refresh(&self, topics: Vec<String>) {
        if topics.is_empty() {
            return;
        }
        let mut has_failed = self.round.lock().await;
        let outcomes =
            stream::iter(topics).map(|topic| self.refresh_one(topic)).buffer_unordered(LOOKUPS_AT_ONCE);
        let failure = outcomes.collect::<Vec<_>>().await.into_iter().find_map(Result::err);
        if !std::mem::replace(&mut *has_failed, failure.is_some())
            && let Some(error) = failure
        {
            warn!("keeping the last routes: {error}");
        }
    }

    async fn refresh_one(&self, topic: String) -> Result<(), Error> {
        let Some(cached) = self.cached(&topic) else { return Ok(()) };
        let answer = self.name_servers.look_up(&topic).await?;
        match interpret(&self.name_servers, answer, Some(&cached)).await? {
            Some(fresh) => drop(self.put(&topic, fresh, |_| true)),
            None => debug!("keeping the last route of {topic:?}, which now has none"),
        }
        Ok(())
    }

    /// Gives what is then cached.
    fn put(
        &self,
        topic: &str,
        fresh: Arc<CachedRoute>,
        may_replace: impl FnOnce(&Arc<CachedRoute>) -> bool,
    ) -> Arc<CachedRoute> {
        let mut topics = self.topics.lock();
        if let Some(current) = topics.get(topic) {
            let is_same = (&current.route, current.from_template) == (&fresh.route, fresh.from_template);
            if is_same || !may_replace(current) {
                return current.clone();
            }
        }
        if topics.insert(topic.to_owned(), fresh.clone()).is_none() {
            self.added.notify_one();
        }
        self.changed.notify_one();
        fresh
    }

    fn names(&self) -> Vec<String> {
        self.topics.lock().keys().cloned().collect()
    }
}

/// What to cache after a name server's `answer`. `None` keeps what is there: a server that has just started
/// knows no topic, and that must not stop the sending.
async fn interpret(
    name_servers: &NameServers,
    answer: Option<Route>,
    cached: Option<&CachedRoute>,
) -> Result<Option<Arc<CachedRoute>>, Error> {
    let from_template = answer.is_none();
    let route = if from_template && cached.is_none_or(|cached| cached.from_template) {
        name_servers.look_up(TEMPLATE_TOPIC).await?.map(narrowed)
    } else {
        answer
    };
    Ok(route.map(|route| Arc::new(CachedRoute { queues: PublishQueues::new(&route), route, from_template })))
}

fn narrowed(mut template: Route) -> Route {
    for data in &mut template.queue_datas {
        data.read_queue_nums = data.read_queue_nums.min(NEW_TOPIC_QUEUES);
        data.write_queue_nums = data.read_queue_nums;
    }
    template
}

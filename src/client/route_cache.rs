//! The routes of the topics that have been sent to, each kept fresh by a task.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{debug, warn};

use super::queues::PublishQueues;
use super::{Error, NameServers, RouteWatch};
use crate::util::Task;
use crate::wire::body::Route;

/// Brokers that create topics on demand publish this one, and its route stands in for a new topic's.
pub(super) const TEMPLATE_TOPIC: &str = "TBW102";
pub(super) const NEW_TOPIC_QUEUES: i32 = 4;

pub(super) struct RouteCache {
    name_servers: NameServers,
    poll_interval: Duration,
    topics: Mutex<HashMap<String, (Arc<Entry>, Task)>>,
    /// Signalled when the set of brokers may have changed.
    pub changed: Arc<Notify>,
}

pub(super) struct CachedRoute {
    route: Route,
    /// The topic has never had a route of its own.
    from_template: bool,
    pub queues: PublishQueues,
}

struct Entry {
    current: Mutex<Arc<CachedRoute>>,
    changed: Arc<Notify>,
}

impl RouteCache {
    pub fn new(name_servers: NameServers, poll_interval: Duration) -> Self {
        Self { name_servers, poll_interval, topics: Mutex::default(), changed: Arc::default() }
    }

    pub fn watch(&self, topic: &str) -> RouteWatch {
        RouteWatch::new(self.name_servers.clone(), topic, self.poll_interval)
    }

    pub fn cached(&self, topic: &str) -> Option<Arc<CachedRoute>> {
        self.topics.lock().get(topic).map(|(entry, _)| entry.get())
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
        let mut topics = self.topics.lock();
        let (entry, _) = topics.entry(topic.to_owned()).or_insert_with(|| self.follow(topic, fresh.clone()));
        if let Some(before) = before {
            entry.replace(fresh, Some(&before));
        }
        Ok(entry.get())
    }

    /// The addresses in the cached routes whose broker id passes `wanted`. A broker that has left every route
    /// is thereby forgotten.
    pub fn brokers(&self, wanted: impl Fn(i64) -> bool) -> BTreeSet<String> {
        let routes: Vec<_> = self.topics.lock().values().map(|(entry, _)| entry.get()).collect();
        let members =
            routes.iter().flat_map(|cached| &cached.route.broker_datas).flat_map(|group| &group.broker_addrs);
        members.filter(|&(&id, _)| wanted(id)).map(|(_, address)| address.clone()).collect()
    }

    fn follow(&self, topic: &str, first: Arc<CachedRoute>) -> (Arc<Entry>, Task) {
        let entry = Arc::new(Entry { current: Mutex::new(first), changed: self.changed.clone() });
        self.changed.notify_one();
        let task = entry.clone().keep_fresh(topic.to_owned(), self.watch(topic), self.name_servers.clone());
        (entry, Task::spawn(task))
    }
}

impl Entry {
    fn get(&self) -> Arc<CachedRoute> {
        self.current.lock().clone()
    }

    /// With `only_over`, only that route is replaced, so that a slow look-up cannot undo a newer change.
    fn replace(&self, fresh: Arc<CachedRoute>, only_over: Option<&Arc<CachedRoute>>) {
        let mut current = self.current.lock();
        let differs = (&current.route, current.from_template) != (&fresh.route, fresh.from_template);
        if differs && only_over.is_none_or(|expected| Arc::ptr_eq(expected, &current)) {
            *current = fresh;
            self.changed.notify_one();
        }
    }

    async fn keep_fresh(self: Arc<Self>, topic: String, mut watch: RouteWatch, name_servers: NameServers) {
        let mut failing = false;
        loop {
            let fresh =
                async { interpret(&name_servers, watch.next_answer().await?, Some(&self.get())).await }.await;
            let failed_before = std::mem::replace(&mut failing, fresh.is_err());
            match fresh {
                Ok(Some(fresh)) => self.replace(fresh, None),
                Ok(None) => debug!("keeping the last route of {topic:?}, which now has none"),
                Err(_) if failed_before => {}
                Err(error) => warn!("keeping the last route of {topic:?}: {error}"),
            }
        }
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

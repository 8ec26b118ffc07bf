//! The tasks of one node, and the one failure that stops its part in Raft.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{oneshot, watch};
use tracing::error;

tokio::task_local! {
    /// openraft spawns through a function that takes no context.
    static CURRENT: Arc<Tasks>;
}

type Executor = Box<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>;

pub struct Tasks {
    /// tokio's, or the simulation's.
    executor: Executor,
    failure: watch::Sender<Option<String>>,
}

impl Tasks {
    pub fn new(executor: impl Fn(BoxFuture<'static, ()>) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { executor: Box::new(executor), failure: watch::Sender::new(None) })
    }

    pub fn on_tokio() -> Arc<Self> {
        Self::new(|task| drop(tokio::spawn(task)))
    }

    pub fn current() -> Arc<Self> {
        CURRENT.get()
    }

    /// If `work` panics, the node stops and the receiver gets an error.
    pub fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, receiver) = oneshot::channel();
        let task = AssertUnwindSafe(Box::pin(work)).catch_unwind().map(|outcome| match outcome {
            Ok(value) => drop(sender.send(value)),
            Err(panic) => Self::current().fail(format!("it panicked: {}", panic_message(&*panic))),
        });
        (self.executor)(Box::pin(CURRENT.scope(Arc::clone(self), task)));
        receiver
    }

    /// Only the first cause is kept, since the later ones follow from it.
    pub fn fail(&self, cause: String) {
        if self.failure().is_none() {
            error!("the Controller has stopped until the next start, and routes are still served: {cause}");
            self.failure.send_replace(Some(cause));
        }
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }

    pub async fn failed(&self) {
        let _ = self.failure.subscribe().wait_for(Option::is_some).await;
    }
}

/// Spawns a task of the node that is running.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> oneshot::Receiver<T> {
    Tasks::current().spawn(work)
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

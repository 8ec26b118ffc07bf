//! Small tools that know nothing of RocketMQ.

pub(crate) mod durable;
pub(crate) mod followed_file;
mod pause;
pub(crate) mod throttle;

pub(crate) use self::pause::PauseDetector;
pub(crate) use self::throttle::throttled;

/// A tokio task that is aborted when its owner drops it.
#[derive(Debug)]
pub(crate) struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

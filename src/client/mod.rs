//! The client's half of name service.

mod discovery;
mod error;
mod name_servers;
mod remoting;

pub(crate) use discovery::Discovery;
pub use error::Error;
pub(crate) use name_servers::NameServers;
pub(crate) use remoting::{Remoting, Request, Response};

/// No lock here is held across an `await` or around code that can leave its value half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A background task that ends with its owner.
#[derive(Debug)]
struct Task(tokio::task::JoinHandle<()>);

impl Task {
    fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

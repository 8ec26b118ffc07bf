//! Starting threads, and ending them together.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::lifecycle::Lifecycle;

/// Dropping it stops the threads and waits for them.
pub struct Threads {
    pub lifecycle: Arc<Lifecycle>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub fn new(lifecycle: Arc<Lifecycle>) -> Self {
        Self { lifecycle, handles: Vec::new() }
    }

    /// If one thread dies, all stop: a server without its writer would hand out stale routes for ever.
    pub fn spawn(&mut self, name: &str, run: impl FnOnce(&Lifecycle) + Send + 'static) -> Result<(), String> {
        let (lifecycle, own_name) = (Arc::clone(&self.lifecycle), name.to_owned());
        let handle = thread::Builder::new().name(name.to_owned()).spawn(move || {
            let panic = panic::catch_unwind(AssertUnwindSafe(|| run(&lifecycle))).err();
            let message = panic.as_deref().and_then(|payload| {
                payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied())
            });
            lifecycle.stop(Some(format!(
                "the {own_name} thread died: {}",
                message.unwrap_or("no cause is known")
            )));
        });
        self.handles.push(handle.map_err(|error| format!("cannot start the {name} thread: {error}"))?);
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.lifecycle.stop(None);
        for handle in self.handles.drain(..) {
            let _ = handle.join();
        }
    }
}

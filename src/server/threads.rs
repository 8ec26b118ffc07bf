//! Starting threads, and ending them together.

use std::error::Error;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};

use super::lifecycle::Lifecycle;
use super::memory_trim::{TRIM_AFTER_IDLE, trim};

/// At this niceness a thread gets a third of a core that a worker also wants all of.
const NICENESS: i32 = 3;

/// How long a stop waits for the pool, where a disk or a name look-up may hang.
const POOL_STOP_TIME: Duration = Duration::from_secs(1);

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
    pub fn spawn<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        shared: &Arc<T>,
        run: impl FnOnce(&Arc<T>) + Send + 'static,
    ) -> Result<(), String> {
        let (lifecycle, shared, what) =
            (Arc::clone(&self.lifecycle), Arc::clone(shared), format!("the {name} thread"));
        let handle = thread::Builder::new().name(name.to_owned()).spawn(move || {
            lifecycle.fail(&what, panic::catch_unwind(AssertUnwindSafe(|| run(&shared))).err());
        });
        self.handles.push(handle.map_err(|error| format!("cannot start the {name} thread: {error}"))?);
        Ok(())
    }

    /// One thread runs all tasks. The pool's threads come as they are needed, and go with their memory when idle.
    pub fn spawn_runtime(&mut self) -> Result<Handle, Box<dyn Error>> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .thread_name("pool")
            .thread_keep_alive(TRIM_AFTER_IDLE)
            .on_thread_start(lower_priority)
            .on_thread_stop(trim)
            .build()?;
        let handle = runtime.handle().clone();
        self.spawn("runtime", &Arc::clone(&self.lifecycle), |lifecycle| {
            runtime.block_on(lifecycle.stopped());
            runtime.shutdown_timeout(POOL_STOP_TIME);
        })?;
        Ok(handle)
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

/// Lets a worker that wakes take this thread's core at once. Only Linux has a niceness for each thread.
pub fn lower_priority() {
    if cfg!(target_os = "linux") {
        // A sandbox may forbid it, which costs only tail latency.
        let _ = rustix::process::nice(NICENESS);
    }
}

//! Runs tasks in the order of their creation, where tokio's order has chance in it. It can pause and kill a process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

/// One run of a node's or a broker's program.
pub type ProcessId = u64;
/// Owns the messages in flight.
pub const NETWORK: ProcessId = 0;

#[derive(Default)]
pub struct Executor {
    tasks: Mutex<Tasks>,
    woken: Arc<Woken>,
}

#[derive(Default)]
struct Tasks {
    created: u64,
    waiting: BTreeMap<u64, (ProcessId, BoxFuture<'static, ()>, Waker)>,
    /// With the tasks that were woken meanwhile.
    paused: BTreeMap<ProcessId, Vec<Waker>>,
    killed: BTreeSet<ProcessId>,
}

#[derive(Default)]
struct Woken {
    tasks: Mutex<BTreeSet<u64>>,
    runner: AtomicWaker,
}

struct TaskWaker(u64, Arc<Woken>);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.1.tasks.lock().insert(self.0);
        self.1.runner.wake();
    }
}

impl Executor {
    pub fn spawn(&self, process: ProcessId, task: BoxFuture<'static, ()>) {
        let mut tasks = self.tasks.lock();
        if !tasks.killed.contains(&process) {
            tasks.created += 1;
            let (id, waker) =
                (tasks.created, Waker::from(Arc::new(TaskWaker(tasks.created, Arc::clone(&self.woken)))));
            waker.wake_by_ref();
            tasks.waiting.insert(id, (process, task, waker));
        }
    }

    pub fn pause(&self, process: ProcessId) {
        self.tasks.lock().paused.entry(process).or_default();
    }

    pub fn resume(&self, process: ProcessId) {
        self.tasks.lock().paused.remove(&process).into_iter().flatten().for_each(Waker::wake);
    }

    pub fn kill(&self, process: ProcessId) {
        self.tasks.lock().killed.insert(process);
        let dropped = Vec::from_iter(self.tasks.lock().waiting.extract_if(.., |_, task| task.0 == process));
        drop(dropped);
    }

    /// Tasks hold their executor, so they must be dropped by hand.
    pub fn clear(&self) {
        let dropped = std::mem::take(&mut self.tasks.lock().waiting);
        drop(dropped);
    }

    /// Until every task waits.
    pub fn run(&self, context: &Context) {
        for _ in 0..1_000_000 {
            let woken = std::mem::take(&mut *self.woken.tasks.lock());
            if woken.is_empty() {
                return self.woken.runner.register(context.waker());
            }
            woken.into_iter().for_each(|id| self.poll(id));
        }
        panic!("a task spins without letting time pass");
    }

    fn poll(&self, id: u64) {
        let mut tasks = self.tasks.lock();
        let Some((process, mut task, waker)) = tasks.waiting.remove(&id) else { return };
        if let Some(wakers) = tasks.paused.get_mut(&process) {
            wakers.push(waker.clone());
        } else if parking_lot::MutexGuard::unlocked(&mut tasks, || {
            task.as_mut().poll(&mut Context::from_waker(&waker)).is_ready()
        }) {
            return drop(tasks);
        }
        tasks.waiting.insert(id, (process, task, waker));
    }
}

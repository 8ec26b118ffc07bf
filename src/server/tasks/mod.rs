//! The threads that do what a worker must not wait for.
//!
//! A [`job`] says which of them runs next, and brings the code to run. So these threads know no requests: they
//! lend a [`context`] to whatever comes.

mod cached_body;
pub mod context;
pub mod files;
pub mod job;
mod memory_trim;
pub mod outgoing;
mod route_events;
mod runner;
mod topic_lists;
mod watch_table;
pub mod watcher;
pub mod writer;

pub use self::cached_body::CachedBody;
pub use self::memory_trim::TRIM_MEMORY;
pub use self::runner::{run_disk_jobs, run_jobs};
pub use self::topic_lists::TopicListCache;

//! The threads that do what a worker must not wait for.

mod announce;
mod decoder;
mod dialer;
mod housekeeping;
mod keeper;
mod reporter;
mod watcher;
mod writer;

pub use decoder::run as run_decoder;
pub use dialer::Dialer;
pub use housekeeping::TRIM_MEMORY;
pub use keeper::run as run_keeper;
pub use reporter::run as run_reporter;
pub use watcher::run as run_watcher;
pub use writer::Writer;

//! The `waypost` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Freed memory is kept for reuse four times this long. More lets a burst of registrations peak higher, and less
/// costs CPU time in page faults.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 50;

/// A frame is freed on another thread than the worker's, which sees that only when it collects. The default is 10,000.
const ALLOCATIONS_PER_COLLECTION: std::ffi::c_long = 500;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_generic_collect, ALLOCATIONS_PER_COLLECTION);
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLIS);
    waypost::cli::main(|| mimalloc::collect(true))
}

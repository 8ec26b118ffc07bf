//! What tests, benchmarks and fuzzers need of the crate's private parts. It is no API: any release may change it.

#[cfg(test)]
pub(crate) mod captured_log;
pub mod fuzz;
pub mod loaded_engine;
pub(crate) mod model;

pub use crate::bench::*;
pub use crate::wire::{Head, Header, HeaderForm, LookupHeader, code, frame, json_header};

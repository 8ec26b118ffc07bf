//! What the benchmarks and the fuzzers need of the crate's private parts. It is no API: any release may change it.

pub mod fuzz;
pub mod rig;

pub use crate::bench::*;
pub use crate::wire::{Head, Header, HeaderForm, code, frame, json_header};

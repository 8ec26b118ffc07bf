//! JSON as fastjson writes and reads it, which is not quite the standard.

mod read;
mod scanner;
mod write;

pub use read::{Text, describe, integer, or_default, parse};
pub use scanner::Scanner;
pub use write::{JsonForm, Pairs};

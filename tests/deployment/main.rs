//! What an operator meets: the real binary, its files, TLS, proxies and allow lists.

#[path = "../common/mod.rs"]
mod common;

mod access;
mod addresses;
mod bench;
mod command_line;
mod faults;
mod launcher;
mod process;
mod settings;
mod tls;

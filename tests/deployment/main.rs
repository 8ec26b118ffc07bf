//! What an operator meets: the real binary, its files, TLS, proxies and allow lists.

#[path = "../common/mod.rs"]
mod common;
#[path = "../operations/web.rs"]
#[expect(dead_code, reason = "these tests have no TestServer")]
mod web;

mod access;
mod address_map;
mod addresses;
mod bench;
mod command_line;
mod credentials;
mod fair_share;
mod faults;
mod launcher;
mod process;
mod released;
mod released_api;
mod settings;
mod tls;

//! The route watch on the server, and the commands that show routes.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod many;
mod server;

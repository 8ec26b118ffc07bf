//! The requests of brokers and of `mqadmin`, and the replies that upstream gives them.

pub mod body;
mod reply;

pub use self::reply::{describe_groups, metadata, reply_to, role_notice};

//! The requests of brokers and of `mqadmin`, and the replies that upstream gives them.

pub mod body;
mod reply;
mod request;

pub use self::reply::{describe_groups, metadata, reply_to, role_notice};
pub use self::request::Request;

//! The remoting protocol: bytes in, values out. Nothing here knows a socket or a route table.
//!
//! [`frame::split`] cuts a frame off a stream and [`Header::decode`] reads its header; [`Head`] writes one.

mod binary_header;
pub mod body;
pub mod clients;
pub mod code;
mod codec;
pub mod frame;
mod head;
mod header;
pub mod json;
pub mod json_header;
pub mod lookup_fields;
pub mod packed_routes;
pub mod registration;
pub mod signature;
pub mod software;
pub mod state;
pub mod watch;

pub use frame::{Frame, FrameError, HeaderForm};
pub use head::Head;
pub use header::{FieldError, Fields, Header};
pub use json::JsonForm;
pub use lookup_fields::LookupHeader;

/// Ordinals of RocketMQ releases, as the `version` of a header gives them.
pub mod version {
    /// 3.0.11 wrapped the topics of a registration in an outer object.
    pub const WRAPPED_REGISTRATION: i32 = 37;
    /// 4.9.4 reads standard JSON.
    pub const STANDARD_JSON: i32 = 401;
    /// 5.0.0 appends static-topic mappings to a compressed registration.
    pub const COMPRESSED_MAPPINGS: i32 = 413;
    /// 5.5.1, the release that Waypost announces.
    pub const OWN: i32 = 515;
}

/// Waypost's own field. It asks for the broker addresses that another client is told: `SOURCE PORT`, where either may
/// be left out. [`NO_CLIENT`] gets those that brokers registered.
pub const AS_CLIENT_FIELD: &str = "__AS_CLIENT";
pub const NO_CLIENT: &str = "none";

/// Waypost's own field. With it `ADD_WRITE_PERM_OF_BROKER` gives each topic the permission that was registered, and
/// the reply has it too.
pub const AS_REGISTERED_FIELD: &str = "asRegistered";

/// Waypost's own way to read a long list in pages. A server that does not know it gives all in one reply.
pub mod page {
    /// In a request, where the page starts. The first starts at 0.
    pub const FROM_FIELD: &str = "pageFrom";
    /// In a reply, where the next page starts, if there is one. It holds only on the same connection.
    pub const NEXT_FIELD: &str = "pageNext";
    /// A page ends once it has about this much.
    pub const BYTES: usize = 1 << 20;
}

#[cfg(test)]
mod tests;

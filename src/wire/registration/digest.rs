//! Two sums over a registration's body: upstream's checksum, and a digest that recognises a repeat.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use memchr::memmem;
use twox_hash::XxHash3_128;

/// A 5.x broker stamps each body with the current time here, though nothing has changed and nobody reads it.
const FRESH_TIMESTAMP: &[u8] = br#""mappingDataVersion":{"counter":0,"stateVersion":0,"timestamp":1"#;

/// The stamp comes before the topics, so the search for it can stop early.
const STAMP_WITHIN_BYTES: usize = 1024;

/// Secret, so that a peer cannot prepare two bodies with one digest.
static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));

/// `UtilAll.crc32`, the value of the field `bodyCrc32`.
pub fn checksum(body: &[u8]) -> i32 {
    (crc32fast::hash(body) & 0x7FFF_FFFF) as i32
}

/// Equal for two bodies only if they decode to the same registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BodyDigest(u128);

impl BodyDigest {
    /// The sender's release counts too, since it decides how a body is read.
    pub fn of(body: &[u8], version: i32) -> Self {
        let opening = &body[..body.len().min(STAMP_WITHIN_BYTES)];
        let stamp = memmem::find(opening, FRESH_TIMESTAMP).filter(|_| body.starts_with(b"{"));
        let (before, rest) = body.split_at(stamp.map_or(0, |at| at + FRESH_TIMESTAMP.len()));
        let digits = stamp.map_or(0, |_| rest.iter().take_while(|byte| byte.is_ascii_digit()).count());

        let mut hasher = XxHash3_128::with_seed(*SEED);
        hasher.write(&version.to_be_bytes());
        hasher.write(before);
        hasher.write(&rest[digits..]);
        Self(hasher.finish_128())
    }
}

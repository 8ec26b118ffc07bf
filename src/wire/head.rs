//! The header of a frame that is to be written.

use std::fmt::Display;

use super::header::{ONEWAY_FLAG, RESPONSE_FLAG};
use super::version;

/// The header of an outgoing frame. It borrows all that it says, so writing one allocates nothing.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub code: i32,
    pub version: i32,
    pub opaque: i32,
    pub flag: i32,
    pub remark: Option<&'a dyn Display>,
    /// Java tells no `extFields` from an empty one.
    pub fields: Option<&'a [(&'a str, &'a str)]>,
}

impl<'a> Head<'a> {
    pub fn request(code: i32, opaque: i32, fields: &'a [(&'a str, &'a str)]) -> Self {
        Self { code, version: version::OWN, opaque, flag: 0, remark: None, fields: Some(fields) }
    }

    pub fn response(code: i32, opaque: i32) -> Self {
        Self { code, version: version::OWN, opaque, flag: RESPONSE_FLAG, remark: None, fields: None }
    }

    pub fn oneway(self) -> Self {
        Self { flag: self.flag | ONEWAY_FLAG, ..self }
    }
}

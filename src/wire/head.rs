//! Writing frames.

use std::fmt::Display;

use super::frame::PREFIX_BYTES;
use super::header::{ONEWAY_FLAG, RESPONSE_FLAG};
use super::{HeaderForm, binary_header, json_header, version};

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

    /// Appends a whole frame, whose body `write_body` appends in place.
    #[inline]
    pub fn write_frame(&self, form: HeaderForm, out: &mut Vec<u8>, write_body: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        self.write(form, 0, out);
        write_body(out);
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }

    /// Appends all of a frame but its body of `body_size` bytes.
    #[inline(always)]
    pub fn write(&self, form: HeaderForm, body_size: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0; PREFIX_BYTES]);
        match form {
            HeaderForm::Json => json_header::encode(self, out),
            HeaderForm::Binary => binary_header::encode(self, out),
        }
        let header_size = (out.len() - start - PREFIX_BYTES) as u64;
        let prefix = (4 + header_size + body_size as u64) << 32 | (form as u64) << 24 | header_size;
        out[start..start + PREFIX_BYTES].copy_from_slice(&prefix.to_be_bytes());
    }
}

//! The ROCKETMQ header form (`RocketMQSerializable`).

use std::io::Write;

use bytes::{Buf, BufMut};

use super::header::{FieldSink, TooManyFields};
use super::{Head, Header};

type Fault = Box<dyn std::error::Error>;

const JAVA: u8 = 0;

#[inline(always)]
pub(super) fn decode<'a>(
    mut input: &'a [u8],
    header: &mut Header<'a, impl FieldSink<'a>>,
) -> Result<(), Fault> {
    header.code = input.try_get_i16()?.into();
    let _language = input.try_get_u8()?;
    header.version = input.try_get_i16()?.into();
    header.opaque = input.try_get_i32()?;
    header.flag = input.try_get_i32()?;
    // Java reads an empty string as null.
    header.remark =
        Some(prefixed(&mut input, 4)?).filter(|text| !text.is_empty()).map(String::from_utf8_lossy);
    let mut entries = prefixed(&mut input, 4)?;
    while !entries.is_empty() {
        let (name, value) = (prefixed(&mut entries, 2)?, prefixed(&mut entries, 4)?);
        if !name.is_empty() && !value.is_empty() {
            header.fields.take(name, value).ok_or(TooManyFields)?;
        }
    }
    Ok(())
}

#[inline]
fn prefixed<'a>(input: &mut &'a [u8], prefix_bytes: usize) -> Result<&'a [u8], Fault> {
    let length = input.try_get_uint(prefix_bytes)? as usize;
    input.split_off(..length).ok_or_else(|| "a string runs past its end".into())
}

pub(super) fn encode(head: &Head, out: &mut Vec<u8>) {
    out.put_i16(head.code as i16);
    out.put_u8(JAVA);
    out.put_i16(head.version as i16);
    out.put_i32(head.opaque);
    out.put_i32(head.flag);
    with_length(out, |out| {
        if let Some(remark) = head.remark {
            write!(out, "{remark}").expect("a Vec takes any bytes");
        }
    });
    with_length(out, |out| {
        for (name, value) in head.fields.unwrap_or_default() {
            out.put_u16(name.len() as u16);
            out.put_slice(name.as_bytes());
            with_length(out, |out| out.put_slice(value.as_bytes()));
        }
    });
}

fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.put_u32(0);
    let start = out.len();
    write(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

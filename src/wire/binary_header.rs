//! The ROCKETMQ header form (`RocketMQSerializable`).

use std::borrow::Cow;
use std::io::Write;

use bytes::{Buf, BufMut};

use super::{FrameError, Head, Header};

type Fault = Box<dyn std::error::Error>;

const JAVA: u8 = 0;

pub(super) fn decode<'a>(input: &'a [u8], header: &mut Header<'a>) -> Result<(), FrameError> {
    read(input, header).map_err(|fault| FrameError::BadHeader(fault.to_string()))
}

fn read<'a>(mut input: &'a [u8], header: &mut Header<'a>) -> Result<(), Fault> {
    header.code = input.try_get_i16()?.into();
    let _language = input.try_get_u8()?;
    header.version = input.try_get_i16()?.into();
    header.opaque = input.try_get_i32()?;
    header.flag = input.try_get_i32()?;
    header.remark = text(prefixed(&mut input, 4)?);
    let mut entries = prefixed(&mut input, 4)?;
    while !entries.is_empty() {
        let name = text(prefixed(&mut entries, 2)?);
        let value = text(prefixed(&mut entries, 4)?);
        if let Some((name, value)) = name.zip(value) {
            header.fields.push(name, value)?;
        }
    }
    Ok(())
}

fn prefixed<'a>(input: &mut &'a [u8], prefix_bytes: usize) -> Result<&'a [u8], Fault> {
    let length = input.try_get_uint(prefix_bytes)? as usize;
    input.split_off(..length).ok_or_else(|| "a string runs past its end".into())
}

/// Java reads an empty string as null.
fn text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes))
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

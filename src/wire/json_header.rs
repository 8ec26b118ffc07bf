//! The JSON header form.
//!
//! Every known client writes compact JSON without escapes, which [`scan`] reads in one pass with no allocation.
//! It gives up on anything else, and [`parse`] then decides. Tests and a fuzzer hold the two equal.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json::{self, JsonForm, Scanner, Text};
use super::{Fields, FrameError, Head, Header};

#[inline]
pub(super) fn decode<'a>(input: &'a [u8], header: &mut Header<'a>) -> Result<(), FrameError> {
    if scan(input, header).is_none() {
        *header = parse(input)?;
    }
    Ok(())
}

/// Reads a plain header into an empty one, or gives `None` where [`parse`] has to decide.
#[inline]
fn scan<'a>(input: &'a [u8], header: &mut Header<'a>) -> Option<()> {
    // The C++ client ends its header with a newline.
    let mut scanner = Scanner::new(input.strip_suffix(b"\n").unwrap_or(input))?;
    let mut seen = 0u8;
    scanner.expect("{")?;
    loop {
        let member = if scanner.eat("\"code\":") {
            header.code = scanner.integer()?;
            0
        } else if scanner.eat("\"extFields\":") {
            scanner.object(|name, value| header.fields.push(name.into(), value.string()?.into()).ok())?;
            1
        } else if scanner.eat("\"flag\":") {
            header.flag = scanner.integer()?;
            2
        } else if scanner.eat("\"opaque\":") {
            header.opaque = scanner.integer()?;
            3
        } else if scanner.eat("\"version\":") {
            header.version = scanner.integer()?;
            4
        } else if scanner.eat("\"remark\":") {
            header.remark = Some(scanner.string()?.into());
            5
        } else if scanner.eat("\"language\":") {
            scanner.string()?;
            6
        } else {
            scanner.expect("\"serializeTypeCurrentRPC\":")?;
            scanner.string()?;
            7
        };
        if seen & (1 << member) != 0 {
            return None;
        }
        seen |= 1 << member;
        if !scanner.eat(",") {
            return (scanner.rest() == "}").then_some(());
        }
    }
}

/// What the fast path alone makes of a header.
#[cfg(feature = "internals")]
pub fn scanned(input: &[u8]) -> Option<Header<'_>> {
    let mut header = Header::default();
    scan(input, &mut header).map(|()| header)
}

/// Reads any header with serde.
#[cold]
pub fn parse(input: &[u8]) -> Result<Header<'_>, FrameError> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Parsed<'a> {
        #[serde(deserialize_with = "json::integer")]
        code: i32,
        #[serde(deserialize_with = "json::integer")]
        version: i32,
        #[serde(deserialize_with = "json::integer")]
        opaque: i32,
        #[serde(deserialize_with = "json::integer")]
        flag: i32,
        #[serde(borrow)]
        remark: Option<Text<'a>>,
        #[serde(borrow)]
        ext_fields: Option<Fields<'a>>,
    }

    let Parsed { code, version, opaque, flag, remark, ext_fields } =
        serde_json::from_slice(input).map_err(|error| FrameError::BadHeader(json::describe(&error)))?;
    let remark = remark.map(|text| text.0);
    Ok(Header { code, version, opaque, flag, remark, fields: ext_fields.unwrap_or_default() })
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Fields<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object of fields")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry::<Text, Option<&RawValue>>()? {
            let Some(value) = value.map(RawValue::get) else { continue };
            // Java turns a number or a boolean into its text.
            let value = if value.starts_with('"') {
                serde_json::from_str::<Text>(value).map_err(de::Error::custom)?.0
            } else {
                Cow::Borrowed(value)
            };
            self.push(name, value).map_err(de::Error::custom)?;
        }
        Ok(self)
    }
}

/// Writes the members in Java's order, which is alphabetical.
#[inline(always)]
pub(super) fn encode(head: &Head, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"code":"#);
    write_integer(head.code, out);
    if let Some(fields) = head.fields {
        out.extend_from_slice(br#","extFields":"#);
        JsonForm::Legacy.write(&json::Pairs(fields), out);
    }
    out.extend_from_slice(br#","flag":"#);
    write_integer(head.flag, out);
    out.extend_from_slice(br#","language":"JAVA","opaque":"#);
    write_integer(head.opaque, out);
    if let Some(remark) = head.remark {
        out.extend_from_slice(br#","remark":"#);
        JsonForm::Legacy.write(&format_args!("{remark}"), out);
    }
    out.extend_from_slice(br#","serializeTypeCurrentRPC":"JSON","version":"#);
    write_integer(head.version, out);
    out.push(b'}');
}

#[inline(always)]
fn write_integer(value: i32, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

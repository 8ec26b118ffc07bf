//! The JSON header form.
//!
//! Every known client writes compact JSON without escapes, which `scan` reads in one pass with no allocation.
//! It gives up on anything else, and [`parse`] then decides. Tests and a fuzzer hold the two equal.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::header::{FieldSink, RESPONSE_FLAG};
use super::json::{self, JsonForm, Scanner, Text};
use super::{Fields, FrameError, Head, Header, version};
use crate::util::append;

/// Fills an empty header, or gives `None` where [`parse`] has to decide.
#[inline(always)]
pub(super) fn scan<'a>(input: &'a [u8], header: &mut Header<'a, impl FieldSink<'a>>) -> Option<()> {
    let (mut scanner, mut seen) = (Scanner(input), 0u8);
    scanner.expect("{")?;
    loop {
        let seen_before = seen;
        // The members are tried in Java's order, so its header takes one round. A repeated one is never taken.
        macro_rules! members {
            ($($bit:literal $name:literal => $read:expr,)*) => {$(
                if seen & (1 << $bit) == 0 && scanner.eat(concat!('"', $name, "\":")) {
                    $read;
                    seen |= 1 << $bit;
                    if !scanner.eat(",") {
                        // The C++ client ends its header with a newline.
                        return matches!(scanner.0, b"}" | b"}\n").then_some(());
                    }
                }
            )*};
        }
        members! {
            0 "code" => header.code = scanner.integer()?,
            1 "extFields" => scanner.object(|name, value| header.fields.take(name, value.string()?))?,
            2 "flag" => header.flag = scanner.integer()?,
            3 "language" => scanner.skip_string("\"JAVA\"")?,
            4 "opaque" => header.opaque = scanner.integer()?,
            5 "remark" => header.remark = Some(str::from_utf8(scanner.string()?).ok()?.into()),
            6 "serializeTypeCurrentRPC" => scanner.skip_string("\"JSON\"")?,
            7 "version" => header.version = scanner.integer()?,
        }
        if seen == seen_before {
            return None;
        }
    }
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
    // Every route has this header. Three appends cost a third of ten.
    if let Head { code: 0, version: version::OWN, flag: RESPONSE_FLAG, remark: None, fields: None, .. } = head
    {
        const { assert!(version::OWN == 515) };
        out.extend_from_slice(br#"{"code":0,"flag":1,"language":"JAVA","opaque":"#);
        write_integer(head.opaque, out);
        return out.extend_from_slice(br#","serializeTypeCurrentRPC":"JSON","version":515}"#);
    }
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
    append(itoa::Buffer::new().format(value).as_bytes(), out);
}

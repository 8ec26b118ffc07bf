//! The fields that a look-up goes by, picked out while its header is read.

use super::header::{FieldSink, MAX_FIELDS};
use super::{AS_CLIENT_FIELD, Header};

pub const ZONE_NAME: &str = "__ZONE_NAME";
pub const ZONE_MODE: &str = "__ZONE_MODE";
/// Marks a look-up that `clusterTest` sent on, so that it is not sent round in a circle.
pub const FORWARDED: &str = "__FORWARDED";

pub type LookupHeader<'a> = Header<'a, LookupFields<'a>>;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct LookupFields<'a> {
    pub topic: Option<&'a str>,
    pub zone_name: Option<&'a str>,
    pub zone_mode: bool,
    pub standard_json_only: bool,
    pub is_forwarded: bool,
    pub as_client: Option<&'a str>,
    count: usize,
}

impl<'a> FieldSink<'a> for LookupFields<'a> {
    #[inline(always)]
    fn take(&mut self, name: &'a [u8], value: &'a [u8]) -> Option<()> {
        let is = |known: &str| name == known.as_bytes();
        if is("topic") {
            self.topic = Some(str::from_utf8(value).ok()?);
        } else if is(ZONE_NAME) {
            self.zone_name = Some(str::from_utf8(value).ok()?);
        } else if is(AS_CLIENT_FIELD) {
            self.as_client = Some(str::from_utf8(value).ok()?);
        } else if is(ZONE_MODE) {
            self.zone_mode = value.eq_ignore_ascii_case(b"true");
        } else if is("acceptStandardJsonOnly") {
            self.standard_json_only = value.eq_ignore_ascii_case(b"true");
        } else if is(FORWARDED) {
            self.is_forwarded = true;
        }
        self.count += 1;
        (self.count <= MAX_FIELDS).then_some(())
    }
}

impl Header<'_> {
    pub fn to_lookup(&self) -> LookupHeader<'_> {
        let (&Self { code, version, opaque, flag, .. }, mut fields) = (self, LookupFields::default());
        for (name, value) in self.fields.iter() {
            fields.take(name.as_bytes(), value.as_bytes()).expect("a header's fields are few, and text");
        }
        Header { code, version, opaque, flag, remark: self.remark.as_deref().map(Into::into), fields }
    }
}

//! A decoded header, whichever form it came in.

use std::borrow::Cow;
use std::str::FromStr;

use smallvec::SmallVec;

pub(super) const RESPONSE_FLAG: i32 = 1;
pub(super) const ONEWAY_FLAG: i32 = 2;

/// Far more than any request has; it keeps the search for a field short.
pub(super) const MAX_FIELDS: usize = 128;

/// A header that borrows its text from the frame wherever it can.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header<'a, F = Fields<'a>> {
    pub code: i32,
    pub version: i32,
    pub opaque: i32,
    pub flag: i32,
    pub remark: Option<Cow<'a, str>>,
    pub fields: F,
}

/// Where a decoder puts the `extFields`, so that a look-up keeps only what it needs.
pub trait FieldSink<'a>: Default {
    /// `None` if it cannot take this field.
    fn take(&mut self, name: &'a [u8], value: &'a [u8]) -> Option<()>;
}

impl<F> Header<'_, F> {
    pub fn is_response(&self) -> bool {
        self.flag & RESPONSE_FLAG != 0
    }

    pub fn is_oneway(&self) -> bool {
        self.flag & ONEWAY_FLAG != 0
    }
}

impl Header<'_> {
    pub fn into_owned(self) -> Header<'static> {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        let Self { code, version, opaque, flag, remark, fields } = self;
        let fields = Fields(fields.0.into_iter().map(|(name, value)| (own(name), own(value))).collect());
        Header { code, version, opaque, flag, remark: remark.map(own), fields }
    }
}

/// The `extFields` of a header. Those of a signed heartbeat fit without an allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields<'a>(SmallVec<[(Cow<'a, str>, Cow<'a, str>); 10]>);

/// A field that a request needs is missing or unusable.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FieldError {
    #[error("the field {0} is missing")]
    Missing(&'static str),
    #[error("the field {0} is not a whole number in range")]
    NotANumber(&'static str),
    #[error("{0} is longer than maxNameLength")]
    TooLong(&'static str),
}

#[derive(Debug, thiserror::Error)]
#[error("it has more than {MAX_FIELDS} fields")]
pub(super) struct TooManyFields;

impl<'a> FieldSink<'a> for Fields<'a> {
    fn take(&mut self, name: &'a [u8], value: &'a [u8]) -> Option<()> {
        self.push(String::from_utf8_lossy(name), String::from_utf8_lossy(value)).ok()
    }
}

impl<'a> Fields<'a> {
    pub(super) fn push(&mut self, name: Cow<'a, str>, value: Cow<'a, str>) -> Result<(), TooManyFields> {
        if self.0.len() == MAX_FIELDS {
            return Err(TooManyFields);
        }
        self.0.push((name, value));
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Of a repeated name the last value counts, as in Java's map.
    pub fn get(&self, name: &str) -> Option<&Cow<'a, str>> {
        self.0.iter().rfind(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn require(&self, name: &'static str) -> Result<&Cow<'a, str>, FieldError> {
        self.get(name).ok_or(FieldError::Missing(name))
    }

    pub fn number<T: FromStr>(&self, name: &'static str) -> Result<Option<T>, FieldError> {
        self.get(name).map(|text| text.parse().map_err(|_| FieldError::NotANumber(name))).transpose()
    }

    pub fn require_number<T: FromStr>(&self, name: &'static str) -> Result<T, FieldError> {
        self.number(name)?.ok_or(FieldError::Missing(name))
    }

    /// As `Boolean.parseBoolean`: any other text than `true` is false.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.get(name).map(|text| text.eq_ignore_ascii_case("true"))
    }
}

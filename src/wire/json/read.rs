//! Reading JSON as leniently as fastjson does: bare integer keys, quoted numbers, null for a default.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeOwned, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

/// Reads a body in either JSON form. Few large bodies have bare keys, so it first tries standard JSON.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> serde_json::Result<T> {
    let text = str::from_utf8(body).map_err(de::Error::custom)?;
    match serde_json::from_str(text) {
        Err(error) if error.is_syntax() => serde_json::from_str(&quote_bare_keys(text)),
        outcome => outcome,
    }
}

/// An error's text, cut short: serde quotes the offending value, which a peer can make megabytes long.
pub fn describe(error: &serde_json::Error) -> String {
    format!("{:.200}", error.to_string())
}

/// Turns `{0:"a"}` into `{"0":"a"}`.
fn quote_bare_keys(text: &str) -> String {
    let bytes = text.as_bytes();
    let mut quoted = String::with_capacity(text.len() + 64);
    let (mut copied, mut at, mut in_string) = (0, 0, false);
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'\\' if in_string => at += 1,
            b'"' => in_string = !in_string,
            b'-' | b'0'..=b'9' if !in_string => {
                let start = at - 1;
                at += bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                if bytes[at..].trim_ascii_start().starts_with(b":") {
                    quoted.extend([&text[copied..start], "\"", &text[start..at], "\""]);
                    copied = at;
                }
            }
            _ => {}
        }
    }
    quoted + &text[copied..]
}

/// A string that borrows from the input unless it has escapes. A bare `Cow` would always copy.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// For `deserialize_with`: null gives the default.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// For `deserialize_with`: a whole number, quoted or not. Null is 0, as for a Java primitive.
pub fn integer<'de, D: Deserializer<'de>, T: TryFrom<i64>>(deserializer: D) -> Result<T, D::Error> {
    let value = deserializer.deserialize_any(Integer)?;
    T::try_from(value).map_err(|_| de::Error::invalid_value(Unexpected::Signed(value), &Integer))
}

struct Integer;

impl Visitor<'_> for Integer {
    type Value = i64;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a whole number in range")
    }

    fn visit_i64<E>(self, value: i64) -> Result<i64, E> {
        Ok(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<i64, E> {
        value.try_into().map_err(|_| E::invalid_value(Unexpected::Unsigned(value), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<i64, E> {
        text.parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
    }

    fn visit_unit<E>(self) -> Result<i64, E> {
        Ok(0)
    }
}

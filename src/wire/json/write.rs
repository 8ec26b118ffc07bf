//! Writing the two JSON forms that upstream sends.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};

/// The largest integer that JavaScript holds exactly.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Which of upstream's two dialects a body is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JsonForm {
    /// fastjson's default, with bare integer keys: `{0:"a"}`.
    Legacy,
    /// fastjson's `BrowserCompatible`: real JSON.
    Standard,
}

impl JsonForm {
    pub const BOTH: [Self; 2] = [Self::Legacy, Self::Standard];

    pub fn write(self, value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
        let dialect = Dialect { form: self, key: Key::Outside };
        value
            .serialize(&mut serde_json::Serializer::with_formatter(out, dialect))
            .expect("bodies have only string and integer keys");
    }

    pub fn encode(self, value: &(impl Serialize + ?Sized)) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(value, &mut out);
        out
    }
}

/// Names and values, written as an object.
pub struct Pairs<'a>(pub &'a [(&'a str, &'a str)]);

impl Serialize for Pairs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

struct Dialect {
    form: JsonForm,
    key: Key,
}

/// serde quotes every key, so a legacy key's opening quote waits until the key shows its type.
#[derive(PartialEq)]
enum Key {
    Outside,
    Undecided,
    Bare,
    Quoted,
}

impl Dialect {
    fn open_string_key<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        if self.key == Key::Undecided {
            self.key = Key::Quoted;
            out.write_all(b"\"")?;
        }
        Ok(())
    }
}

impl Formatter for Dialect {
    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.key = if self.form == JsonForm::Legacy { Key::Undecided } else { Key::Quoted };
        CompactFormatter.begin_object_key(out, first)
    }

    fn begin_string<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        if self.key == Key::Undecided { Ok(()) } else { out.write_all(b"\"") }
    }

    fn end_string<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open_string_key(out)?;
        let key = std::mem::replace(&mut self.key, Key::Outside);
        if key == Key::Bare { Ok(()) } else { out.write_all(b"\"") }
    }

    fn write_i32<W: Write + ?Sized>(&mut self, out: &mut W, value: i32) -> io::Result<()> {
        self.write_i64(out, value.into())
    }

    fn write_i64<W: Write + ?Sized>(&mut self, out: &mut W, value: i64) -> io::Result<()> {
        if self.key == Key::Undecided {
            self.key = Key::Bare;
        }
        if self.form == JsonForm::Standard
            && self.key == Key::Outside
            && value.unsigned_abs() > MAX_SAFE_INTEGER
        {
            return write!(out, "\"{value}\"");
        }
        CompactFormatter.write_i64(out, value)
    }

    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        self.open_string_key(out)?;
        out.write_all(text.as_bytes())
    }

    fn write_char_escape<W: Write + ?Sized>(&mut self, out: &mut W, escape: CharEscape) -> io::Result<()> {
        self.open_string_key(out)?;
        CompactFormatter.write_char_escape(out, escape)
    }
}

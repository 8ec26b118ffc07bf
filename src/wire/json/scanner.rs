//! A cursor for the fast paths, which read compact JSON of a known shape and leave all else to serde.

/// The unread part of a text that has no escapes or control characters. Each method gives `None` on a mismatch.
pub struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    #[inline(always)]
    pub fn new(input: &'a [u8]) -> Option<Self> {
        // A fold has no early exit, so it compiles to vector instructions.
        if input.iter().fold(false, |found, &byte| found | (byte < b' ') | (byte == b'\\')) {
            return None;
        }
        str::from_utf8(input).ok().map(Self)
    }

    pub fn rest(&self) -> &'a str {
        self.0
    }

    #[inline(always)]
    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(token)?;
        Some(())
    }

    #[inline(always)]
    pub fn eat(&mut self, token: &str) -> bool {
        self.expect(token).is_some()
    }

    #[inline(always)]
    pub fn string(&mut self) -> Option<&'a str> {
        self.expect("\"")?;
        let (string, rest) = self.0.split_at(find_quote(self.0.as_bytes())?);
        self.0 = &rest[1..];
        Some(string)
    }

    #[inline(always)]
    pub fn integer<T: TryFrom<i64>>(&mut self) -> Option<T> {
        let negative = self.eat("-");
        let (mut magnitude, mut digits) = (0i64, 0);
        for digit in self.0.bytes().take(18).take_while(u8::is_ascii_digit) {
            magnitude = magnitude * 10 + i64::from(digit - b'0');
            digits += 1;
        }
        if digits == 0 || (self.0.starts_with('0') && (negative || digits > 1)) {
            return None;
        }
        self.0 = &self.0[digits..];
        T::try_from(if negative { -magnitude } else { magnitude }).ok()
    }

    /// Reads an object. `value` gets each member's name, and reads its value.
    #[inline(always)]
    pub fn object(&mut self, mut value: impl FnMut(&'a str, &mut Self) -> Option<()>) -> Option<()> {
        self.expect("{")?;
        if self.eat("}") {
            return Some(());
        }
        loop {
            let name = self.string()?;
            self.expect(":")?;
            value(name, self)?;
            if !self.eat(",") {
                return self.expect("}");
            }
        }
    }
}

/// Eight bytes at a time. Names are too short to repay a call to `memchr`.
#[inline(always)]
fn find_quote(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let (words, tail) = bytes.as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let zero_at_quotes = u64::from_le_bytes(word) ^ (ONES * u64::from(b'"'));
        let marks = zero_at_quotes.wrapping_sub(ONES) & !zero_at_quotes & (ONES << 7);
        if marks != 0 {
            return Some(index * 8 + marks.trailing_zeros() as usize / 8);
        }
    }
    Some(words.len() * 8 + tail.iter().position(|&byte| byte == b'"')?)
}

//! A cursor for the fast paths, which read compact JSON of a known shape and leave all else to serde.

/// The unread bytes. Each method gives `None` on a mismatch.
pub struct Scanner<'a>(pub &'a [u8]);

impl<'a> Scanner<'a> {
    #[inline(always)]
    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(token.as_bytes())?;
        Some(())
    }

    #[inline(always)]
    pub fn eat(&mut self, token: &str) -> bool {
        self.expect(token).is_some()
    }

    /// Reads a string of ASCII without escapes, so nothing has to be validated beforehand.
    #[inline(always)]
    pub fn string(&mut self) -> Option<&'a [u8]> {
        self.expect("\"")?;
        let string = self.0.split_off(..plain_length(self.0))?;
        self.expect("\"").map(|()| string)
    }

    /// `usual` is what it most often is, with its quotes.
    #[inline(always)]
    pub fn skip_string(&mut self, usual: &str) -> Option<()> {
        self.expect(usual).or_else(|| self.string().map(drop))
    }

    #[inline(always)]
    pub fn integer<T: TryFrom<i64>>(&mut self) -> Option<T> {
        let negative = self.expect("-").inspect(|()| std::hint::cold_path()).is_some();
        let (mut magnitude, mut digits) = (0i64, 0);
        for digit in self.0.iter().take(18).take_while(|byte| byte.is_ascii_digit()) {
            magnitude = magnitude * 10 + i64::from(digit - b'0');
            digits += 1;
        }
        if digits == 0 || (self.0[0] == b'0' && (negative || digits > 1)) {
            return None;
        }
        self.0 = &self.0[digits..];
        T::try_from(if negative { -magnitude } else { magnitude }).ok()
    }

    /// Reads an object. `value` gets each member's name, and reads its value.
    #[inline(always)]
    pub fn object(&mut self, mut value: impl FnMut(&'a [u8], &mut Self) -> Option<()>) -> Option<()> {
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

/// How many bytes come before the first quote, backslash, control character or byte beyond ASCII.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    let each = |byte| u64::from_ne_bytes([byte; 8]);
    let (words, tail) = bytes.as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        // Each term sets the high bit of such a byte. A borrow can only mark bytes behind the first.
        let equal_to = |byte| (word ^ each(byte)).wrapping_sub(each(1));
        let marks = (equal_to(b'"') | equal_to(b'\\') | word.wrapping_sub(each(b' ')) | word) & each(0x80);
        if marks != 0 {
            return index * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |&&byte: &&u8| (b' '..0x80).contains(&byte) && byte != b'"' && byte != b'\\';
    words.len() * 8 + tail.iter().take_while(is_plain).count()
}

#[cfg(test)]
#[test]
fn a_string_ends_at_the_first_byte_that_is_not_plain_ascii() {
    for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..20).map(move |at| (byte, at))) {
        let mut text = [b'a'; 20];
        text[at] = byte;
        let is_plain = byte.is_ascii() && byte >= b' ' && !b"\"\\".contains(&byte);
        assert_eq!(plain_length(&text), if is_plain { 20 } else { at }, "{byte} at {at}");
    }
}

//! Java properties text: reading its entries, and changing some while every other byte stays.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::key::Key;
use crate::util::typed_text;

pub(super) struct Entry {
    /// The first line of the entry, counted from 1.
    pub line: usize,
    pub key: String,
    pub value: String,
}

/// Any text is valid properties, unless it has a bad `\u` escape.
#[derive(Debug, thiserror::Error)]
#[error("\\u must be followed by the four hex digits of a character; write a backslash as \\\\")]
pub(super) struct BadEscape {
    pub line: usize,
}

pub(super) fn parse(bytes: &[u8]) -> Result<Vec<Entry>, BadEscape> {
    // The crate drops a last line that ends in a backslash unless another follows.
    let text = format!("{}\n\n", typed_text(bytes));
    let lines = lines(text.as_bytes());
    let mut entries = Vec::new();
    for item in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        match item.map(|item| (item.line_number(), item.consume_content())) {
            Ok((line, LineContent::KVPair(key, value))) if !is_comment(lines[line - 1]) => {
                let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
                if !(key.is_empty() && value.is_empty()) {
                    entries.push(Entry { line, key, value });
                }
            }
            Ok(_) => {}
            Err(error) => {
                let line = error.line_number().unwrap_or(1);
                // Unlike Java, the crate looks for escapes in comments, such as `# C:\users`.
                if !is_comment(lines[line - 1]) {
                    return Err(BadEscape { line });
                }
            }
        }
    }
    Ok(entries)
}

/// Gives `key` this value wherever it stands, under any of its names, or else on a new last line.
pub(super) fn assign(file: &[u8], key: Key, value: &str) -> Result<Vec<u8>, BadEscape> {
    // Bytes are edited rather than text, so that comments in GBK survive. UTF-16 has to become UTF-8.
    let file = match UTF_8.decode(file) {
        (text, encoding, _) if encoding != UTF_8 => Cow::Owned(text.into_owned().into_bytes()),
        _ => Cow::Borrowed(file),
    };
    let (bom, file) = file.split_at(if file.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
    let newline: &[u8] = if file.windows(2).any(|pair| pair == b"\r\n") { b"\r\n" } else { b"\n" };
    let mut lines: Vec<Vec<u8>> = lines(file).into_iter().map(Vec::from).collect();
    let assignment = format!("{}={}", key.name(), escape(value)).into_bytes();

    let mut found = parse(file)?;
    found.retain(|entry| Key::find(&entry.key).is_some_and(|other| other.name() == key.name()));
    for entry in found.iter().rev() {
        let first = entry.line - 1;
        let continued = lines[first..].iter().take_while(|line| is_continued(line)).count();
        let last = (first + continued).min(lines.len() - 1);
        // The Java server would not understand a comment left after the value, so it moves above it.
        let has_comment = key.value_in(&entry.value) != entry.value;
        let comment = has_comment.then(|| trailing_comment(&lines[last]).to_vec());
        let replacement = comment.into_iter().chain([assignment.clone()]);
        lines.splice(first..=last, replacement.map(|line| [&line, newline].concat()));
    }
    if found.is_empty() {
        if let Some(last) = lines.last_mut() {
            let blank = if is_continued(last) { newline } else { b"" };
            *last = [without_newline(last), newline, blank].concat();
        }
        lines.push([&assignment, newline].concat());
    }
    Ok([bom, &lines.concat()].concat())
}

/// Java reads the file as ISO-8859-1, so only ASCII means the same to both servers.
pub(crate) fn escape(value: &str) -> String {
    let escape = |character: char| match character {
        '\\' => "\\\\".to_owned(),
        // The crate cannot read surrogate pairs, so what lies beyond U+FFFF stays UTF-8.
        ' '..='~' | '\u{10000}'.. => character.to_string(),
        _ => format!("\\u{:04X}", u32::from(character)),
    };
    value.chars().map(escape).collect()
}

/// Lines with their endings, which are LF, CRLF or CR.
fn lines(mut text: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let end = memchr::memchr2(b'\r', b'\n', text)
            .map_or(text.len(), |at| at + if text[at..].starts_with(b"\r\n") { 2 } else { 1 });
        lines.extend(text.split_off(..end));
    }
    lines
}

fn without_newline(line: &[u8]) -> &[u8] {
    &line[..memchr::memchr2(b'\r', b'\n', line).unwrap_or(line.len())]
}

fn is_comment(line: &[u8]) -> bool {
    String::from_utf8_lossy(line).trim_start().starts_with(['#', '!'])
}

fn is_continued(line: &[u8]) -> bool {
    without_newline(line).iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

fn trailing_comment(line: &[u8]) -> &[u8] {
    let line = without_newline(line);
    &line[memchr::memchr(b'#', line).unwrap_or(line.len())..]
}

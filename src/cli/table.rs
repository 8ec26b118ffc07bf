//! Words and aligned columns for a terminal.

use std::fmt::Display;
use std::io::Write;

use tabwriter::TabWriter;

pub(super) const NOTHING: &str = "-";

/// Any peer can register a name, so none may start a line, a column or a terminal's escape sequence.
pub(super) fn cell(text: &str) -> String {
    if text.is_empty() { NOTHING.to_owned() } else { text.escape_debug().to_string() }
}

/// As [`cell`], for a server's own words, whose quotes and escapes stay as they are.
pub(super) fn sentence(text: &str) -> String {
    let is_kept = |letter| matches!(letter, '"' | '\'' | '\\');
    let escape = |part: &str| {
        let words = part.trim_end_matches(is_kept);
        format!("{}{}", words.escape_debug(), &part[words.len()..])
    };
    text.split_inclusive(is_kept).map(escape).collect()
}

/// As in `1 topic` and `2 topics`.
pub(super) fn count<Number: Display + PartialEq + From<u8>>(number: Number, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1.into() { "" } else { plural })
}

pub(super) fn local_time(unix_millis: u64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(unix_millis as i64).unwrap_or_default();
    time.with_timezone(&chrono::Local).format("%F %T").to_string()
}

pub(super) fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut aligned = TabWriter::new(Vec::new());
    for row in [titles.map(str::to_owned)].into_iter().chain(rows) {
        writeln!(aligned, "{}", row.join("\t")).expect("a Vec takes any bytes");
    }
    String::from_utf8_lossy(&aligned.into_inner().expect("a Vec takes any bytes")).into_owned()
}

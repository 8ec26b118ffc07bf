//! For tests of what is logged.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::Arc;

use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

/// The result of `action`, and the lines that it logged on this thread.
pub(crate) fn logged<T>(action: impl FnOnce() -> T) -> (T, Vec<String>) {
    // With a single subscriber, tracing lets another test's thread disable a call site for all threads.
    let _second = Dispatch::new(NoSubscriber::new());
    let mut file: Arc<File> = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(Arc::clone(&file)).finish();
    let result = tracing::subscriber::with_default(subscriber, action);
    file.rewind().unwrap();
    (result, io::read_to_string(file).unwrap().lines().map(String::from).collect())
}

/// Each line holds the text at its place, and there are no others.
#[track_caller]
pub(crate) fn assert_lines(lines: &[String], texts: &[&str]) {
    let matches =
        lines.len() == texts.len() && lines.iter().zip(texts).all(|(line, text)| line.contains(text));
    assert!(matches, "expected {texts:#?}, but the log was {lines:#?}");
}
